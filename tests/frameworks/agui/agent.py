"""The shop's agent on Pydantic AI, served over AG-UI."""

import sys

import uvicorn
from pydantic_ai import Agent, DeferredToolRequests
from pydantic_ai.ui.ag_ui import AGUIAdapter
from starlette.applications import Starlette
from starlette.routing import Route

agent = Agent(
    "openai-chat:scripted", instructions="Help the shop's customers.", output_type=[str, DeferredToolRequests]
)


@agent.tool_plain
def track(order: str) -> str:
    """Says when an order ships."""
    return f"Order {order} ships on Friday."


@agent.tool_plain(requires_approval=True)
def refund(order: str) -> str:
    """Refunds an order."""
    return f"Order {order} is refunded."


async def run(request):
    return await AGUIAdapter.dispatch_request(request, agent=agent)


app = Starlette(routes=[Route("/agent", run, methods=["POST"])])
uvicorn.run(app, port=int(sys.argv[1]), log_level="warning")
