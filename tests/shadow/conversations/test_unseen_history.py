"""History that is in no sample never counts against a twin. A real proxy is in front of a scripted agent."""

import asyncio
import time
import uuid
from contextlib import asynccontextmanager
from dataclasses import replace

import aiohttp
import pytest

from judges import Outcome
from sampler import Heartbeat, Notice, Sample
from sampler.settings import DEFAULT_ROUTES
from shadow.config import Config
from shadow.conversations.tracker import Tracker
from shadow.core.skips import Cause, SkipReason, cause_of
from tests.sampler.rig import Front, until
from tests.shadow.conversations.rig import gist, productions
from tests.shadow.conversations.servers import Agent, Client, Thread

EARLIER, GAP = SkipReason.CONVERSATION_BEGAN_EARLIER, SkipReason.CONVERSATION_GAP
UNCONFIRMED = SkipReason.CANDIDATE_UNCONFIRMED
SESSIONS = "/apps/shop/users/user/sessions"
each_silent_protocol = pytest.mark.parametrize("protocol", ["adk", "vercel", "langgraph_updates"])


@asynccontextmanager
async def proxy(stage, **limits):
    front = Front(stage.url, {}, limits, {"routes": (*DEFAULT_ROUTES, "/api/chat", "/a2a")})
    await front.sidecar.start(front.listener)
    yield front
    await front.sidecar.stop()
    assert front.counters["queued"] == len(front.sent(Sample))
    assert front.counters["sampled"] == front.counters["queued"] + sum(front.counters.dropped().values())


async def talk(front, stage, protocol, script, *, before=()):
    """Holds a conversation, whose turns `before` go straight to production."""
    client = Client(protocol, stage.url, stage.production)
    for text in before:
        await client.say(text)
    client.url = front.url
    for text in script:
        await client.say(text)
    return client


async def call(front, method, path, body):
    async with aiohttp.request(method, front.url + path, json=body, raise_for_status=True) as response:
        await response.read()


async def followed(stage, front, later=0):
    """Returns the cases of all that the proxy queued, as if it had started `later` seconds earlier."""
    tracker, cases = Tracker(stage.config, stage.journal), []
    messages = [message for message in front.queue.messages if not isinstance(message, Heartbeat)]
    for message in sorted(messages, key=lambda message: message.captured_at):
        if isinstance(message, Notice):
            await tracker.note(message, message.session)
        else:
            sample = replace(message, watched_since=message.watched_since - later)
            cases.append(await stage.follow(sample, tracker))
    return cases


async def results(stage, agent, cases):
    ask = await stage.candidate(agent, f"next{uuid.uuid4().hex}")
    return [gist(await ask(case)) for case in cases]


@each_silent_protocol
async def test_conversations_that_began_earlier_cost_a_twin_three_losses_and_no_bad_pair(stage, protocol):
    async with proxy(stage) as front:
        for _ in range(5):
            await talk(front, stage, protocol, ["two", "three"], before=["one"])
    twin = Agent()
    found = await results(stage, twin, await followed(stage, front))
    assert found == [UNCONFIRMED, EARLIER] * 3 + [EARLIER] * 4
    assert (twin.runs, cause_of(UNCONFIRMED)) == (3, Cause.CANDIDATE)


@each_silent_protocol
async def test_new_conversations_count_at_once_though_no_creation_was_seen(stage, protocol):
    async with proxy(stage) as front:
        for _ in range(4):
            await talk(front, stage, protocol, ["one", "two"])
    cases = await followed(stage, front)
    assert await results(stage, Agent(), cases) == productions(cases)
    forgetful = await results(stage, Agent(remembers=1), cases)
    assert forgetful[1::2] == [(Outcome.ANSWERED, "Heard: two")] * 4


@pytest.mark.parametrize(("later", "first"), [(0, UNCONFIRMED), (901, (Outcome.ANSWERED, "Got: one"))])
async def test_doubt_ends_once_shadow_has_watched_for_the_idle_limit(stage, later, first):
    async with proxy(stage) as front:
        await talk(front, stage, "vercel", ["one"])
    assert await results(stage, Agent(prefix="Got"), await followed(stage, front, later)) == [first]


async def test_input_tokens_tell_a_new_conversation_whatever_the_answers_say(stage):
    other, twin = Agent(prefix="Got"), Agent(remembers=1)
    stage.production.remembers = 1
    stage.production.counts_tokens = other.counts_tokens = twin.counts_tokens = True
    async with proxy(stage) as front:
        await talk(front, stage, "adk", ["one"])
        await talk(front, stage, "adk", ["two"], before=["one"])
    cases = await followed(stage, front)
    assert await results(stage, other, cases) == [(Outcome.ANSWERED, "Got: one"), UNCONFIRMED]
    assert await results(stage, twin, cases) == [gist(cases[0].production), UNCONFIRMED]


async def test_a_thread_whose_id_is_younger_than_shadow_is_new(stage):
    async with proxy(stage) as front:
        client = Client("langgraph_updates", front.url, stage.production)
        client.id = str(uuid.UUID(f"{int(time.time() * 1000) + 1:012x}7000800000000000000a"))
        stage.production.threads[client.id] = Thread()
        await client.say("one")
    found = await results(stage, Agent(prefix="Got"), await followed(stage, front))
    assert found == [(Outcome.ANSWERED, "Got: one")]


