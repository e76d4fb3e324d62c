"""Google's and Amazon's own SDKs call a scripted server through the proxy, and their calls are replayed."""

import asyncio
import json
from contextlib import asynccontextmanager
from dataclasses import replace

import boto3
import pytest
from aiohttp import web
from botocore.validate import validate_parameters
from google import genai
from google.genai import types

from judges import Price, Task, Tool, ToolCall, Turn
from shadow.candidates.case import Case
from shadow.candidates.http import HttpCandidate
from shadow.candidates.replay_rules import json_body
from shadow.config.candidates import CandidateSettings
from shadow.core.listening import listening
from shadow.formats import writer
from shadow.formats.prices import Prices
from shadow.formats.reader import Reader
from tests.sampler.rig import post, proxied
from tests.shadow.formats.scripted_clouds import (
    BEDROCK,
    CALL,
    FRAMES,
    GEMINI,
    GEMINI_STREAM,
    cloud,
    frame,
    reply,
)
from tests.shadow.live.conftest import live  # noqa: F401
from tests.shadow.live.rig import RIGHT, WRONG

SECRET = "production-secret-0123456789"
SCHEMA = {"type": "object", "properties": {"order": {"type": "integer"}}, "required": ["order"]}
GEMINI_MODEL, BEDROCK_MODEL = "gemini-2.5-flash", "amazon.nova-pro-v1:0"
READER = Reader()
PRICES = dict.fromkeys([GEMINI_MODEL, BEDROCK_MODEL, "next", "b"], Price(input=1, output=2))


def ask_gemini(url, is_stream):
    """Returns the text, the calls and the total of tokens, as the SDK read them."""
    call = types.Part.from_function_call(name="track", args={"order": 6})
    call.thought_signature = b"signed"
    arguments = {
        "model": GEMINI_MODEL,
        "contents": [
            types.UserContent(["Where is it?", types.Part.from_bytes(data=b"png", mime_type="image/png")]),
            types.ModelContent([call]),
            types.UserContent([types.Part.from_function_response(name="track", response={"at": "depot"})]),
        ],
        "config": {
            "system_instruction": "Be brief.",
            "tools": [
                {"function_declarations": [{"name": "track", "description": "Finds.", "parameters": SCHEMA}]}
            ],
        },
    }
    with genai.Client(
        api_key=SECRET, vertexai=False, http_options={"base_url": url, "api_version": "v1"}
    ) as client:
        if is_stream:
            chunks = list(client.models.generate_content_stream(**arguments))
        else:
            chunks = [client.models.generate_content(**arguments)]
    calls = [(call.name, call.args) for chunk in chunks for call in chunk.function_calls or []]
    return "".join(chunk.text or "" for chunk in chunks), calls, chunks[-1].usage_metadata.total_token_count


def bedrock_client(url):
    keys = {"aws_access_key_id": "AKIDSCRIPTED", "aws_secret_access_key": "none", "aws_session_token": SECRET}
    return boto3.client("bedrock-runtime", region_name="us-east-1", endpoint_url=url, **keys)


def ask_bedrock(url, is_stream):
    image = {"image": {"format": "png", "source": {"bytes": b"png"}}}
    use = {"toolUse": {"toolUseId": "track-1", "name": "track", "input": {"order": 6}}}
    result = {"toolResult": {"toolUseId": "track-1", "content": [{"json": {"at": "depot"}}]}}
    spec = {"name": "track", "description": "Finds.", "inputSchema": {"json": SCHEMA}}
    cache = {"cachePoint": {"type": "default"}}
    arguments = {
        "modelId": BEDROCK_MODEL,
        "system": [{"text": "Be brief."}, cache],
        "messages": [
            {"role": "user", "content": [{"text": "Where is it?"}, image]},
            {"role": "assistant", "content": [use]},
            {"role": "user", "content": [result]},
        ],
        "toolConfig": {"tools": [{"toolSpec": spec}, cache]},
    }
    client = bedrock_client(url)
    if not is_stream:
        response = client.converse(**arguments)
        _, text, call = response["output"]["message"]["content"]
        return (
            text["text"],
            [(call["toolUse"]["name"], call["toolUse"]["input"])],
            response["usage"]["totalTokens"],
        )
    events = list(client.converse_stream(**arguments)["stream"])
    deltas = [event["contentBlockDelta"]["delta"] for event in events if "contentBlockDelta" in event]
    written = "".join(delta["toolUse"]["input"] for delta in deltas if "toolUse" in delta)
    calls = [(events[4]["contentBlockStart"]["start"]["toolUse"]["name"], json.loads(written))]
    return (
        "".join(delta.get("text", "") for delta in deltas),
        calls,
        events[-1]["metadata"]["usage"]["totalTokens"],
    )


