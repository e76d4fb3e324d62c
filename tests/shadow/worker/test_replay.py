import asyncio
import gzip
import itertools
import json
import random
import socket
import statistics
import threading
import time
from contextlib import AsyncExitStack

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from pydantic import ValidationError

from judges.transcript import Answer, Task
from sampler.messages import Request, Response, Sample
from shadow.candidates.case import Case
from shadow.candidates.http import HttpCandidate
from shadow.config.candidates import CandidateSettings
from shadow.config.formats import FormatSettings
from shadow.core.skips import CHOSEN_SKIPS, Skip
from shadow.formats.prices import Prices
from shadow.formats.reader import Reader
from tests.sampler.rig import STREAM, chunked, read_message, server

PLAIN = b'{ "model": "old",  "messages": [] }'
COMPLETION = {"choices": [{"message": {"content": "Hello."}, "finish_reason": "stop"}]}
READER = Reader(
    [FormatSettings(route=route, builtin="openai_chat") for route in ("/a/*", "/run", "/v1/chat")]
)


def sample(body=PLAIN, target="/v1/chat/completions", headers=(), production=200, latency=0.01, **more):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    captured = Sample(
        "s-1", 0.0, "v1", Request("POST", target, headers, body), Response(production, (), b"", 1.0), **more
    )
    return Case("s-1", Task(()), Answer(latency=latency), captured.request, sample=captured)


def candidate_at(url, **settings):
    return HttpCandidate(CandidateSettings(name="v2", url=url, **settings), READER, Prices({}))


def respond(status=200, error=None):
    return web.json_response({"error": error} if error else COMPLETION, status=status)


def failing(status, error):
    async def reply(request):
        return respond(status, error)

    return reply


async def status_of(answering):
    """The HTTP status behind an answer, or the reason of a skip."""
    answer = await answering
    if isinstance(answer, Skip):
        return answer.reason
    return int(answer.error[5:8]) if answer.error else 200


@pytest.fixture
async def start():
    """Starts a server that gives these replies in turn, the last for good. Returns a candidate and a log."""
    async with AsyncExitStack() as stack:

        async def start(*replies, port=0, **settings):
            seen, script = [], list(replies or [200])

            async def handle(request):
                seen.append((request, await request.read()))
                reply = script.pop(0) if len(script) > 1 else script[0]
                return respond(reply) if isinstance(reply, int) else await reply(request)

            running = await stack.enter_async_context(RawTestServer(handle, port=port))
            url = f"http://localhost:{running.port}"
            return await stack.enter_async_context(candidate_at(url, **settings)), seen

        yield start


@pytest.fixture
def closed_port():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        return reserved.getsockname()[1]


async def skip_of(replay):
    skip = await replay
    assert isinstance(skip, Skip)
    return skip


async def test_candidate_gets_the_same_bytes_with_its_own_credentials(start, monkeypatch):
    monkeypatch.setenv("V2_KEY", "own\n")
    candidate, seen = await start(
        api_key_env="V2_KEY", headers={"X-Team": "new"}, headers_env={"X-K": "V2_KEY"}
    )
    captured = (("Host", "prod"), ("Cookie", "a=1"), ("x-team", "old"), ("Idempotency-Key", "1"), ("A", "b"))
    await candidate.answer(sample(target="/a/../b%7E?q=%2F", headers=captured))
    await candidate.answer(sample(target="/v1/messages"))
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
        "traceparent": request.headers["traceparent"],
        "x-shadow-id": "s-1",
        "connection": "close",
    }
    assert (anthropic.headers["x-api-key"], anthropic.headers.get("authorization")) == ("own", None)


async def test_model_and_path_are_overridden_even_in_a_compressed_body(start):
    candidate, seen = await start(model="new", path="/v2/chat")
    await candidate.answer(sample(gzip.compress(PLAIN), "/v1/chat?x=1", (("Content-Encoding", "gzip"),)))
    [(request, body)] = seen
    assert (request.raw_path, json.loads(body)) == ("/v2/chat?x=1", {"model": "new", "messages": []})


