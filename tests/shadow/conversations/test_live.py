"""Conversations through the queue, the evaluator and the store, and on to pages, files and replays."""

import asyncio
import io
import json
import time
import zlib
from base64 import b64decode
from dataclasses import replace

import aiohttp
import pytest

from sampler import Notice, Request, Response, Salt, digest, load_salt
from shadow.config import Config
from shadow.conversations import tracker
from shadow.conversations.journal import StoredJournal
from shadow.core.listening import listening
from shadow.core.skips import SkipReason
from shadow.gate.log_replay.run import LogReplay, Options
from shadow.gate.replay import replay_samples
from shadow.reports.exports import Export
from shadow.server.api.pairs import page
from shadow.server.app import build_app
from shadow.server.forgetting import delete_text
from shadow.server.guard import Guard
from shadow.sources.log_files.log import Log
from shadow.sources.stored_samples import from_store
from shadow.storage.filters import Filters
from shadow.storage.forgetting import delete_stored_text
from shadow.storage.log_index import open_log_index
from shadow.storage.request_options import read_options
from shadow.suites.drafts import Chosen, draft
from tests.shadow.conversations.rig import SALT, SCRIPT, SERVERS, Stage, gist
from tests.shadow.conversations.servers import Agent
from tests.shadow.logs.files import write
from tests.waiting import free_port

PLAIN = ["one", "two", "three"]
FROM_THE_START = {"name": "remembers", "type": "pattern", "pattern": r": one|Sure|^$"}
# These margins need few conversations, which keeps the tests short.
GATE = {"margins": {"success": 0.25, "error": 0.25, "hard_fail": 0.25, "cost": False, "latency": False}}
ENOUGH = 40


async def start(live, stage, agents, **sections):
    candidates = [{"name": name, "url": await stage.serve(agent)} for name, agent in agents.items()]
    await live.start({}, candidates=candidates, graders=[FROM_THE_START], **sections)


async def pairs_of(live, name=None):
    await live.backend.gates.refresh()
    comparison = await live.backend.gates.comparison(name) if name else None
    return (await page(live.backend, comparison, Filters(limit=1000))).pairs[::-1]


def users_turns(turns):
    return [turn.text for turn in turns if turn.role == "user"]


