"""A log's replay, in front of scripted candidates and a scripted judge."""

import asyncio
import json
from contextlib import AsyncExitStack
from dataclasses import replace

import aiohttp
import pytest
from aiohttp import web

from sampler import load_salt
from shadow.config import Config
from shadow.core.errors import UserError
from shadow.core.listening import listening
from shadow.gate.log_replay.run import LogReplay, Options
from shadow.runtime.replay_client import ServerKeeper
from shadow.server.app import build_app
from shadow.server.backend import Backend
from shadow.server.guard import Guard
from shadow.sources.log_files.log import Log
from shadow.storage.log_index import open_log_index
from stats.store import open_store
from tests.harness import scripted_judge
from tests.judges.scripted import scored
from tests.shadow.live.rig import IS_RIGHT, RIGHT, WRONG, completion
from tests.shadow.logs.files import KINDS, Call, calls, exchange, write
from tests.waiting import free_port

# These margins need few pairs, which keeps the tests short.
GATE = {"margins": {"success": 0.15, "error": 0.15, "hard_fail": 0.15, "cost": False}}


def twin(question):
    return RIGHT


def bad_at_refunds(question):
    return WRONG if "Refund" in question else RIGHT


class Rig:
    """`heard` has every request that a candidate or a judge received, with its path and headers."""

    def __init__(self, folder, stack):
        self.folder, self.stack, self.heard = folder, stack, []
        self.path, self.agent = folder / "week.jsonl", twin

    async def serve(self, reply):
        async def handle(request):
            self.heard.append(f"{request.path_qs} {dict(request.headers)} {await request.text()}")
            said = reply((await request.json())["messages"][-1]["content"])
            return web.json_response(completion(said)) if said else web.Response(status=401)

        app = web.Application()
        app.router.add_post("/{path:.*}", handle)
        return await self.stack.enter_async_context(listening(app, "127.0.0.1:0", "test"))

    async def configure(self, **sections):
        url = await self.serve(lambda question: self.agent(question))
        defaults = {
            "candidates": [{"name": "next", "url": url, "side_effects": "none", "retry_for": 0.01}],
            "graders": [IS_RIGHT],
            "gate": GATE,
            "prices": {"m": {"input": 1, "output": 5}},
            "server": {"listen": f"127.0.0.1:{free_port()}"},
        }
        self.config = Config(data_dir=self.folder / "data", **defaults | sections)

    async def replay(self, agent=twin, on_sample=lambda: None, **options):
        self.agent, config = agent, self.config
        salt = await load_salt(config.queue, config.data_dir)
        with open_log_index() as index:
            log = Log(index, config, salt)
            log.read([self.path])
            options = Options(files=[self.path], limit=10_000, **options)
            self.last = LogReplay(log, config, config.candidates[0], salt, options)
            return await self.last.run(on_sample)

    async def interrupted(self, after, **options):
        finished = []

        def count():
            finished.append(1)
            if len(finished) == after:
                task.cancel()

        task = asyncio.create_task(self.replay(on_sample=count, **options))
        await asyncio.wait([task])
        assert task.cancelled(), task.result()

    def resume_logs(self):
        return list((self.config.data_dir / "replays").glob("*"))


@pytest.fixture
async def rig(tmp_path, monkeypatch):
    monkeypatch.setenv("SCRIPTED_JUDGE_KEY", "scripted")
    async with AsyncExitStack() as stack:
        rig = Rig(tmp_path, stack)
        await rig.configure()
        yield rig


@pytest.mark.parametrize("kind", KINDS)
async def test_a_sorted_log_promotes_the_twin_and_blocks_one_that_fails_only_at_its_end(rig, kind):
    write(rig.path, KINDS[kind](calls(300, refunds=130)))
    promoted = await rig.replay(twin)
    assert promoted.verdict == "promote"
    # In the file's own order, these few would all have been orders, and the saboteur promoted too.
    assert promoted.pairs <= len(rig.heard) < 170
    assert any("rebuilt" in warning for warning in promoted.warnings) == (
        kind in ("langfuse", "otlp", "litellm")
    )
    assert (await rig.replay(bad_at_refunds)).verdict == "block"
    assert rig.resume_logs() == []


async def test_a_conversation_counts_once_so_a_few_long_ones_do_not_promote(rig):
    write(rig.path, [exchange(replace(call, session=f"user {call.at % 4}")) for call in calls(120)])
    verdict = await rig.replay()
    assert (verdict.verdict, verdict.pairs, verdict.units) == ("collecting", 120, 4)
    assert "The log has only 120 samples" in verdict.warnings[-1]


@pytest.mark.parametrize(("broken", "holds"), [(8, set()), (40, {"uncompared"})])
async def test_unreadable_lines_hold_a_promotion_by_their_share_of_the_whole_log(rig, broken, holds):
    write(rig.path, [*map(exchange, calls(200)), *({"request": number} for number in range(broken))])
    verdict = await rig.replay()
    assert ({hold.code for hold in verdict.holds}, verdict.skips) == (holds, {"unreadable_request": broken})


