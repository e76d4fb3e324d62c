"""LiteLLM's real logs of calls to a scripted provider, read back as the calls that were made."""

import json
from dataclasses import replace

import pytest
from aiohttp import web

from judges import load_litellm
from shadow.core.listening import listening
from shadow.core.skips import Skip
from shadow.formats.reader import Reader
from shadow.sources.litellm_logs import read_litellm_log
from tests.sampler.rig import until
from tests.shadow.ingest.rig import listener, post
from tests.shadow.live.rig import RIGHT, completion

QUESTION = [{"role": "user", "content": "Order 1?"}]
USAGE = {"input_tokens": 20, "output_tokens": 4}
MESSAGE = {
    "id": "msg_1",
    "type": "message",
    "role": "assistant",
    "model": "m",
    "content": [
        {"type": "text", "text": RIGHT},
        {"type": "tool_use", "id": "call_1", "name": "track", "input": {"order": 1}},
    ],
    "stop_reason": "tool_use",
    "usage": USAGE | {"cache_read_input_tokens": 7},
}
SAID = {"type": "output_text", "text": RIGHT, "annotations": []}
RESPONSE = {
    "id": "resp_1",
    "object": "response",
    "created_at": 1,
    "status": "completed",
    "model": "m",
    "output": [
        {"type": "message", "id": "m1", "role": "assistant", "status": "completed", "content": [SAID]}
    ],
    "usage": USAGE | {"total_tokens": 24},
}
TOOLS = [{"name": "track", "input_schema": {"type": "object"}}]
CALLS = {
    "acompletion": (completion(), {"model": "openai/m", "messages": QUESTION, "temperature": 0.2}),
    "aresponses": (RESPONSE, {"model": "openai/m", "input": QUESTION, "instructions": "Be brief."}),
    "anthropic_messages": (
        MESSAGE,
        {
            "model": "anthropic/m",
            "messages": QUESTION,
            "system": "Be brief.",
            "max_tokens": 9,
            "tools": TOOLS,
        },
    ),
}
LOG = {"call_type": "acompletion", "model": "m", "messages": QUESTION, "response": completion()}


@pytest.mark.filterwarnings("ignore:.*ReadOnly")
@pytest.mark.parametrize("function", CALLS)
async def test_a_log_is_read_as_the_call_that_the_provider_saw(function):
    litellm = load_litellm()
    reply, arguments = CALLS[function]
    requests, logs = [], []

    async def provide(request):
        requests.append(await request.json())
        return web.json_response(reply)

    async def keep(details, *_):
        logs.append(json.loads(json.dumps(details["standard_logging_object"], default=str)))

    app = web.Application()
    app.router.add_post("/{path:.*}", provide)
    async with listening(app, "127.0.0.1:0", "test") as url:
        await getattr(litellm, function)(**arguments, api_base=url, api_key="none", success_callback=[keep])
        await until(lambda: logs)
    sample = read_litellm_log(logs[0])
    requests[0].pop("stream", None)
    assert json.loads(sample.request.body) == requests[0]
    assert sample.session is None
    logged = Reader().answer(sample.request, sample.response)
    as_sent = Reader().answer(sample.request, replace(sample.response, body=json.dumps(reply).encode()))
    # LiteLLM gives some responses an id of its own.
    assert logged == replace(as_sent, response_id=logged.response_id)


@pytest.mark.filterwarnings("ignore:.*ReadOnly")
async def test_a_logged_chain_is_one_session_and_is_counted_if_its_ids_never_match(tmp_path):
    litellm, logs, last = load_litellm(), [], None

    async def provide(_):
        return web.json_response(RESPONSE | {"id": f"resp_{len(logs)}"})

    async def keep(details, *_):
        logs.append(json.loads(json.dumps(details["standard_logging_object"], default=str)))

    app = web.Application()
    app.router.add_post("/{path:.*}", provide)
    async with listening(app, "127.0.0.1:0", "test") as url:
        call = {"model": "openai/m", "input": QUESTION, "api_base": url, "api_key": "none"}
        for turn in range(3):
            last = (await litellm.aresponses(**call, previous_response_id=last, success_callback=[keep])).id
            await until(lambda turn=turn: len(logs) > turn)
    async with listener(tmp_path / "plain") as (url, sent):
        await post(f"{url}/litellm", logs)
    assert [sample.session for sample in sent.samples] == [sent.samples[0].session] * 3
    assert sent.samples[0].session

    for log in logs:
        log["response"]["id"] += "encrypted"
    async with listener(tmp_path / "encrypted") as (url, sent):
        await post(f"{url}/litellm", logs)
    assert sent.ledger == {"seen": 3, "queued": 1, "conversation_lost": 2}


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"cache_hit": True}, "cache_hit"),
        ({"call_type": "aembedding"}, "other_call"),
        ({"messages": [{"role": "user", "content": "redacted-by-litellm"}]}, "no_content"),
        ({"messages": [{"role": "user", "content": "[base64_data truncated: 2KB]"}]}, "unreadable_request"),
        ({"response": None}, "no_content"),
    ],
)
def test_a_log_that_cannot_be_replayed_is_skipped(fields, reason):
    with pytest.raises(Skip) as raised:
        read_litellm_log(LOG | fields)
    assert raised.value.reason == reason


def test_a_failure_keeps_its_status_and_a_chosen_trace_is_a_session():
    failure = {"status": "failure", "error_information": {"error_code": "429"}, "trace_id": "chat-7"}
    sample = read_litellm_log(LOG | failure)
    assert sample.response.status == 429
    assert sample.session
