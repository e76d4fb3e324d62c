import asyncio
import gzip
import json
import socket
import threading
import time
from contextlib import AsyncExitStack

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from pydantic import ValidationError

from sampler.messages import Ending, Request, Response, Sample
from shadow.evaluator.replay import CHOSEN_SKIPS, Candidate, Skipped
from shadow.evaluator.settings import CandidateSettings
from tests.sampler.rig import server, stream_then_close

PLAIN = b'{ "model": "old",  "messages": [] }'


def sample(body=PLAIN, target="/v1/chat/completions", headers=(), production=200):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    return Sample(
        "s-1", 0.0, "v1", Request("POST", target, headers, body), Response(production, (), b"", 1.0)
    )


@pytest.fixture
async def start():
    """Starts a server that gives these replies in turn, the last for good. Returns a candidate and a log."""
    async with AsyncExitStack() as stack:

        async def start(*replies, port=0, **settings):
            seen, script = [], list(replies or [200])

            async def handle(request):
                seen.append((request, await request.read()))
                reply = script.pop(0) if len(script) > 1 else script[0]
                return web.Response(status=reply) if isinstance(reply, int) else await reply(request)

            running = await stack.enter_async_context(RawTestServer(handle, port=port))
            url = f"http://localhost:{running.port}"
            candidate = Candidate(CandidateSettings(name="v2", url=url, **settings))
            return await stack.enter_async_context(candidate), seen

        yield start


@pytest.fixture
def closed_port():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        return reserved.getsockname()[1]


async def skip_of(replay):
    with pytest.raises(Skipped) as skipped:
        await replay
    return skipped.value


async def test_candidate_gets_the_same_bytes_with_its_own_credentials(start, monkeypatch):
    monkeypatch.setenv("V2_KEY", "own\n")
    candidate, seen = await start(
        api_key_env="V2_KEY", headers={"X-Team": "new"}, headers_env={"X-K": "V2_KEY"}
    )
    captured = (("Host", "prod"), ("Cookie", "a=1"), ("x-team", "old"), ("Idempotency-Key", "1"), ("A", "b"))
    await candidate.replay(sample(target="/a/../b%7E?q=%2F", headers=captured), (("baggage", "k=v"),))
    await candidate.replay(sample(target="/v1/messages"))
    (request, body), (anthropic, _) = seen
    assert (request.raw_path, body) == ("/a/../b%7E?q=%2F", PLAIN)
    assert {name.lower(): value for name, value in request.headers.items()} == {
        "host": candidate.settings.url.removeprefix("http://"),
        "content-length": str(len(PLAIN)),
        "authorization": "Bearer own",
        "a": "b",
        "x-team": "new",
        "x-k": "own",
        "x-shadow": "1",
        "x-shadow-id": "s-1",
        "baggage": "k=v",
        "connection": "close",
    }
    assert (anthropic.headers["x-api-key"], anthropic.headers.get("authorization")) == ("own", None)


async def test_model_and_path_are_overridden_even_in_a_compressed_body(start):
    candidate, seen = await start(model="new", path="/v2/chat")
    await candidate.replay(sample(gzip.compress(PLAIN), "/v1/chat?x=1", (("Content-Encoding", "gzip"),)))
    [(request, body)] = seen
    assert (request.raw_path, json.loads(body)) == ("/v2/chat?x=1", {"model": "new", "messages": []})


