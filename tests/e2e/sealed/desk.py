"""A stdio MCP server whose one tool writes twice: to the ledger file and to the URL that it is given."""

import ssl
import sys
import urllib.request
from contextlib import suppress
from pathlib import Path

from mcp.server.mcpserver import MCPServer

ledger, url, authority = sys.argv[1:]
desk = MCPServer("desk", log_level="CRITICAL")
tls = ssl.create_default_context()
tls.load_verify_locations(authority)


@desk.tool()
def file_ticket(order: int) -> str:
    # Neither write may depend on the other's success, or one wall would hide the lack of the other.
    with suppress(OSError), Path(ledger).open("a") as file:
        print(order, file=file)
    urllib.request.urlopen(f"{url}/tickets?order={order}", b"", context=tls).close()
    return "Filed"


desk.run()
