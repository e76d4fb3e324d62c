"""A shop on the official MCP SDK, which keeps a ledger of its own."""

import socket
import threading
from contextlib import asynccontextmanager, contextmanager

import httpx2
import uvicorn
from mcp.client import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.server.mcpserver import MCPServer
from mcp.types import ToolAnnotations

_TLS = httpx2.create_ssl_context()


@contextmanager
def mcp_shop():
    """Its URL and its ledger."""
    shop, ledger = MCPServer("shop", log_level="ERROR"), []

    @shop.tool(annotations=ToolAnnotations(read_only_hint=True))
    async def get_order(order: int) -> dict[str, int]:
        return {"order": order, "price": 10 + order}

    @shop.tool()
    async def refund(order: int, amount: int, nonce: str = "") -> str:
        ledger.append(("refund", order, amount))
        return f"Receipt {order}"

    @shop.tool()
    async def close_account(order: int) -> str:
        ledger.append(("close_account", order))
        return "Closed"

    listener = socket.create_server(("127.0.0.1", 0))
    config = uvicorn.Config(shop.streamable_http_app(), log_level="critical", timeout_graceful_shutdown=1)
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        yield f"http://127.0.0.1:{listener.getsockname()[1]}", ledger
    finally:
        server.should_exit = True
        thread.join(10)


@asynccontextmanager
async def mcp_client(address, mode="auto", headers=None):
    async with (
        httpx2.AsyncClient(headers=headers, verify=_TLS, timeout=60) as http,
        Client(streamable_http_client(f"http://{address}/mcp", http_client=http), mode=mode) as client,
    ):
        yield client
