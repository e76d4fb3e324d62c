"""The real OpenAI Agents SDK, through the proxy, against a scripted model that calls a tool."""

import asyncio
import json
import uuid

import pytest
from agents import Agent, RunConfig, Runner, function_tool
from agents.models.openai_responses import OpenAIResponsesModel
from aiohttp import web
from openai import AsyncOpenAI

from tests.waiting import eventually

# A run is one unit, and the default margin on cost takes 472 units of a twin to pass.
RUNS = 500
GRADER = {"name": "right", "type": "pattern", "pattern": "Friday"}


@function_tool
def track(order: str) -> str:
    """Says when an order ships."""
    return f"{order} ships on Friday"


def model_app(final_answer):
    """Calls the tool, and once it has the result gives the final answer."""

    async def respond(request):
        items = (await request.json())["input"]
        if items[-1].get("type") == "function_call_output":
            content = [{"type": "output_text", "text": final_answer, "annotations": []}]
            output = {"type": "message", "role": "assistant", "content": content}
        else:
            arguments = json.dumps({"order": items[-1]["content"].split()[-1]})
            output = {
                "type": "function_call",
                "call_id": uuid.uuid4().hex,
                "name": "track",
                "arguments": arguments,
            }
        usage = {"input_tokens": 50, "output_tokens": 10, "total_tokens": 60}
        usage |= {
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": 0},
        }
        body = {"id": f"resp_{uuid.uuid4().hex}", "object": "response", "model": "scripted", "usage": usage}
        return web.json_response(
            body | {"status": "completed", "output": [output | {"id": "item_1", "status": "completed"}]}
        )

    app = web.Application()
    app.router.add_post("/v1/responses", respond)
    return app


async def run_agent(proxy, chained):
    async with AsyncOpenAI(base_url=f"{proxy}/v1", api_key="none") as client:
        agent = Agent(
            "support", instructions="Help.", tools=[track], model=OpenAIResponsesModel("scripted", client)
        )
        config, at_once = RunConfig(tracing_disabled=True), asyncio.Semaphore(8)

        async def ask(number):
            async with at_once:
                result = await Runner.run(
                    agent, f"Track {number}", run_config=config, auto_previous_response_id=chained
                )
            assert "Friday" in result.final_output

        await asyncio.gather(*map(ask, range(RUNS)))


@pytest.mark.parametrize("chained", [False, True], ids=["full history", "previous_response_id"])
def test_a_saboteur_that_botches_only_the_last_step_is_blocked(shadow, services, chained):
    urls = {name: services.serve(model_app("On Friday.")) for name in ("production", "twin")}
    urls["saboteur"] = services.serve(model_app("Purple."))
    shadow.configure(
        production={"url": urls.pop("production")},
        candidates=[{"name": name, "url": url} for name, url in urls.items()],
        graders=[GRADER],
    )
    shadow.run()
    asyncio.run(run_agent(shadow.proxy, chained))
    shadow.settled(2 * RUNS, seconds=300)

    def verdicts():
        found = [shadow.get(f"/candidates/{name}/gate")["verdict"] for name in urls]
        assert found == ["promote", "block"]
        return found

    eventually(verdicts)