async def test_callbacks_are_stripped_but_content_and_schemas_are_not(start):
    candidate, seen = await start(strip_fields=["reply_to"])
    schema = {"properties": {"webhook": {}}}
    kept = {"tools": [{"parameters": schema}], "text": {"schema": schema}, "messages": [{"callback": 1}]}
    options = {"configuration": {"pushNotificationConfig": {"url": "u"}, "blocking": True}}
    body = {**kept, "webhook": "u", "replyTo": "u", "params": options}
    await candidate.replay(sample(body, "/run?callback_url=u&a=1", (("X-Webhook-Url", "u"),)))
    await candidate.replay(sample([{"webhook": "u", "id": 1}]))
    form = (("Content-Type", "application/x-www-form-urlencoded"),)
    await candidate.replay(sample(b"q=a+b&webhook=u", headers=form))
    (request, sent), (_, batch), (_, fields) = seen
    assert json.loads(sent) == {**kept, "params": {"configuration": {"blocking": True}}}
    assert (request.raw_path, request.headers.get("X-Webhook-Url")) == ("/run?a=1", None)
    assert (json.loads(batch), fields) == ([{"id": 1}], b"q=a+b")


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ({"conversation": "conv_1"}, "server_state"),
        ({"conversation": {"id": "conv_1"}}, "server_state"),
        ({"previous_response_id": "resp_1"}, "server_state"),
        ({"background": True}, "server_state"),
        ({"input": [{"type": "item_reference", "id": "m"}]}, "server_state"),
        ({"messages": [{"content": [{"type": "file", "file": {"file_id": "f"}}]}]}, "server_state"),
        ({"tools": [{"type": "function"}, {"type": "mcp"}]}, "hosted_tools"),
        ({"tools": [{"type": "web_search_20250305"}]}, "hosted_tools"),
        ({"mcp_servers": [{"name": "crm"}]}, "hosted_tools"),
    ],
)
async def test_what_could_touch_production_is_sent_only_after_its_own_opt_in(start, body, reason):
    other = ({"server_state", "hosted_tools"} - {reason}).pop()
    candidate, seen = await start(**{f"allow_{other}": True})
    assert (await skip_of(candidate.replay(sample(body)))).reason == reason
    assert reason in CHOSEN_SKIPS
    assert not seen
    allowed, _ = await start(**{f"allow_{reason}": True})
    assert (await allowed.replay(sample(body))).status == 200


async def test_look_alikes_of_state_and_hosted_tools_are_replayed(start):
    candidate, _ = await start()
    tools = [{"name": "f"}, {"type": "bash_20250124"}]
    body = {
        "conversation": [{"role": "user"}],
        "previous_response_id": None,
        "background": "A shop.",
        "tools": tools,
    }
    assert (await candidate.replay(sample(body))).status == 200


@pytest.mark.parametrize(
    "unsafe",
    [
        sample(b'{"webhook": "u", "x": ' + b"[" * 10_000 + b"]" * 10_000 + b"}"),
        sample('{"webhook": "u"}'.encode("utf-16")),
        sample(headers=(("Content-Encoding", "gzip"),)),
        sample(headers=(("A", "b\r\nC: d"),)),
        sample(target="not-a-path"),
    ],
)
async def test_a_request_that_cannot_be_checked_or_sent_is_skipped(start, unsafe):
    candidate, seen = await start()
    assert (await skip_of(candidate.replay(unsafe))).reason == "unreadable_request"
    assert not seen


async def test_a_caller_whom_production_turned_away_does_not_get_our_credentials(start):
    candidate, seen = await start()
    assert (await skip_of(candidate.replay(sample(production=401)))).reason == "caller_rejected"
    assert not seen


async def test_cookies_are_not_kept_and_redirects_not_followed(start):
    async def redirect(_):
        return web.Response(status=302, headers={"Location": "/other", "Set-Cookie": "user=1"})

    candidate, seen = await start(redirect)
    assert [(await candidate.replay(sample())).status for _ in range(2)] == [302, 302]
    assert [request.headers.get("Cookie") for request, _ in seen] == [None, None]


async def hang(_):
    await asyncio.Event().wait()


async def reset(request):
    request.transport.abort()
    return web.Response()


async def cut(request):
    stream = web.StreamResponse()
    await stream.prepare(request)
    await stream.write(b"half")
    request.transport.close()
    return stream


async def endless(request):
    stream = web.StreamResponse()
    await stream.prepare(request)
    while True:
        await stream.write(bytes(4096))
        await asyncio.sleep(0)


@pytest.mark.parametrize(
    ("reply", "ending"),
    [
        (500, Ending.COMPLETE),
        (hang, Ending.TIMEOUT),
        (reset, Ending.CUT),
        (cut, Ending.CUT),
        (endless, Ending.CUT),
    ],
)
async def test_a_failing_candidate_is_a_result_and_is_called_once(start, reply, ending):
    candidate, seen = await start(reply, timeout=1 if reply is hang else 60, max_response_size="64KiB")
    response = await candidate.replay(sample())
    assert (response.ending, len(seen)) == (ending, 1)
    assert len(response.body) <= 2**16


async def test_rejections_are_the_set_ups_fault_before_any_success_and_when_they_persist(start):
    candidate, _ = await start(401, 200, 404)
    assert "api_key_env" in (await skip_of(candidate.replay(sample()))).message
    assert [(await candidate.replay(sample())).status for _ in range(5)] == [200, 404, 404, 404, 404]
    assert (await skip_of(candidate.replay(sample()))).reason == "candidate_setup"


@pytest.mark.parametrize("status", [404, 429])
async def test_a_status_that_production_gave_too_is_a_result(start, status):
    candidate, seen = await start(status)
    assert (await candidate.replay(sample(production=status))).status == status
    assert len(seen) == 1