async def test_callbacks_are_stripped_but_content_and_schemas_are_not(start):
    candidate, seen = await start(strip_fields=["reply_to"])
    schema = {"properties": {"webhook": {}}}
    kept = {"tools": [{"parameters": schema}], "text": {"schema": schema}, "messages": [{"callback": 1}]}
    options = {"configuration": {"pushNotificationConfig": {"url": "u"}, "blocking": True}}
    body = {**kept, "webhook": "u", "replyTo": "u", "params": options}
    await candidate.answer(sample(body, "/run?callback_url=u&a=1", (("X-Webhook-Url", "u"),)))
    await candidate.answer(sample([{"webhook": "u", "id": 1}]))
    form = (("Content-Type", "application/x-www-form-urlencoded"),)
    await candidate.answer(sample(b"q=a+b&webhook=u", headers=form))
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
        ({"input": [{"type": "function_call_output", "output": [{"file_id": "f"}]}]}, "server_state"),
        ({"input": [{"type": "computer_call_output", "output": {"file_id": "f"}}]}, "server_state"),
        ({"messages": [{"content": [{"content": [{"source": {"file_id": "f"}}]}]}]}, "server_state"),
        ({"input": [{"type": "compaction", "encrypted_content": "gAAAA"}]}, "server_state"),
        ({"input": [{"id": "msg_1"}]}, "server_state"),
        ({"thread": {"type": "continue", "previous_message_id": "msg_1"}}, "server_state"),
        ({"input": [{"type": "additional_tools", "tools": [{"type": "mcp"}]}]}, "hosted_tools"),
        ({"input": [{"type": "tool_search_output", "tools": [{"type": "web_search"}]}]}, "hosted_tools"),
        ({"tools": [{"type": "namespace", "tools": [{"type": "code_interpreter"}]}]}, "hosted_tools"),
        ({"model": "groq/compound-mini"}, "hosted_tools"),
        ({"tools": [{"type": "browser_search"}]}, "hosted_tools"),
        ({"tools": [{"type": "function"}, {"type": "mcp"}]}, "hosted_tools"),
        ({"tools": [{"type": "web_search_20250305"}]}, "hosted_tools"),
        ({"mcp_servers": [{"name": "crm"}]}, "hosted_tools"),
    ],
)
async def test_what_could_touch_production_is_sent_only_after_its_own_opt_in(start, body, reason):
    other = ({"server_state", "hosted_tools"} - {reason}).pop()
    candidate, seen = await start(**{f"allow_{other}": True})
    assert (await skip_of(candidate.answer(sample(body)))).reason == reason
    assert reason in CHOSEN_SKIPS
    assert not seen
    allowed, _ = await start(**{f"allow_{reason}": True})
    assert await status_of(allowed.answer(sample(body))) == 200


async def test_look_alikes_of_state_and_hosted_tools_are_replayed(start):
    candidate, _ = await start()
    tools = [{"name": "f"}, {"type": "bash_20250124"}]
    body = {
        "conversation": [{"role": "user"}],
        "previous_response_id": None,
        "background": "A shop.",
        "tools": tools,
    }
    assert await status_of(candidate.answer(sample(body))) == 200


@pytest.mark.parametrize(
    "unsafe",
    [
        sample(b'{"webhook": "u", "x": ' + b"[" * 10_000 + b"]" * 10_000 + b"}"),
        sample('{"webhook": "u"}'.encode("utf-16")),
        sample(headers=(("Content-Encoding", "gzip"),)),
        sample(headers=(("A", "b\r\nC: d"),)),
        sample(target="not-a-path/chat/completions"),
    ],
)
async def test_a_request_that_cannot_be_checked_or_sent_is_skipped(start, unsafe):
    candidate, seen = await start()
    assert (await skip_of(candidate.answer(unsafe))).reason == "unreadable_request"
    assert not seen


async def test_a_caller_whom_production_turned_away_does_not_get_our_credentials(start):
    candidate, seen = await start()
    assert (await skip_of(candidate.answer(sample(production=401)))).reason == "caller_rejected"
    assert not seen


async def test_cookies_are_not_kept_and_redirects_not_followed(start):
    async def redirect(_):
        return web.Response(status=302, headers={"Location": "/other", "Set-Cookie": "user=1"})

    candidate, seen = await start(redirect)
    assert [await status_of(candidate.answer(sample())) for _ in range(2)] == [302, 302]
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
    ("reply", "outcome"),
    [
        (500, "error"),
        (hang, "timeout"),
        (reset, "error"),
        (cut, "error"),
        (endless, "error"),
    ],
)
async def test_a_failing_candidate_is_a_result_and_is_called_once(start, reply, outcome):
    candidate, seen = await start(reply, timeout=1 if reply is hang else 60, max_response_size="64KiB")
    answer = await candidate.answer(sample())
    assert (answer.outcome, len(seen)) == (outcome, 1)


