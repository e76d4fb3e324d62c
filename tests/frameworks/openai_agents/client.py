"""An agent on the OpenAI Agents SDK. It runs in the client, and its model keeps the history."""

from agents import Agent, Runner, function_tool
from agents.models.openai_responses import OpenAIResponsesModel
from openai import AsyncOpenAI


@function_tool
def track(order: str) -> str:
    """Says when an order ships."""
    return f"Order {order} ships on Friday."


@function_tool(needs_approval=True)
def refund(order: str) -> str:
    """Refunds an order."""
    return f"Order {order} is refunded."


async def connect(url):
    model = OpenAIResponsesModel("scripted", AsyncOpenAI(base_url=f"{url}/v1"))
    return Agent("shop", instructions="Help the shop's customers.", tools=[track, refund], model=model)


class Conversation:
    def __init__(self, agent, number):
        self.agent = agent
        self.streams = number % 2 == 0
        self.result = None

    async def say(self, text):
        if self.result is None:
            await self._run(text, auto_previous_response_id=True)
        elif self.result.interruptions:
            state = self.result.to_state()
            decide = state.approve if text == "yes" else state.reject
            decide(self.result.interruptions[0])
            await self._run(state)
        else:
            await self._run(text, previous_response_id=self.result.last_response_id)
        return None if self.result.interruptions else self.result.final_output

    async def _run(self, turn, **history):
        if not self.streams:
            self.result = await Runner.run(self.agent, turn, **history)
            return
        self.result = Runner.run_streamed(self.agent, turn, **history)
        async for _ in self.result.stream_events():
            pass