async def test_a_batch_that_was_cut_short_counts_as_all_that_it_may_have_held(rig):
    records = list(map(exchange, calls(225)))
    lines = [json.dumps(records[start : start + 25]) for start in range(0, 225, 25)]
    rig.path.write_text("\n".join([*lines[:-1], lines[-1][:40]]))
    verdict = await rig.replay()
    assert ({hold.code for hold in verdict.holds}, verdict.skips) == (
        {"uncompared"},
        {"unreadable_request": 25},
    )


async def test_an_interrupted_replay_pays_once_and_ends_with_the_same_verdict(rig):
    write(rig.path, map(exchange, calls(200)))
    whole = await rig.replay()
    await rig.interrupted(after=30)
    [resume_log] = rig.resume_logs()
    assert not any(text in resume_log.read_text() for text in ("Order", "Friday"))
    with resume_log.open("a") as file:
        file.write('\n{"comparison": "", "captu')
    rig.heard.clear()
    assert await rig.replay() == whole
    assert rig.last.resumed >= 30
    assert len(rig.heard) < whole.pairs


async def test_another_candidate_or_a_fresh_start_resumes_nothing(rig):
    write(rig.path, map(exchange, calls(30)))
    await rig.interrupted(after=10)
    await rig.replay(fresh=True)
    assert rig.last.resumed == 0
    await rig.interrupted(after=10)
    await rig.configure()
    await rig.replay()
    assert rig.last.resumed == 0


async def test_a_resume_log_of_a_later_release_is_refused(rig):
    write(rig.path, map(exchange, calls(30)))
    await rig.interrupted(after=10)
    rig.resume_logs()[0].write_text('{"format": 2}')
    with pytest.raises(UserError, match="later release"):
        await rig.replay()


async def test_a_candidate_that_refuses_its_key_stops_the_replay(rig):
    write(rig.path, map(exchange, calls(30)))
    with pytest.raises(UserError, match="401"):
        await rig.replay(lambda question: None)


async def test_the_estimate_prices_the_candidate_and_both_sides_judging(rig):
    judge = scripted_judge(await rig.serve(lambda _: scored()), input_price=2, output_price=0)
    await rig.configure(judges=[judge])
    write(rig.path, map(exchange, calls(2)))
    await rig.replay()
    assert rig.last.preview.dollars == pytest.approx((20 * 1 + 4 * 5 + 2 * (24 + 1000) * 2) / 1e6)


async def test_a_kept_replay_is_on_the_dashboard_without_credentials_and_can_be_forgotten(rig):
    secrets = ["hunter2hunter2hunter2", "in-the-query-123456", "in-the-body-123456", "tenant-pass-123456"]
    lines = []
    for call in calls(60, refunds=50):
        line = exchange(Call(call.question, call.at, session=f"user of {call.question}"))
        line["request"] = {
            "path": f"/v1/chat/completions?api_key={secrets[1]}",
            "headers": {"Authorization": f"Bearer {secrets[0]}", "X-Tenant": secrets[3]},
            "body": call.body | {"api_key": secrets[2]},
        }
        line["response"]["body"] = completion(f"{RIGHT} You sent {secrets[0]}.")
        lines.append(line)
    write(rig.path, lines)
    judge = scripted_judge(await rig.serve(lambda said: scored(correctness=1 if WRONG in said else 5)))
    await rig.configure(judges=[judge], sampling={"secret_names": ["X-Tenant"]})
    config = rig.config
    store = await rig.stack.enter_async_context(open_store(config.store, config.data_dir))
    app = build_app(Backend(config, store), Guard.from_settings(config.server))
    url = await rig.stack.enter_async_context(listening(app, config.server.listen, "test"))
    client = await rig.stack.enter_async_context(aiohttp.ClientSession(url, raise_for_status=True))

    async def get(path):
        async with client.get(path) as response:
            return await response.text()

    await rig.interrupted(after=15, keeper=ServerKeeper(config), agent=bad_at_refunds)
    written_down = rig.resume_logs()[0].read_text()
    verdict = await rig.replay(bad_at_refunds, keeper=ServerKeeper(config))
    page = f"/comparisons/{rig.last.comparison.id}"
    assert verdict.verdict == "block"
    assert page in await get("/")
    assert "a replay of week.jsonl" in await get(page)
    shown = json.loads(await get(f"/api/v1{page}"))
    assert (shown["report"]["verdict"], shown["report"]["pairs"]) == ("block", verdict.pairs)
    assert not shown["current"]
    assert shown["history"][-1]["units"] == verdict.units
    stored = await get(f"/api/v1{page}/pairs?limit=100")
    assert "You sent" in stored
    assert [secret for secret in secrets if secret in repr([rig.heard, written_down, stored])] == []

    worst = shown["worst"][0]
    question = worst["task"]["turns"][-1]["text"]
    assert question in await get(f"/pairs/{rig.last.comparison.id}/{worst['id']}")
    await client.post("/api/v1/forget", json={"key": f"user of {question}"})
    assert question not in await get(f"/api/v1{page}/pairs?limit=100")
