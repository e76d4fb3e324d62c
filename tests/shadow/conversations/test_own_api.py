"""Session keys in places that a team names for its own API."""

from dataclasses import replace

import pytest

from shadow.core.skips import SkipReason
from tests.shadow.conversations.rig import Stage, gist, productions
from tests.shadow.conversations.servers import Agent

FORMATS = [{"route": "/own*", "task": "question", "answer": "answer"}]
SCRIPT = ["one", "two", "three"]
FROM_RESPONSE = {"session_path": "chat", "session_response_path": "chat"}


@pytest.mark.parametrize(
    ("protocol", "sampling", "route"),
    [
        ("key_in_url", {"session_url": "/own/{session}"}, "/own/*"),
        ("key_from_response", FROM_RESPONSE, "/own"),
    ],
)
async def test_a_twin_on_productions_database_has_a_key_of_its_own(protocol, sampling, route):
    async with Stage(formats=FORMATS, sampling=sampling) as stage:
        cases = await stage.cases(protocol, SCRIPT)
        ask = await stage.candidate(Agent(stage.production.threads))
        assert [gist(await ask(case)) for case in cases] == productions(cases)
    assert [thread.said for thread in stage.production.threads.values()] == [SCRIPT, SCRIPT]
    assert [turn.text for turn in cases[-1].task.turns if turn.role == "user"] == SCRIPT
    assert {case.slices["route"] for case in cases} == {route}


async def test_a_key_that_production_issued_before_shadow_began_is_never_sent():
    async with Stage(formats=FORMATS, sampling=FROM_RESPONSE) as stage:
        _, second = await stage.samples("key_from_response", SCRIPT[:2])
        ask = await stage.candidate(Agent())
        assert gist(await ask(await stage.follow(second))) is SkipReason.CONVERSATION_BEGAN_EARLIER


@pytest.mark.parametrize(("settings", "is_kept"), [({}, True), ({"own_keys": True}, False)])
async def test_a_key_in_a_header_may_be_a_users_and_is_replaced_only_on_request(settings, is_kept):
    seen, twin = [], Agent()

    async def note(request):
        seen.append(request.headers["X-User"])

    twin.hold = note
    async with Stage(formats=FORMATS, sampling={"session_header": "X-User"}, conversations=settings) as stage:
        (sample,) = await stage.samples("key_in_url", ["one"])
        request = replace(sample.request, headers=(*sample.request.headers, ("X-User", "7")))
        await (await stage.candidate(twin))(await stage.follow(replace(sample, request=request)))
    assert (seen[0] == "7") is is_kept