async def test_rejections_are_the_set_ups_fault_before_any_success_and_when_they_persist(start):
    candidate, _ = await start(401, 200, 404)
    assert "api_key_env" in (await skip_of(candidate.answer(sample()))).message
    assert [await status_of(candidate.answer(sample())) for _ in range(5)] == [200, 404, 404, 404, 404]
    assert (await skip_of(candidate.answer(sample()))).reason == "candidate_setup"


@pytest.mark.parametrize("status", [404, 500])
async def test_a_status_that_production_gave_too_is_a_result(start, status):
    candidate, seen = await start(status)
    assert await status_of(candidate.answer(sample(production=status))) == status
    assert len(seen) == 1


async def test_throttling_is_retried_under_one_id_for_a_bounded_time(start):
    async def come_back_tomorrow(_):
        return web.Response(status=429, headers={"Retry-After": "86400"})

    candidate, seen = await start(429, 429, 200, come_back_tomorrow)
    assert await status_of(candidate.answer(sample())) == 200
    assert (await skip_of(candidate.answer(sample()))).reason == "candidate_throttled"
    assert [request.headers["X-Shadow-Id"] for request, _ in seen] == ["s-1"] * 4


async def test_a_candidate_that_is_starting_is_waited_for(start, closed_port):
    async with candidate_at(f"http://127.0.0.1:{closed_port}") as candidate:
        replay = asyncio.create_task(candidate.answer(sample()))
        await asyncio.sleep(0.1)
        await start(port=closed_port)
        assert await status_of(replay) == 200


async def test_a_candidate_that_never_starts_is_skipped(closed_port):
    async with candidate_at(f"http://127.0.0.1:{closed_port}", retry_for="200ms") as candidate:
        assert (await skip_of(candidate.answer(sample()))).reason == "candidate_unreachable"
        assert "nothing answers" in await candidate.check()


async def test_waiting_on_our_rate_limit_is_not_the_candidates_latency(start):
    candidate, _ = await start(max_per_minute=120)
    clock = asyncio.get_running_loop().time
    began = clock()
    responses = await asyncio.gather(*(candidate.answer(sample()) for _ in range(3)))
    assert clock() - began >= 0.99
    assert max(response.latency for response in responses) < (clock() - began) * 0.9


async def test_requests_do_not_queue_for_connections(start):
    everyone = asyncio.Barrier(120)

    async def together(_):
        await everyone.wait()
        return respond()

    candidate, _ = await start(together, timeout=30)
    responses = await asyncio.gather(*(candidate.ask(sample(), 30) for _ in range(everyone.parties)))
    assert {response.outcome for response in responses} == {"answered"}


async def test_a_suites_own_request_gets_the_overrides_but_no_skips(start):
    candidate, seen = await start(model="new")
    await candidate.ask(sample({"conversation": "c"}), timeout=5)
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
    async with candidate_at(services.serve(app)) as candidate:
        began, replay = time.monotonic(), asyncio.create_task(candidate.answer(sample()))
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
    async def stream_then_close(reader, writer):
        await read_message(reader)
        writer.write(STREAM + chunked(b'data: {"choices": [{"delta": {}, "finish_reason": "stop"}]}\n\n'))
        await asyncio.sleep(0.01)

    async with server(stream_then_close) as url, candidate_at(url) as candidate:
        assert [await status_of(candidate.answer(sample())) for _ in range(5)] == [200] * 5


async def test_the_state_of_productions_account_is_taken_out(start):
    candidate, seen = await start()
    call = {"type": "function_call", "call_id": "c1", "name": "track", "arguments": "{}"}
    sealed = {"type": "reasoning", "id": "rs_1", "encrypted_content": "gAAAA"}
    await candidate.answer(sample({"input": [sealed, call | {"id": "fc_1"}]}, "/v1/responses"))
    workspace = (("anthropic-workspace-id", "wrkspc_1"),)
    await candidate.answer(sample({"thread": {"type": "create"}, "messages": []}, "/v1/messages", workspace))
    assert [json.loads(body) for _, body in seen] == [{"input": [call]}, {"messages": []}]
    assert "anthropic-workspace-id" not in seen[1][0].headers


@pytest.mark.parametrize(
    ("status", "error", "reason"),
    [
        (402, "Payment required.", "candidate_setup"),
        (400, "Your credit balance is too low.", "candidate_setup"),
        (429, {"code": "insufficient_quota"}, "candidate_setup"),
        (529, "Overloaded.", "candidate_throttled"),
        (400, {"code": "invalid_encrypted_content"}, "server_state"),
        (400, "The model does not take that parameter.", 400),
    ],
)
async def test_billing_throttling_and_account_state_are_not_the_candidates_errors(
    start, status, error, reason
):
    candidate, _ = await start(failing(status, error), retry_for="10ms")
    assert await status_of(candidate.answer(sample())) == reason


