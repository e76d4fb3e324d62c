"""The shop's agent on Google's ADK."""

from google.adk.agents import Agent
from google.adk.models.lite_llm import LiteLlm
from google.adk.tools import FunctionTool


def track(order: str) -> str:
    """Says when an order ships."""
    return f"Order {order} ships on Friday."


def refund(order: str) -> str:
    """Refunds an order."""
    return f"Order {order} is refunded."


root_agent = Agent(
    name="shop",
    model=LiteLlm("openai/scripted"),
    instruction="Help the shop's customers.",
    tools=[track, FunctionTool(refund, require_confirmation=True)],
)
