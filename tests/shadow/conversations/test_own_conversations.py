"""A candidate's own conversation in each protocol, against a scripted agent that keeps state."""

import asyncio
import copy
import uuid
from dataclasses import replace

import pytest

from judges import Outcome
from shadow.candidates.case import AnswerInContext
from shadow.conversations import copies
from shadow.conversations.ids import OwnIds
from shadow.core.skips import Cause, SkipReason, cause_of
from tests.shadow.conversations.rig import SALT, SCRIPT, SERVERS, Stage, gist, productions
from tests.shadow.conversations.servers import Agent, Thread

each_server = pytest.mark.parametrize("protocol", SERVERS)
PLAIN = ["one", "two", "three"]


def texts(task, role):
    return [turn.text for turn in task.turns if turn.role == role]


def assert_no_turn_is_repeated(agent):
    assert all(len(set(thread.said)) == len(thread.said) for thread in agent.threads.values())


@each_server
async def test_twins_on_productions_database_equal_it_and_leave_its_thread_alone(stage, protocol):
    cases = await stage.cases(protocol)
    threads = stage.production.threads
    before = copy.deepcopy(threads)
    twins = [Agent(threads), Agent(threads)]
    for number, twin in enumerate(twins):
        ask = await stage.candidate(twin, f"twin{number}")
        assert [gist(await ask(case, restarted=True)) for case in cases] == productions(cases)
    assert cases[2].production.outcome is Outcome.INTERRUPTED
    assert {name: threads[name] for name in before} == before
    assert [thread.said for thread in threads.values()] == [SCRIPT] * 3
    if protocol == "adk":
        assert len(stage.production.users | twins[0].users | twins[1].users) == 3


async def test_an_adk_user_stays_the_same_user_across_sessions(stage):
    twin = Agent()
    ask = await stage.candidate(twin)
    for _ in range(2):
        await ask(*await stage.cases("adk", ["one"]))
    assert (len(twin.threads), len(twin.users)) == (2, 1)


@pytest.mark.parametrize("protocol", [*SERVERS, "responses"])
async def test_a_task_has_the_history_that_the_server_held(stage, protocol):
    task = (await stage.cases(protocol, PLAIN))[-1].task
    assert texts(task, "user") == PLAIN
    assert texts(task, "assistant") == (
        ["Noted."] * 2 if protocol == "ag_ui" else ["Heard: one", "Heard: one, two"]
    )


@each_server
async def test_a_redelivered_turn_is_answered_without_running_again(stage, protocol):
    samples, twin = await stage.samples(protocol), Agent()
    ask = await stage.candidate(twin)
    for sample in [*samples[:3], *samples[1:]]:
        case = await stage.follow(sample)
        assert gist(await ask(case, restarted=True)) == gist(case.production)
    assert twin.runs == len(SCRIPT)


@each_server
@pytest.mark.parametrize("killed_in", [0, 1, 3, 4])
async def test_a_turn_that_was_in_flight_at_a_crash_is_not_appended_twice(stage, protocol, killed_in):
    cases, twin = await stage.cases(protocol), Agent()
    ask = await stage.candidate(twin)
    for case in cases[:killed_in]:
        await ask(case)

    async def kill(request):
        if not request.path.endswith("/sessions"):
            asking.cancel()

    twin.hold = kill
    asking = asyncio.create_task(ask(cases[killed_in]))
    await asyncio.wait([asking])
    assert asking.cancelled()
    twin.hold = None
    rest = cases[killed_in:]
    assert [gist(await ask(case, restarted=True)) for case in rest] == productions(rest)
    assert_no_turn_is_repeated(twin)


@each_server
async def test_two_evaluators_with_the_same_turns_never_share_a_sending(stage, protocol):
    cases, twin = await stage.cases(protocol), Agent()
    ask = await stage.candidate(twin)
    for case in cases:
        answers = await asyncio.gather(ask(case, restarted=True), ask(case, restarted=True))
        assert list(map(gist, answers)) == [gist(case.production)] * 2
    assert_no_turn_is_repeated(twin)