async def test_an_adk_session_gets_its_state_and_one_that_was_not_seen_created_began_earlier(stage):
    async with proxy(stage) as front:
        client = Client("adk", front.url, stage.production)
        await call(front, "POST", SESSIONS, {"sessionId": client.id, "state": {"name": " Ada"}})
        await client.say("one")
        await call(front, "PATCH", f"{SESSIONS}/{client.id}", {"stateDelta": {"plan": " Gold"}})
        await client.say("two")
        await client.say("three")
        await talk(front, stage, "adk", ["two"], before=["one"])
    cases = await followed(stage, front, later=901)
    assert cases[2].production.text == "Heard: one, two, three Ada Gold"
    assert await results(stage, Agent(), cases) == [*productions(cases[:3]), EARLIER]
    reseeded = await results(stage, Agent(prefix="Got"), cases)
    assert reseeded[2] == (Outcome.ANSWERED, "Got: one, two, three Ada Gold")


@pytest.mark.parametrize("protocol", ["langgraph", "langgraph_updates"])
async def test_after_an_update_to_a_thread_a_twin_is_seeded_or_skipped(stage, protocol):
    async with proxy(stage) as front:
        client = await talk(front, stage, protocol, ["one"])
        added = {"values": {"messages": [{"type": "human", "content": "aside"}]}}
        await call(front, "POST", f"/threads/{client.id}/state", added)
        await client.say("two")
    cases = await followed(stage, front)
    second = (Outcome.ANSWERED, "Heard: one, aside, two") if protocol == "langgraph" else GAP
    assert await results(stage, Agent(), cases) == [gist(cases[0].production), second]


@pytest.mark.parametrize("protocol", ["adk", "vercel", "a2a", "langgraph_updates"])
@pytest.mark.parametrize("limit", ["max_sample_size", "buffer_size"])
async def test_the_turns_after_a_dropped_one_are_skipped(stage, protocol, limit):
    stage.production.remembers = 1
    async with proxy(stage, **{limit: 8192}) as front:
        await talk(front, stage, protocol, ["one", "long" * 5000, "three", "four"])
    cases = await followed(stage, front)
    assert await results(stage, Agent(), cases) == [gist(cases[0].production), GAP, GAP]
    assert cause_of(GAP) is Cause.FREE


async def test_a_first_turn_whose_client_left_is_a_gap(stage):
    async def leave(request):
        saying.cancel()
        await until(lambda: front.counters["client_left"])

    async with proxy(stage) as front:
        client, stage.production.hold = Client("vercel", front.url, stage.production), leave
        saying = asyncio.create_task(client.say("one"))
        await until(lambda: front.counters["client_left"])
        stage.production.hold = None
        await client.say("two")
    assert await results(stage, Agent(), await followed(stage, front, later=901)) == [GAP]


async def test_a_missing_creation_means_nothing_where_runs_are_sampled_by_another_key(stage):
    stage.config = Config(sampling={"session_header": "X-User"})
    async with proxy(stage) as front:
        await call(front, "POST", SESSIONS, {"sessionId": "another"})
        await talk(front, stage, "adk", ["one"])
    cases = await followed(stage, front)
    assert await results(stage, Agent(), cases) == productions(cases)


async def test_an_unsampled_conversations_state_stays_out_of_the_queue(stage):
    front = Front(stage.url, {}, {}, {"rate": 0.5})
    await front.sidecar.start(front.listener)
    for number in range(16):
        client = Client("adk", front.url, stage.production)
        client.id = f"session-{number}"
        await call(front, "POST", SESSIONS, {"sessionId": client.id, "state": {"api_key": "hunter2hunter2"}})
        await client.say("one")
    await front.sidecar.stop()
    notices, samples = front.sent(Notice), front.sent(Sample)
    assert 0 < len(samples) < 16
    assert [notice.session for notice in notices] == [sample.session for sample in samples]
    assert "hunter2" not in repr(notices)


@pytest.mark.parametrize("protocol", ["langgraph", "langgraph_updates"])
async def test_a_threads_metadata_reaches_a_twins_runs_and_not_its_threads(stage, protocol):
    async with proxy(stage) as front:
        client = Client(protocol, front.url, stage.production)
        del stage.production.threads[client.id]
        await call(front, "POST", "/threads", {"thread_id": client.id, "metadata": {"plan": " Gold"}})
        for text in ["one", "two", "three"]:
            await client.say(text)
    cases, reworded = await followed(stage, front), Agent(prefix="Got")
    assert await results(stage, Agent(), cases) == productions(cases)
    assert (await results(stage, reworded, cases))[-1] == (Outcome.ANSWERED, "Got: one, two, three Gold")
    assert not any(thread.metadata for thread in reworded.threads.values())


async def test_a_background_run_is_a_gap(stage):
    async with proxy(stage) as front:
        client = await talk(front, stage, "langgraph_updates", ["one"])
        aside = {"input": {"messages": [{"type": "human", "content": "aside"}]}}
        await call(front, "POST", f"/threads/{client.id}/runs", aside)
        await client.say("two")
    cases = await followed(stage, front)
    assert await results(stage, Agent(), cases) == [gist(cases[0].production), GAP]
