"""A stdio server on the official MCP SDK, which appends its writes to the file that it is given."""

import sys
from contextlib import asynccontextmanager
from pathlib import Path

from mcp.client import Client
from mcp.client.stdio import StdioServerParameters
from mcp.server.mcpserver import MCPServer

WRAPPER = [sys.executable, "-m", "shadow_asgi.stdio"]
ENVIRONMENT = {"PYTHONPATH": str(Path(__file__).parents[2] / "middleware")}


@asynccontextmanager
async def wrapped_shop(ledger, record, replay, side, mode="auto"):
    """The SDK's client of the shop behind `shadow-mcp`."""
    command, *arguments = [*WRAPPER, "--record", record, "--replay", replay, "--", sys.executable, __file__]
    environment = ENVIRONMENT | {"SHADOW_SIDE": side}
    server = StdioServerParameters(command=command, args=[*arguments, str(ledger)], env=environment)
    async with Client(server, mode=mode) as client:
        yield client


def serve(ledger):
    shop = MCPServer("shop", log_level="ERROR")

    @shop.tool()
    async def get_order(order: int) -> dict[str, int]:
        return {"order": order, "price": 10 + order}

    @shop.tool()
    async def refund(order: int, amount: int) -> str:
        with ledger.open("a") as file:
            file.write(f"{order} {amount}\n")
        return f"Receipt {order}"

    shop.run()


if __name__ == "__main__":
    serve(Path(sys.argv[1]))
