"""The evaluator between a real queue and a real store, with scripted agents and judges."""

import asyncio
import itertools
import json
import time
from contextlib import AsyncExitStack, asynccontextmanager

import pytest
from aiohttp import web
from prometheus_client import REGISTRY

from sampler.messages import Request, Response, Sample
from sampler.queue import open_queue
from shadow.config import Config
from shadow.core.listening import listening
from shadow.demo import customers
from shadow.demo.judge import judge_app
from shadow.gate import status
from shadow.storage import transcripts
from shadow.storage.queries import sql
from shadow.worker.consumer import Worker
from stats.store.client import open_store
from stats.store.rows import PRODUCTION, SampleRow, moment
from tests.harness import scripted_judge

JSON = (("Content-Type", "application/json"),)
NUMBERS = itertools.count()


def completion(text):
    choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
    return {
        "model": "unpriced",
        "choices": [choice],
        "usage": {"prompt_tokens": 900, "completion_tokens": 100},
    }


def sample(session=None, age=0, answer="Hello.", path="/v1/chat/completions", **body):
    request = Request("POST", path, JSON, json.dumps(customers.requests(1)[0] | body).encode())
    response = Response(200, JSON, json.dumps(completion(answer)).encode(), 0.1)
    return Sample(f"s{next(NUMBERS)}", time.time() - age, "v1", request, response, session)


class Rig:
    def __init__(self, folder, store):
        self.folder, self.store = folder, store
        self.replays, self.prompts = [], []
        self.judges_up, self.refusals = True, 0
        self.at_once = self.most_at_once = 0

    async def candidate(self, request):
        body = await request.json()
        self.at_once += 1
        self.most_at_once = max(self.most_at_once, self.at_once)
        await asyncio.sleep(body.get("delay", 0))
        self.at_once -= 1
        self.replays.append(request.headers["X-Shadow-Id"])
        return web.json_response(completion(body.get("reply", "Hi.")), status=body.get("status", 200))

    @web.middleware
    async def judging(self, request, handler):
        if not self.judges_up:
            self.refusals += 1
            return web.json_response({}, status=503)
        self.prompts.append(await request.text())
        return await handler(request)

    @asynccontextmanager
    async def evaluating(self, names=("a",), **sections):
        agent, judge = web.Application(client_max_size=2**24), judge_app()
        agent.router.add_post("/{path:.*}", self.candidate)
        judge.middlewares.append(self.judging)
        async with AsyncExitStack() as stack:
            url, judge_url = [
                await stack.enter_async_context(listening(app, "127.0.0.1:0", "")) for app in (agent, judge)
            ]
            candidates = [{"name": name, "url": url, "side_effects": "none"} for name in names]
            self.config = Config(
                data_dir=self.folder,
                candidates=candidates,
                judges=[scripted_judge(judge_url, retries=0)],
                **sections,
            )
            self.queue = await stack.enter_async_context(open_queue(self.config.queue, self.folder))
            running = asyncio.create_task(Worker(self.config, self.queue, self.store).run())
            yield
            running.cancel()
            await asyncio.wait([running])

    async def finish(self, *samples):
        await self.queue.send(samples)
        while await self.queue.backlog():
            await asyncio.sleep(0.05)
        ledger = await status.read(self.store, self.config)
        return ledger.stages.stored, ledger.dropped

    async def transcripts(self, one):
        sides = [row[0] for row in zip(*await self.store.columns(sql("comparisons")), strict=True)]
        found = await transcripts.read(
            self.store, [(moment(one.captured_at + shift), one.id) for shift in (-1, 1)], sides
        )
        return found.pop((one.id, PRODUCTION)), list(found.values())


@pytest.fixture
async def rig(tmp_path, monkeypatch):
    monkeypatch.setenv("SCRIPTED_JUDGE_KEY", "none")
    async with open_store(Config().store, tmp_path) as store:
        yield Rig(tmp_path, store)


@pytest.mark.parametrize("names", [(), ("a",), ("a", "b", "c")])
async def test_each_distinct_answer_is_judged_once_however_many_candidates(rig, names):
    async with rig.evaluating(names):
        assert await rig.finish(sample()) == (1, {})
    assert (len(rig.replays), len(rig.prompts)) == (len(names), 1 + bool(names))