async def test_throttling_is_retried_under_one_id_for_a_bounded_time(start):
    async def come_back_tomorrow(_):
        return web.Response(status=429, headers={"Retry-After": "86400"})

    candidate, seen = await start(429, 429, 200, come_back_tomorrow)
    assert (await candidate.replay(sample())).status == 200
    assert (await skip_of(candidate.replay(sample()))).reason == "candidate_throttled"
    assert [request.headers["X-Shadow-Id"] for request, _ in seen] == ["s-1"] * 4


async def test_a_candidate_that_is_starting_is_waited_for(start, closed_port):
    async with Candidate(CandidateSettings(name="v2", url=f"http://127.0.0.1:{closed_port}")) as candidate:
        replay = asyncio.create_task(candidate.replay(sample()))
        await asyncio.sleep(0.1)
        await start(port=closed_port)
        assert (await replay).status == 200


async def test_a_candidate_that_never_starts_is_skipped(closed_port):
    settings = CandidateSettings(name="v2", url=f"http://127.0.0.1:{closed_port}", retry_for="200ms")
    async with Candidate(settings) as candidate:
        assert (await skip_of(candidate.replay(sample()))).reason == "candidate_unreachable"
        assert "nothing answers" in await candidate.check()


async def test_waiting_on_our_rate_limit_is_not_the_candidates_latency(start):
    candidate, _ = await start(max_per_minute=120)
    clock = asyncio.get_running_loop().time
    began = clock()
    responses = await asyncio.gather(*(candidate.replay(sample()) for _ in range(3)))
    assert clock() - began >= 0.99
    assert max(response.latency for response in responses) < (clock() - began) * 0.9


async def test_replays_do_not_queue_for_connections(start):
    everyone = asyncio.Barrier(120)

    async def together(_):
        await everyone.wait()
        return web.Response()

    candidate, _ = await start(together, timeout=30)
    responses = await asyncio.gather(*(candidate.replay(sample()) for _ in range(everyone.parties)))
    assert {response.status for response in responses} == {200}


async def test_a_suites_own_request_gets_the_overrides_but_no_skips(start):
    candidate, seen = await start(model="new")
    await candidate.send(sample({"conversation": "c"}).request)
    assert json.loads(seen[0][1]) == {"conversation": "c", "model": "new"}


async def test_check_names_the_problem_without_running_the_agent(start, monkeypatch):
    monkeypatch.delenv("V2_KEY", raising=False)
    candidate, seen = await start(401, 404, api_key_env="V2_KEY")
    assert "V2_KEY is not set" in await candidate.check()
    monkeypatch.setenv("V2_KEY", "key")
    assert "HTTP 401" in await candidate.check()
    assert await candidate.check() is None
    assert {request.method for request, _ in seen} == {"GET"}


async def test_a_candidate_is_not_charged_with_a_stall_of_the_evaluator(services):
    asked = threading.Event()

    async def answer(request):
        asked.set()
        return web.Response()

    app = web.Application()
    app.router.add_post("/v1/chat/completions", answer)
    async with Candidate(CandidateSettings(name="v2", url=services.serve(app))) as candidate:
        began, replay = time.monotonic(), asyncio.create_task(candidate.replay(sample()))
        await asyncio.sleep(0)
        assert asked.wait(30), "the request waited for this loop"
        time.sleep(1)
        stall = time.monotonic() - began
        assert (await replay).latency < stall


def test_version_defaults_to_the_name():
    assert CandidateSettings(name="v2", url="http://127.0.0.1:1").version == "v2"
    assert CandidateSettings(name="v2", url="http://127.0.0.1:1", version=417).version == "417"


@pytest.mark.parametrize(
    "wrong",
    [
        {"name": "a/b"},
        {"url": "http://me:pw@127.0.0.1"},
        {"api_key_env": "sk-123"},
        {"headers": {"A": "b\nc"}},
    ],
)
def test_unusable_settings_are_refused_on_load(wrong):
    with pytest.raises(ValidationError, match=next(iter(wrong))):
        CandidateSettings(**{"name": "v2", "url": "http://127.0.0.1:1"} | wrong)


async def test_a_candidate_that_closes_after_each_stream_is_not_blamed():
    async with (
        server(stream_then_close) as url,
        Candidate(CandidateSettings(name="v2", url=url)) as candidate,
    ):
        assert [(await candidate.replay(sample())).ending for _ in range(5)] == [Ending.COMPLETE] * 5