@asynccontextmanager
async def serving(says=lambda path: RIGHT):
    received = []
    async with listening(cloud(says, received), "127.0.0.1:0", "test") as url:
        yield url, received


async def captured(ask, is_stream=False):
    """Returns what the SDK read, and the sample that a proxy with the default routes took."""
    async with serving() as (url, _), proxied(production={"url": url}) as front:
        seen = await asyncio.to_thread(ask, front.url, is_stream)
        [sample] = await front.samples()
    return seen, sample


async def replayed(sample, says=lambda path: RIGHT, **settings):
    task, production = READER.task(sample.request), READER.answer(sample.request, sample.response)
    async with serving(says) as (url, received):
        candidate = HttpCandidate(
            CandidateSettings(name="v2", url=url, retry_for=0.01, **settings), READER, Prices(PRICES)
        )
        async with candidate:
            return await candidate.answer(
                Case("1", task, production, sample.request, sample=sample)
            ), received


@pytest.mark.parametrize("is_stream", [False, True])
@pytest.mark.parametrize(("ask", "model"), [(ask_gemini, GEMINI_MODEL), (ask_bedrock, BEDROCK_MODEL)])
async def test_an_sdks_call_is_sampled_without_its_key_and_read_as_the_sdk_read_it(ask, model, is_stream):
    (text, calls, tokens), sample = await captured(ask, is_stream)

    assert SECRET not in repr(sample)
    assert "AKIDSCRIPTED" not in repr(sample)
    turns = (
        Turn("system", "Be brief."),
        Turn("user", "Where is it?\n[image]"),
        Turn("assistant", "", (ToolCall("track", {"order": 6}, "track-1"),)),
        Turn("tool", '{"at": "depot"}', tool_call_id="track-1"),
    )
    task = READER.task(sample.request)
    assert task == Task(turns, (Tool("track", "Finds.", SCHEMA),), model)
    answer = READER.answer(sample.request, sample.response)
    assert (answer.text, answer.outcome) == (text, "tool_call") == (RIGHT, "tool_call")
    assert [(call.name, call.arguments) for call in answer.tool_calls] == calls == [("track", CALL)]
    cached_apart = answer.cache_read_tokens if answer.input_excludes_cache else 0
    assert answer.input_tokens + cached_apart + answer.output_tokens == tokens
    assert (answer.cache_read_tokens, answer.output_tokens) == (60, 29)
    assert answer.first_output
    assert answer.estimated_reasoning_tokens


@pytest.mark.parametrize(
    ("ask", "model", "target", "credentials"),
    [
        (ask_gemini, "next", "/v1/models/next:streamGenerateContent?alt=sse", {"x-goog-api-key": "own"}),
        (ask_bedrock, "arn:a/b", "/model/arn%3Aa%2Fb/converse-stream", {"authorization": "Bearer own"}),
    ],
)
async def test_a_candidate_gets_its_own_model_and_key(ask, model, target, credentials, monkeypatch):
    monkeypatch.setenv("OWN_KEY", "own")
    _, sample = await captured(ask, is_stream=True)
    answer, [sent] = await replayed(sample, model=model, api_key_env="OWN_KEY")

    assert answer.text == RIGHT
    assert answer.cost == pytest.approx((100 + 2 * 29) / 1e6)
    assert (sent.target, sent.body) == (target, json_body(sample.request))
    sensitive = ("authorization", "x-goog-api-key", "x-amz-")
    assert {name: value for name, value in sent.headers.items() if name.startswith(sensitive)} == credentials


async def test_a_key_in_the_query_is_not_sampled():
    async with proxied() as front:
        await front.ask(post(target=f"{GEMINI_STREAM}&key={SECRET}"))
        [sample] = await front.samples()
    assert sample.request.target == GEMINI_STREAM


