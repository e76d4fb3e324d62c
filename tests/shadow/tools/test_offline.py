"""`shadow replay` on a candidate that takes a path of its own."""

from dataclasses import replace

from aiohttp import web

from judges.transcript import Answer, Step, Task, ToolCall, Turn
from shadow.config import Config
from shadow.core.http import open_session
from shadow.core.listening import listening
from shadow.demo import chat
from shadow.gate.replay import replay_samples
from shadow.sources.stored_samples import StoredSample
from tests.waiting import free_port


async def test_a_replay_that_reuses_little_says_so():
    record, replay, absent = (f"127.0.0.1:{free_port()}" for _ in range(3))

    async def complete(request):
        tie = {"baggage": request.headers["baggage"]}
        async with open_session() as session:
            for order in "123":
                await session.post(f"http://{replay}/refunds/{order}", headers=tie)
        return await chat.respond(request, await chat.receive(request), "Done")

    agent = web.Application()
    agent.router.add_post("/v1/chat/completions", complete)
    production = Answer("Done", steps=(Step(ToolCall("POST /refunds/1", {}), "Receipt"),))
    case = StoredSample(
        "", "", 0, {"route": "/v1/chat/completions"}, Task((Turn("user", "Refund order 1."),)), production
    )
    async with listening(agent, "127.0.0.1:0", "test") as url:
        config = Config(
            candidates=[{"name": "next", "url": url, "side_effects": "none"}],
            tools=[
                {"name": "shop", "url": f"http://{absent}", "record_listen": record, "replay_listen": replay}
            ],
            graders=[{"name": "done", "type": "pattern", "pattern": "Done"}],
        )
        cases = [replace(case, id=name) for name in "ab"]
        verdict = await replay_samples(cases, config, config.candidates[0], lambda: None)
    assert (verdict.steps.reused, verdict.steps.stand_ins) == (2, 4)
    assert any("Only 33% of steps were reused" in each for each in verdict.warnings)
