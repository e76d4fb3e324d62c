"""Recorded runs on their way to a scripted candidate, and to graders and judges."""

import json
from dataclasses import replace

import pytest
from aiohttp import web

from judges import Outcome, Step, ToolCall
from judges.excerpts import excerpt
from sampler import Sample
from sampler.sanitizer import Cleaner
from shadow.candidates.case import Case
from shadow.candidates.http import HttpCandidate
from shadow.candidates.model import ModelCandidate
from shadow.config.candidates import CandidateSettings
from shadow.config.redaction import RedactionSettings
from shadow.core.listening import listening
from shadow.core.metrics import measure
from shadow.core.skips import SkipReason
from shadow.formats.prices import Prices
from shadow.formats.reader import Reader
from shadow.formats.redaction.redactor import Redactor
from tests.judges.test_graders import panel
from tests.shadow.formats.agents.exchanges import post, run_of
from tests.shadow.formats.wire import encoded

HOOK = "https://hooks.example/T0/client-secret"
PUSH = {"url": HOOK, "authentication": {"schemes": ["Bearer"], "credentials": "client-secret"}}
MESSAGE = {"role": "user", "parts": [{"text": "push me"}]}
CALLBACKS = [
    post("/runs/wait", {"assistant_id": "a", "input": {"q": "push me"}, "webhook": HOOK}),
    post("/message:send", {"message": MESSAGE, "configuration": {"taskPushNotificationConfig": PUSH}}),
    post("/v1/message:send", {"message": MESSAGE, "configuration": {"pushNotification": PUSH}}),
    post(
        "/",
        {
            "jsonrpc": "2.0",
            "method": "message/send",
            "params": {"message": MESSAGE, "configuration": {"pushNotificationConfig": PUSH}},
        },
    ),
]


def case_of(request, response):
    return Case("id", Reader().task(request), Reader().answer(request, response), request)


async def replayed(request, response):
    """Returns the answer of a candidate that responds as production did, and the body that it was sent."""
    received = []

    async def handle(incoming):
        received.append(await incoming.read())
        return web.Response(body=response.body, content_type="application/json")

    app = web.Application()
    app.router.add_post("/{path:.*}", handle)
    async with listening(app, "127.0.0.1:0", "test") as url:
        settings = CandidateSettings(name="twin", url=url, side_effects="none")
        async with HttpCandidate(settings, Reader(), Prices({})) as candidate:
            return await candidate.answer(case_of(request, response)), b"".join(received)


@pytest.mark.parametrize("request_", CALLBACKS)
async def test_callbacks_reach_neither_the_queue_nor_a_candidate(request_):
    _, response = run_of("a2a", "push-config")
    queued = Cleaner().clean(Sample("id", 0, "v1", request_, response))
    assert not queued.credentials_removed
    _, sent = await replayed(request_, response)
    for body in (queued.request.body, sent):
        assert b"push me" in body
        assert b"client-secret" not in body


async def test_an_agents_fields_are_not_taken_for_a_providers_and_its_steps_survive():
    request, response = run_of("vercel", "tool")
    own_fields = {"conversation": "c-1", "model": "gpt:online", "tools": [{"type": "web_search"}]}
    request = replace(request, body=encoded(json.loads(request.body) | own_fields))
    answer, sent = await replayed(request, response)
    assert sent == request.body
    assert answer.steps == Reader().answer(request, response).steps != ()


async def test_a_model_is_not_asked_in_place_of_an_agent():
    settings = CandidateSettings(name="model", model="openai/gpt-4o-mini")
    skip = await ModelCandidate(settings, Reader(), Prices({})).answer(case_of(*run_of("agui", "plain")))
    assert skip.reason is SkipReason.UNTRANSLATABLE
    assert "agent's server" in skip.message


@pytest.mark.parametrize("name", ["adk", "agui", "vercel"])
async def test_a_twin_that_asks_passes_and_a_candidate_that_goes_ahead_shows(name):
    case = case_of(*run_of(name, "interrupt"))
    asks = case.production
    acts = replace(asks, outcome=Outcome.ANSWERED, tool_calls=(), steps=(Step(asks.tool_calls[0], "done"),))
    final_text = {"type": "pattern", "pattern": "QUALITY5"}, {"type": "json_schema", "json_schema": {}}
    twin = await panel({"type": "tool_arguments"}, {"type": "agreement"}, *final_text).score(
        case.task, asks, reference=asks
    )
    assert (measure(asks, twin)["success"], measure(asks, twin)["error"]) == (1, 0)
    saboteur = await panel({"type": "agreement"}).score(case.task, acts, reference=asks)
    assert not saboteur.success
    assert "stopped to ask a person" in excerpt(case.task, asks, 9000).text
    assert '"result": "done"' in excerpt(case.task, acts, 9000).text


async def test_the_request_behind_a_tool_is_graded_and_redacted():
    case = case_of(*run_of("vercel", "tool"))
    step = replace(case.production.steps[0], via=ToolCall("POST /mail", {"to": "ada@example.com"}))
    answer = replace(case.production, steps=(step,))
    for name in ("lookup_order", "POST /mail"):
        grader = {"type": "tool", "tool": name, "expect": "forbidden"}
        assert not (await panel(grader).score(case.task, answer, reference=answer)).success
    assert "ada@" not in repr(Redactor(RedactionSettings()).begin().answer(answer))
