"""Every tool call of a candidate's is seen once, or its pair does not count."""

import asyncio
import time
from contextlib import AsyncExitStack

import aiohttp
import pytest
from aiohttp import web

from judges.transcript import Answer, Step, Task, ToolCall
from sampler.credentials import Scrubber
from sampler.messages import Request
from sampler.tools.settings import ToolSettings
from shadow.candidates.case import Case
from shadow.candidates.http import HttpCandidate
from shadow.config import Config
from shadow.config.candidates import CandidateSettings
from shadow.core.listening import listening
from shadow.formats.prices import Prices
from shadow.formats.reader import Reader
from shadow.tools import recording
from shadow.tools.coverage import Coverage, evaluators_coverage
from shadow.tools.listener import Listener
from shadow.tools.replays import InMemory, InStore
from stats.store.client import open_store
from stats.store.engine import StoreError
from stats.store.rows import RecorderRow, moment
from tests.shadow.live.rig import completion
from tests.waiting import free_port

REFUND = "POST /refunds"
RECORDING = recording.from_steps([Step(ToolCall(REFUND, {}), "Receipt")])
CASE = Case(
    "s", Task(()), Answer(latency=1), Request("POST", "/chat/completions", (), b"{}"), recording=RECORDING
)


@pytest.fixture
async def stack():
    async with AsyncExitStack() as stack:
        yield stack


async def gateway(stack, replays):
    """Returns a function that starts a scripted agent, given what it does with its tools."""
    address, enter = f"127.0.0.1:{free_port()}", stack.enter_async_context
    tools = ToolSettings(name="shop", url="http://127.0.0.1:9", record_listen="x:1", replay_listen=address)
    await enter(Listener(tools, replays, Scrubber()).listening())
    session = await enter(aiohttp.ClientSession(f"http://{address}"))

    async def start(name, act):
        async def complete(request):
            status = await act(session, {"baggage": request.headers["baggage"]})
            return web.json_response(completion(), status=status or 200)

        app = web.Application()
        app.router.add_post("/chat/completions", complete)
        settings = CandidateSettings(name=name, url=await enter(listening(app, "127.0.0.1:0", "test")))
        return await enter(HttpCandidate(settings, Reader(), Prices({}), replays))

    return start


async def refunds(session, tie):
    await session.post("/refunds", headers=tie)


async def also_deletes_untied(session, tie):
    await refunds(session, tie)
    await session.post("/delete")


def steps_of(answer):
    return tuple((step.call.name, step.origin) for step in answer.steps)


async def test_a_call_that_drops_its_baggage_is_a_step_of_its_own_candidate_and_no_other(stack):
    start = await gateway(stack, InMemory())
    candidates = await start("twin", refunds), await start("saboteur", also_deletes_untied)
    answers = await asyncio.gather(*(candidate.answer(CASE) for _ in range(20) for candidate in candidates))
    assert set(map(steps_of, answers[::2])) == {((REFUND, "reused"),)}
    assert set(map(steps_of, answers[1::2])) == {((REFUND, "reused"), ("POST /delete", "diverged"))}


async def test_a_retried_replay_finds_its_recorded_write_unused(stack):
    statuses = [429, 200]

    async def throttled_after_its_refund(session, tie):
        await refunds(session, tie)
        return statuses.pop(0)

    twin = await (await gateway(stack, InMemory()))("twin", throttled_after_its_refund)
    assert steps_of(await twin.answer(CASE)) == ((REFUND, "reused"),)


@pytest.fixture
async def shared(stack, tmp_path):
    """Replays in a store, as several evaluators share them."""

    async def recording_of(sample):
        return RECORDING

    async def evaluators_lived(began, ended):
        return lives.pop() if lives else True

    lives, store = [], await stack.enter_async_context(open_store(Config().store, tmp_path))
    return await gateway(stack, InStore(store, recording_of, evaluators_lived, 60)), store, lives


async def test_among_several_evaluators_an_untied_call_is_the_candidates_loss(shared):
    start, *_ = shared
    assert steps_of(await (await start("twin", refunds)).answer(CASE)) == ((REFUND, "reused"),)
    assert (await (await start("saboteur", also_deletes_untied)).answer(CASE)).reason == "candidate_untied"


async def test_a_store_outage_or_a_dead_evaluator_is_not_the_candidates_failure(shared):
    start, store, lives = shared

    async def meets_an_outage(session, tie):
        with pytest.raises(StoreError):
            await store._call(lambda client: client.command("SELECT throwIf(1)"))
        return 500

    async def fails(session, tie):
        return 500

    assert (await (await start("twin", meets_an_outage)).answer(CASE)).reason == "gateway_fault"
    failing = await start("failing", fails)
    assert (await failing.answer(CASE)).outcome == "error"
    lives.append(False)
    assert (await failing.answer(CASE)).reason == "gateway_fault"


@pytest.mark.parametrize(
    ("own", "other", "expected"),
    [(12, 11, Coverage.WHOLE), (12, 4, Coverage.PENDING), (30, 4, Coverage.BROKEN), (5, -60, Coverage.WHOLE)],
)
def test_an_evaluator_that_is_never_heard_from_after_a_replay_died_during_it(own, other, expected):
    began = time.time()

    def heard(name, seconds):
        times = map(moment, (0, began - 100, began + seconds, began + seconds))
        return RecorderRow(name, 0, 0, "evaluator", *times, partitions=1)

    assert evaluators_coverage([heard("own", own), heard("other", other)], began, began + 10) is expected