@pytest.mark.parametrize(
    ("said", "reason"),
    [
        ("API key not valid. Please pass a valid API key.", "candidate_setup"),
        ("The provided model identifier is invalid.", "candidate_setup"),
        ("Function call is missing a thought_signature in functionCall parts.", "server_state"),
        ("Invalid `signature` in `thinking` block", "server_state"),
        (frame("throttlingException", {"message": "Slow down."}, "exception"), "candidate_throttled"),
    ],
)
async def test_a_twin_is_not_blamed_for_its_key_its_quota_or_productions_signature(said, reason):
    def reject(path):
        if isinstance(said, bytes):
            return web.Response(body=said, headers=FRAMES)
        return web.json_response({"message": said}, status=400)

    _, sample = await captured(ask_bedrock, is_stream=True)
    skip, _ = await replayed(sample, reject)
    assert skip.reason == reason


async def test_a_twin_is_promoted_and_one_that_breaks_only_in_a_stream_is_not(live):  # noqa: F811
    originals = [
        (await captured(ask, is_stream))[1]
        for ask in (ask_gemini, ask_bedrock)
        for is_stream in (False, True)
    ]
    samples = []
    for number in range(120):
        original = originals[number % len(originals)]
        body = original.request.body.replace(b"Where is it?", b"Order %d?" % number)
        body = body.replace(b"depot", b"depot %d" % number)
        samples.append(
            replace(
                original,
                id=f"{number:032x}",
                request=replace(original.request, body=body),
                response=replace(
                    original.response, body=reply(original.request.target, RIGHT, calls_tool=False)[1]
                ),
            )
        )

    def in_words(streamed_text):
        def says(path):
            content_type, body = reply(path, streamed_text if "stream" in path else RIGHT, calls_tool=False)
            return web.Response(body=body, content_type=content_type)

        return says

    async with serving(in_words(RIGHT)) as (twin, _), serving(in_words(WRONG)) as (bad, _):
        await live.start(
            {},
            prices=PRICES,
            gate={"margins": {"error": 0.1, "success": 0.1, "cost": 5}},
            candidates=[{"name": "twin", "url": twin}, {"name": "saboteur", "url": bad}],
        )
        await live.send([replace(sample, production_version="v1") for sample in samples])
        assert await live.outcomes() == {"twin": "promote", "saboteur": "block"}


def test_a_written_request_is_valid_to_each_sdk_and_reads_back_as_its_task():
    calls = (ToolCall("track", {"order": 1}, "track-1"), ToolCall("track", {"order": 2}, "track-2"))
    turns = (
        Turn("system", "Be brief."),
        Turn("user", "Where are they?"),
        Turn("assistant", "Looking.", calls),
        Turn("tool", '{"at": "depot"}', tool_call_id="track-1"),
        Turn("tool", '{"at": "sea"}', tool_call_id="track-2"),
    )
    task = Task(turns, (Tool("track", "", SCHEMA),), "other")
    gemini, bedrock = (writer.request(task, route, {}, ()) for route in (GEMINI, BEDROCK))

    assert READER.task(gemini) == READER.task(bedrock) == task
    body = json_body(gemini)
    assert body.keys() == {"systemInstruction", "contents", "tools"}
    types.Tool.model_validate(body["tools"][0])
    contents = [types.Content.model_validate_json(json.dumps(content)) for content in body["contents"]]
    assert [(content.role, len(content.parts)) for content in contents] == [
        ("user", 1),
        ("model", 3),
        ("user", 2),
    ]
    assert contents[1].parts[1].thought_signature == b"skip_thought_signature_validator"
    shape = bedrock_client("http://127.0.0.1").meta.service_model.operation_model("Converse").input_shape
    validate_parameters(json_body(bedrock) | {"modelId": "other"}, shape)
    assert [message["role"] for message in json_body(bedrock)["messages"]] == ["user", "assistant", "user"]


@pytest.mark.parametrize(("key", "is_accepted"), [("own", True), ("wrong", False)])
async def test_the_check_tries_a_key_in_googles_own_header(key, is_accepted, monkeypatch):
    async def list_models(request):
        is_known = request.headers.get("x-goog-api-key") == "own" and "authorization" not in request.headers
        return web.json_response({}, status=200 if is_known else 401)

    monkeypatch.setenv("OWN_KEY", key)
    app = web.Application()
    app.router.add_get("/v1/models", list_models)
    async with listening(app, "127.0.0.1:0", "test") as url:
        settings = CandidateSettings(name="v2", url=url, api_key_env="OWN_KEY")
        async with HttpCandidate(settings, READER, Prices(PRICES)) as candidate:
            assert (await candidate.check() is None) == is_accepted