@pytest.mark.parametrize("status", [402, 429, 529])
async def test_productions_throttling_leaves_nothing_to_compare(start, status):
    candidate, seen = await start()
    assert (await status_of(candidate.answer(sample(production=status))), seen) == (
        "production_unavailable",
        [],
    )


@pytest.mark.parametrize(("removed", "expected"), [(True, "credentials"), (False, 422)])
async def test_missing_a_credential_that_we_removed_is_not_the_candidates_error(start, removed, expected):
    candidate, _ = await start(failing(422, "api_key: field required"))
    assert await status_of(candidate.answer(sample(credentials_removed=removed))) == expected


@pytest.mark.parametrize(
    ("settings", "kept"),
    [
        ({}, {"X-User-Id"}),
        ({"model": "m"}, set()),
        ({"forward_headers": ["x-user-email"]}, {"X-User-Id", "X-User-Email"}),
    ],
)
async def test_headers_that_name_a_user_do_not_go_to_a_provider(start, settings, kept):
    candidate, seen = await start(**settings)
    headers = {"X-User-Email": "ada@example.com", "X-Caller": "ada@example.com", "X-User-Id": "7"}
    await candidate.answer(sample(headers=tuple(headers.items())))
    assert {name for name in headers if name in seen[0][0].headers} == kept


async def test_a_twin_that_allows_only_the_public_host_gets_that_host(start):
    async def check_host(request):
        return respond(200 if request.host == "agent.example.com" else 400)

    candidate, seen = await start(check_host)
    assert [await status_of(candidate.answer(sample(host="agent.example.com"))) for _ in range(2)] == [
        200,
        200,
    ]
    assert len(seen) == 3


@pytest.mark.parametrize(("production_took", "outcome"), [(0.6, "answered"), (0.01, "timeout")])
async def test_the_time_limit_follows_production(start, production_took, outcome):
    async def slow(request):
        await asyncio.sleep(0.6)
        return respond()

    candidate, _ = await start(slow, timeout=0.3)
    assert (await candidate.answer(sample(latency=production_took))).outcome == outcome


@pytest.mark.parametrize("overloaded", [500, 503, "queues"])
async def test_a_backlog_is_paced_to_what_the_candidate_can_take(start, overloaded):
    workers = asyncio.Semaphore(8)

    async def eight_at_once(request):
        if workers.locked() and overloaded != "queues":
            return respond(overloaded)
        async with workers:
            await asyncio.sleep(0.1)
        return respond()

    candidate, seen = await start(eight_at_once)
    answers = await asyncio.gather(*(candidate.answer(sample(latency=0.1)) for _ in range(200)))
    assert {answer.outcome for answer in answers} == {"answered"}
    assert len(seen) < 240
    # All at once, a request would wait behind 24 others on average.
    assert statistics.median(answer.latency for answer in answers) < 0.2


async def test_a_candidate_that_is_slow_under_any_load_is_soon_sent_many_at_once(start):
    arrivals = []

    async def slow(request):
        arrivals.append(time.monotonic())
        await asyncio.sleep(0.3)
        return respond()

    candidate, _ = await start(slow)
    await asyncio.gather(*(candidate.answer(sample()) for _ in range(60)))
    rounds = 1 + sum(later - earlier > 0.15 for earlier, later in itertools.pairwise(arrivals))
    assert rounds <= 7


async def test_requests_that_pile_up_behind_a_hang_excuse_no_timeout(start):
    async def hang(request):
        await asyncio.sleep(2)
        return respond()

    candidate, _ = await start(200, 200, 200, hang, hang, hang, hang, 200, timeout=1.5)
    for _ in range(3):
        await candidate.answer(sample())
    replays = []
    for _ in range(4):
        replays.append(asyncio.create_task(candidate.answer(sample())))
        await asyncio.sleep(0.3)
    assert [answer.outcome for answer in await asyncio.gather(*replays)] == ["timeout"] * 4


async def test_a_candidate_that_fails_at_random_is_still_charged_under_a_backlog(start):
    luck = random.Random(0)

    async def fails_one_in_ten(request):
        return respond(503 if luck.random() < 0.1 else 200)

    candidate, _ = await start(fails_one_in_ten)
    answers = await asyncio.gather(*(candidate.answer(sample(latency=1)) for _ in range(1000)))
    assert sum(answer.outcome.failed for answer in answers) > 70