async def test_only_the_twin_is_promoted_though_many_conversations_began_before_shadow(live, stage):
    agents = {
        "twin": Agent(),
        "fails_late": Agent(remembers=3),
        "never_asks": Agent(asks=False),
        "loses_threads": Agent(keeps_threads=False),
    }
    await start(live, stage, agents, gate=GATE | {"session_idle": 1})
    whole = [await stage.samples("a2a", SCRIPT[:4]) for _ in range(ENOUGH)]
    begun = [(await stage.samples("a2a", PLAIN))[1:] for _ in range(ENOUGH // 4)]
    await live.send([sample for samples in begun + whole for sample in samples])
    await live.beat(ahead=5)

    outcomes = await live.outcomes()
    assert outcomes.pop("twin") == "promote"
    assert "uncompared" in outcomes.pop("never_asks")
    assert "promote" not in outcomes.values()
    assert (await live.report("twin")).skips == {SkipReason.CONVERSATION_BEGAN_EARLIER: ENOUGH // 2}


async def test_a_sessions_initial_state_reaches_the_twin_and_is_forgotten_with_its_samples(live, stage):
    await start(live, stage, {"twin": Agent()})
    client = stage.client("adk")
    stage.production.threads[client.id].state["name"] = " Ada"
    body = json.dumps({"sessionId": client.id, "state": {"name": " Ada"}}).encode()
    request = Request("POST", "/apps/shop/users/user/sessions", (), body)
    response = Response(200, (), json.dumps({"id": client.id}).encode(), 0)
    await live.queue.send([Notice("created", time.time(), "", request, response, client.session)])
    sample = await client.say("one")
    await live.send([sample])

    (pair,) = await pairs_of(live, "twin")
    assert pair.candidate.metrics["identical"]
    count = "SELECT count() FROM conversations WHERE sample = 'change'"
    assert list((await live.store.columns(count))[0]) == [1]
    await delete_stored_text(live.store, [sample.id])
    assert list((await live.store.columns(count))[0]) == [0]


async def test_history_reaches_pages_exports_drafts_and_replays_until_it_is_forgotten(live, stage):
    twin = Agent()
    server = {"listen": f"127.0.0.1:{free_port()}"}
    await start(live, stage, {"twin": twin, "other": Agent(prefix="Got")}, server=server)
    script = ["one", "I am ada@example.com", "three"]
    talks = {protocol: await stage.samples(protocol, script) for protocol in [*SERVERS, "responses"]}
    talks["a2a"] = [replace(sample, session=digest("ada")) for sample in talks["a2a"]]
    await live.send([sample for samples in talks.values() for sample in samples[:2]])
    await live.stop()
    await live.start(
        {},
        candidates=live.config.model_dump(exclude_unset=True)["candidates"],
        server=server,
        graders=[FROM_THE_START],
    )
    await live.send([samples[2] for samples in talks.values()])

    pairs = await pairs_of(live, "twin")
    assert len(pairs) == twin.runs == 3 * len(talks)
    assert all(pair.candidate.metrics["identical"] and not pair.candidate_task for pair in pairs)
    assert {pair.slices["route"] for pair in pairs if "thread" in pair.slices["route"]} == {
        "/threads/*/runs/wait",
        "/threads/*/runs/stream",
    }
    first, _, last = talks["a2a"]
    pair = next(pair for pair in await pairs_of(live, "other") if pair.id == last.id)
    assert (pair.task.turns[1].text, pair.candidate_task.turns[1].text) == ("Heard: one", "Got: one")
    assert "ada@" not in repr(pair)

    exported = io.StringIO()
    Export(exported, (), "route", as_csv=False, text=True).write([pair])
    row = json.loads(exported.getvalue())
    assert len(row["task"]["turns"]) == len(row["candidate_task"]["turns"]) == 5
    (task,) = (await draft(live.store, [Chosen(last.id, "a test")])).tasks
    assert task.input == pair.task.turns

    comparison = await live.backend.gates.comparison("other")
    app = build_app(live.backend, Guard.from_settings(live.config.server))
    url = await live.stack.enter_async_context(listening(app, server["listen"], "test"))
    for place in (f"/pairs/{comparison.id}", "/samples"):
        async with aiohttp.request("GET", f"{url}{place}/{last.id}", raise_for_status=True) as response:
            html = await response.text()
        assert f'href="{place}/{first.id}">Turn 1</a>' in html
        assert ("its own history" in html) is (place != "/samples")

    await assert_a_replay_from_the_store_leaves_production_alone(live, stage)

    (entries,) = await live.store.columns("SELECT entry FROM conversations")
    assert not any(b"ada@" in b64decode(entry) or is_compressed(b64decode(entry)) for entry in entries)
    salt = await load_salt(live.config.queue, live.folder)
    await delete_text(live.store, live.folder, salt, "ada")
    (samples,) = await live.store.columns("SELECT DISTINCT sample FROM conversations")
    assert set(samples).isdisjoint(sample.id for sample in talks["a2a"])
    # The evaluator still has the conversation in memory, and must not store its text again.
    (later,) = await live.send([replace(last, id="later")])
    assert users_turns(next(p for p in await pairs_of(live) if p.id == later.id).task.turns) == ["three"]
    assert (await live.report("twin")).skips == {SkipReason.HISTORY_NOT_KEPT: 1}


def is_compressed(content):
    try:
        return bool(zlib.decompress(content))
    except zlib.error:
        return False


async def assert_a_replay_from_the_store_leaves_production_alone(live, stage):
    pairs = await pairs_of(live)
    options = await read_options(live.store, [(pair.captured_at, pair.id) for pair in pairs])
    threads = stage.production.threads
    before, shared = {name: [*thread.said] for name, thread in threads.items()}, Agent(threads)
    settings = live.config.candidates[0].model_copy(update={"url": await stage.serve(shared)})
    verdict = await replay_samples(from_store(pairs, options), live.config, settings, lambda: None)
    assert {name: threads[name].said for name in before} == before
    # The store does not have the context that A2A's server issued.
    assert verdict.skips == {SkipReason.CONVERSATION_BEGAN_EARLIER: 2}
    assert verdict.metrics["success"].candidate == 1


async def test_turns_that_were_queued_swapped_or_too_old_to_score_still_arrive_in_order(live, stage):
    twin = Agent()
    await start(live, stage, {"twin": twin}, evaluator={"max_age": 600})
    first, second, third = await stage.samples("a2a", PLAIN)
    await live.queue.send([replace(first, captured_at=first.captured_at - 1000), third, second])
    await live.beat()
    assert [thread.said for thread in twin.threads.values()] == [PLAIN]
    assert [pair.candidate.metrics["identical"] for pair in await pairs_of(live, "twin")] == [1, 1]


@pytest.mark.parametrize("protocol", ["adk", "responses"])
async def test_an_expired_conversation_is_not_taken_for_a_new_one(live, protocol):
    journal = StoredJournal(live.store, SALT, retention=0.2)
    running = asyncio.create_task(journal.run())
    async with Stage(journal) as stage:
        first, second = await stage.samples(protocol, PLAIN[:2])
        await stage.follow(first)
        await asyncio.sleep(0.3)
        result = await (await stage.candidate(Agent()))(await stage.follow(second))
    running.cancel()
    expected = SkipReason.HISTORY_NOT_KEPT if protocol == "adk" else SkipReason.CONVERSATION_BEGAN_EARLIER
    assert gist(result) is expected


async def test_a_conversation_is_kept_only_so_far(stage, monkeypatch):
    monkeypatch.setattr(tracker, "MAX_TURNS", 2)
    ask = await stage.candidate(Agent())
    assert gist(await ask((await stage.cases("adk", PLAIN))[2])) is SkipReason.HISTORY_NOT_KEPT


@pytest.mark.parametrize(
    ("protocol", "kept", "verdicts"),
    [
        ("responses", [0, 1, 2], ("promote", "block")),
        ("adk", [0, 1, 2], ("promote", "block")),
        # Only first turns can be compared, and the candidate that forgets is as good as the twin on those.
        ("responses", [0, 2], ("collecting", "collecting")),
    ],
)
async def test_a_logs_conversations_are_replayed_whole_across_a_long_pause(
    stage, tmp_path, protocol, kept, verdicts
):
    records = []
    for number in range(ENOUGH):
        for position, sample in enumerate(await stage.samples(protocol, PLAIN)):
            request = {"path": sample.request.target, "body": json.loads(sample.request.body)}
            started_at = 1_767_000_000 + 10 * number + 5000 * position**2
            response = {"body": json.loads(sample.response.body)}
            if position in kept:
                records.append({"started_at": started_at, "request": request, "response": response})
    path = write(tmp_path / "week.jsonl", records[::-1])

    async def replay(agent):
        candidates = [{"name": "next", "url": await stage.serve(agent), "side_effects": "none"}]
        config = Config(data_dir=tmp_path, candidates=candidates, graders=[FROM_THE_START], gate=GATE)
        with open_log_index() as index:
            log = Log(index, config, Salt("any"))
            log.read([path])
            options = Options(files=[path], limit=1000)
            return await LogReplay(log, config, config.candidates[0], Salt("any"), options).run()

    twin, forgetful = await replay(Agent()), await replay(Agent(remembers=1))
    assert (twin.verdict, forgetful.verdict) == verdicts
    assert bool(twin.skips) is (1 not in kept)
    assert twin.metrics["success"].candidate == 1
