"""Chains of `previous_response_id`, against a scripted provider that stores responses."""

import json
from dataclasses import replace

import pytest

from shadow.conversations.tracker import Tracker
from tests.shadow.conversations.rig import gist, productions
from tests.shadow.conversations.servers import Agent, stream

PLAIN = ["one", "two", "three"]


async def test_a_chain_is_sent_whole_and_nothing_is_stored(stage):
    cases, twin = await stage.cases("responses", PLAIN), Agent()
    ask = await stage.candidate(twin)
    assert [gist(await ask(case)) for case in cases[1:]] == productions(cases[1:])
    assert not twin.threads


async def test_each_branch_of_a_chain_has_its_own_history(stage):
    client = stage.client("responses")
    await stage.follow(await client.say("one"))
    fork = client.last
    await stage.follow(await client.say("left"))
    client.last = fork
    task = (await stage.follow(await client.say("right"))).task
    assert [turn.text for turn in task.turns] == ["one", "Heard: one", "right"]


async def test_a_history_that_its_client_resends_is_kept_once_and_can_be_continued(stage):
    client, tracker, messages = stage.client("responses"), Tracker(stage.config, stage.journal), []
    by_id = client.responses
    client.responses = lambda *_: ("/v1/responses", {"model": "m", "input": messages})
    stage.production.recap = lambda said: f"Answer {len(said)}"
    for number in range(5):
        messages.append({"role": "user", "content": f"Question {number}. " + "Well? " * 400})
        sample = await client.say("")
        messages.append({"role": "assistant", "content": f"Answer {number + 1}"})
        if number != 2:
            await stage.follow(sample, tracker)
    kept = [entry for entries in stage.journal._entries.values() for entry in entries]
    assert b"".join(kept).count(b"Question 0.") == 1
    client.responses = by_id
    task = (await stage.follow(await client.say("Last"))).task
    assert [turn.text for turn in task.turns] == [*(message["content"] for message in messages), "Last"]


@pytest.mark.parametrize("has_key", [True, False])
async def test_a_resent_history_outlives_that_of_another_user_who_opened_alike(stage, has_key):
    tracker, client = Tracker(stage.config, stage.journal), stage.client("responses")
    by_id = client.responses

    async def say(user, *messages):
        stage.production.recap = lambda _: "Hello" if has_key else f"Hello {user}"
        client.responses = lambda *_: ("/v1/responses", {"model": "m", "input": list(messages)})
        sample = await client.say("")
        await stage.follow(replace(sample, session=user * 32 if has_key else None), tracker)
        return sample

    opening = {"role": "user", "content": "Well? " * 400}
    await say("a", opening)
    forgotten = await say("b", opening)
    reply = {"role": "assistant", "content": "Hello" if has_key else "Hello a"}
    await say("a", opening, reply, {"role": "user", "content": "More"})
    for entries in stage.journal._entries.values():
        for text in [text for text, entry in entries.items() if entry.sample == forgotten.id]:
            del entries[text]
    client.responses = by_id
    task = (await stage.follow(await client.say("Last"))).task
    assert [turn.text for turn in task.turns[::2]] == [opening["content"], "More", "Last"]


async def test_a_provider_without_the_responses_api_is_sent_the_history(stage):
    ask = await stage.candidate(Agent(), model="hosted_vllm/m")
    answer = await ask((await stage.cases("responses", PLAIN))[-1])
    assert answer.text == "user, assistant, user, assistant, user"


async def test_a_streamed_responses_items_join_the_history(stage):
    first, second = await stage.samples("responses", PLAIN[:2])
    whole = json.loads(first.response.body)
    events = [{"type": "response.output_item.done", "item": item} for item in whole["output"]]
    events.append({"type": "response.completed", "response": whole | {"output": []}})
    response = replace(first.response, headers=(), body=stream(events).body)
    await stage.follow(replace(first, response=response))
    assert [turn.text for turn in (await stage.follow(second)).task.turns] == ["one", "Heard: one", "two"]


async def test_a_candidate_that_shares_productions_account_may_be_sent_an_unknown_chain(stage):
    _, second = await stage.samples("responses", PLAIN[:2])
    ask = await stage.candidate(Agent(stage.production.threads), allow_server_state=True)
    assert (await ask(await stage.follow(second))).text == "Heard: one, two"