async def test_a_redelivered_sample_is_neither_replayed_nor_counted_again(rig):
    one = sample()
    async with rig.evaluating():
        await rig.finish(one)
        assert await rig.finish(one) == (1, {})
    assert rig.replays == [one.id]


async def test_a_sample_counts_as_in_flight_until_it_is_stored(rig, monkeypatch):
    insert, readings = rig.store.insert, []

    async def watched_insert(rows):
        if any(isinstance(row, SampleRow) for row in rows):
            readings.append(REGISTRY.get_sample_value("shadow_evaluator_in_flight"))
        await insert(rows)

    monkeypatch.setattr(rig.store, "insert", watched_insert)
    async with rig.evaluating():
        await rig.finish(sample())
        assert readings == [1]
        assert REGISTRY.get_sample_value("shadow_evaluator_in_flight") == 0


async def test_a_sessions_turns_keep_their_order_while_others_run_beside_them(rig):
    turns = [sample("user", delay=delay) for delay in (0.4, 0.2, 0, 0.1)]
    async with rig.evaluating(evaluator={"concurrency": 7}):
        await rig.finish(*turns, *(sample(delay=0.5) for _ in range(12)))
    wanted = [turn.id for turn in turns]
    assert [each for each in rig.replays if each in wanted] == wanted
    assert 3 < rig.most_at_once <= 7


async def test_one_sessions_queued_turns_do_not_take_every_slot(rig):
    turns, other = [sample("user", delay=0.05) for _ in range(30)], sample("someone else")
    async with rig.evaluating(evaluator={"concurrency": 4}):
        assert await rig.finish(*turns, other) == (31, {})
    assert rig.replays.index(other.id) < 5


async def test_a_candidates_error_is_a_result_and_a_skip_is_not(rig):
    failing = sample(status=500)
    async with rig.evaluating():
        ledger = await rig.finish(failing, sample(status=401), sample(path="/other"), sample(age=90_000))
    assert ledger == (1, {"candidate_setup": 1, "unknown_format": 1, "too_old": 1})
    assert (await rig.transcripts(failing))[1][0].answer.outcome == "error"


async def test_one_value_has_one_placeholder_everywhere_and_reaches_no_judge(rig):
    said = "Write to pat@example.com"
    one = sample(answer=said, reply=said, messages=[{"role": "user", "content": said}])
    async with rig.evaluating():
        await rig.finish(one)
    production, (candidate,) = await rig.transcripts(one)
    assert production.task.turns[0].text == production.answer.text == candidate.answer.text != said
    assert rig.prompts
    assert "pat@" not in str(rig.prompts)


async def test_work_waits_while_every_judge_is_down_and_does_not_crowd_them(rig):
    rig.judges_up = False
    async with rig.evaluating():
        await rig.queue.send([sample() for _ in range(10)])
        while len(rig.replays) < 10 or not rig.refusals:
            await asyncio.sleep(0.05)
        await asyncio.sleep(1.5)
        assert await rig.queue.backlog() == 10
        rig.judges_up = True
        assert await rig.finish() == (10, {})
    assert len(rig.replays) == 10
    # Each of the twenty answers tries once. On a slow machine a few turns to retry may come too.
    assert rig.refusals < 25


async def test_a_sample_of_eight_megabytes_is_replayed_judged_and_stored(rig):
    long = sample(messages=[{"role": "user", "content": "lorem ipsum " * 700_000}])
    async with rig.evaluating():
        assert await rig.finish(long) == (1, {})
    production, _ = await rig.transcripts(long)
    assert len(production.task.turns[0].text) == 8_400_000
    assert production.scorecard.shortened


async def test_the_budget_holds_under_a_burst_and_across_a_restart(rig):
    async with rig.evaluating(budget={"calls": 9}):
        assert await rig.finish(*(sample() for _ in range(20))) == (3, {"budget": 17})
    async with rig.evaluating(budget={"calls": 9}):
        assert await rig.finish(sample()) == (3, {"budget": 18})
    assert len(rig.replays) == 3


async def test_an_unpriced_model_is_not_free_and_a_session_is_taken_whole(rig):
    async with rig.evaluating(budget={"dollars": 0.01}):
        turns = [sample(session) for session in ("first", "second", "first", "second", "first")]
        assert await rig.finish(*turns) == (3, {"budget": 2})
    assert rig.replays == [turn.id for turn in turns[::2]]