@each_server
async def test_turns_missed_in_an_outage_arrive_in_order_whichever_is_retried_first(stage, protocol):
    cases, twin = await stage.cases(protocol), Agent()
    ask = await stage.candidate(twin)
    await ask(cases[0])
    twin.is_down = True
    assert [gist(await ask(case)) for case in cases[1:3]] == [SkipReason.CANDIDATE_THROTTLED] * 2
    twin.is_down = False
    later = [cases[index] for index in (3, 1, 4, 2)]
    assert [gist(await ask(case)) for case in later] == productions(later)
    assert twin.runs == len(SCRIPT)


@each_server
async def test_a_candidate_that_did_not_interrupt_is_sent_nothing_more(stage, protocol):
    cases, rash = await stage.cases(protocol), Agent(asks=False)
    ask = await stage.candidate(rash)
    results = [gist(await ask(case)) for case in cases]
    assert results[2] == (Outcome.ANSWERED, "Heard: one, two, refund")
    assert results[3:] == [SkipReason.CONVERSATION_DIVERGED] * 2
    assert rash.runs == 3
    assert cause_of(SkipReason.CONVERSATION_DIVERGED) is Cause.REQUEST_KIND


@pytest.mark.parametrize("protocol", ["langgraph", "adk"])
async def test_a_candidate_that_said_something_else_is_seeded_with_productions_history(stage, protocol):
    cases, other = await stage.cases(protocol, PLAIN), Agent(prefix="Got")
    ask = await stage.candidate(other)
    answers = [await ask(case) for case in cases]
    assert answers[-1].text == "Got: one, two, three"
    assert not isinstance(answers[-1], AnswerInContext)
    # LangGraph's second turn stays in the first thread, to show that the thread keeps its messages.
    assert (other.runs, len(other.threads)) == (3, 2 if protocol == "langgraph" else 3)
    if protocol == "langgraph":
        held = [message["content"] for message in [*other.threads.values()][-1].messages]
        assert held[:-1] == [turn.text for turn in cases[-1].task.turns]


@pytest.mark.parametrize("protocol", ["langgraph_updates", "a2a", "vercel"])
async def test_a_candidate_that_cannot_be_seeded_answers_in_its_own_history(stage, protocol):
    ask = await stage.candidate(Agent(prefix="Got"))
    answers = [await ask(case) for case in await stage.cases(protocol, PLAIN)]
    assert texts(answers[-1].task, "assistant") == ["Got: one", "Got: one, two"]


@pytest.mark.parametrize("protocol", ["langgraph", "ag_ui"])
@pytest.mark.parametrize("seen", [(1, 2), (0, 2)], ids=["began earlier", "a turn was dropped"])
async def test_an_exchange_that_shows_its_history_needs_no_earlier_sample(stage, protocol, seen):
    samples = await stage.samples(protocol, PLAIN)
    cases = [await stage.follow(samples[index]) for index in seen]
    ask = await stage.candidate(Agent())
    assert [gist(await ask(case)) for case in cases] == productions(cases)
    assert texts(cases[-1].task, "user") == PLAIN


@pytest.mark.parametrize(
    ("protocol", "first_seen"), [("a2a", 1), ("responses", 1), ("adk", 3), ("langgraph_updates", 3)]
)
async def test_a_conversation_that_began_before_shadow_is_a_free_skip(stage, protocol, first_seen):
    samples, twin = await stage.samples(protocol), Agent()
    ask = await stage.candidate(twin)
    reasons = {gist(await ask(await stage.follow(sample))) for sample in samples[first_seen:]}
    assert (reasons, twin.received) == ({SkipReason.CONVERSATION_BEGAN_EARLIER}, 0)
    assert cause_of(*reasons) is Cause.FREE


async def test_a_thread_whose_id_is_old_began_before_shadow(stage):
    client = stage.client("langgraph_updates")
    client.id = f"0190a000-0000-7{str(uuid.uuid4())[15:]}"
    stage.production.threads[client.id] = Thread(["long ago"])
    ask = await stage.candidate(Agent())
    assert (
        gist(await ask(await stage.follow(await client.say("one")))) is SkipReason.CONVERSATION_BEGAN_EARLIER
    )


async def test_a_context_that_the_client_chose_can_be_declared_new():
    async with Stage(conversations={"client_context_ids": True}) as stage:
        client = stage.client("a2a")
        client.last["any"], stage.production.threads[client.id] = "", Thread()
        twin, named = Agent(), []

        async def note(request):
            named.append((await request.json())["params"]["message"]["contextId"])

        twin.hold = note
        await (await stage.candidate(twin))(await stage.follow(await client.say("one")))
    assert named
    assert client.id not in named


@pytest.mark.parametrize("protocol", ["langgraph", "langgraph_updates", "a2a", "adk"])
async def test_a_restart_is_made_good_but_a_candidate_that_keeps_losing_state_loses(stage, protocol):
    cases, twin = await stage.cases(protocol, PLAIN), Agent()
    ask = await stage.candidate(twin)
    await ask(cases[0])
    twin.threads.clear()
    assert [gist(await ask(case)) for case in cases[1:]] == productions(cases[1:])

    twin.keeps_threads = False
    first, second = await stage.cases(protocol, ["one", "two"])
    await ask(first)
    skip = await ask(second)
    assert (skip.reason, cause_of(skip.reason)) == (SkipReason.CANDIDATE_CONVERSATION, Cause.CANDIDATE)
    assert "url" not in skip.message


async def test_catching_up_is_bounded(stage, monkeypatch):
    monkeypatch.setattr(copies, "MAX_CATCH_UP", 1)
    cases, twin = await stage.cases("a2a", PLAIN), Agent()
    ask = await stage.candidate(twin)
    assert (gist(await ask(cases[2])), twin.runs) == (SkipReason.HISTORY_NOT_KEPT, 0)
    assert gist(await ask(cases[1])) == gist(cases[1].production)


async def test_a_turn_that_production_refused_is_no_part_of_the_conversation(stage):
    first, second = await stage.samples("adk", ["one", "two"])
    refused = replace(second, id="refused", response=replace(second.response, status=409))
    ask = await stage.candidate(Agent())
    results = [gist(await ask(await stage.follow(sample))) for sample in (first, refused, second)]
    assert results[1:] == [SkipReason.CALLER_REJECTED, (Outcome.ANSWERED, "Heard: one, two")]


async def test_productions_id_is_replaced_in_headers_and_options_too(stage):
    client, twin, seen = stage.client("langgraph"), Agent(), []
    sample = await client.say("one")
    options = (
        f', "checkpoint": {{"checkpoint_id": "c"}}, "config": {{"configurable": {{"id": "{client.id}"}}}}}}'
    )
    request = replace(
        sample.request,
        headers=(*sample.request.headers, ("X-Thread", client.id)),
        body=sample.request.body[:-1] + options.encode(),
    )

    async def note(request):
        seen.append(f"{request.path} {request.headers} {await request.text()}")

    twin.hold = note
    await (await stage.candidate(twin))(await stage.follow(replace(sample, request=request)))
    assert seen[0].count(*twin.threads) == 3
    assert client.id not in seen[0]
    assert "checkpoint" not in seen[0]


def test_ids_that_servers_count_are_mapped_once():
    productions, candidates = (
        {"task": ("task-0001", "task-0002", "c1")},
        {"task": ("task-0002", "task-0003", "c2")},
    )
    ids = OwnIds(SALT, "next", "copy", [(productions, candidates)])
    body = {"taskId": ids.own("task-0001"), "toolCallId": "c1", "label": "c1", "text": "task-0001"}
    assert ids.in_json(body) == {
        "taskId": "task-0002",
        "toolCallId": "c2",
        "label": "c1",
        "text": "task-0001",
    }
