"""The middleware passes every message on untouched, and accounts for each request that it samples."""

import asyncio
import gzip
import random
from collections import Counter
from contextlib import suppress

import pytest

from sampler import Ending, digest
from shadow_asgi import capture
from tests.middleware.parts import CHAT, START, answering, call, chunk, scope_of

KEY = "k7Qp2-Zr9vXw41mTn8"
DONE = b"data: [DONE]\n\n"


async def test_each_message_reaches_the_client_itself_before_the_app_goes_on(wrap, listener):
    messages, sent = [START, chunk(b"\xff\x00", True), chunk(b"x" * 300_000, True), chunk(b"")], []

    async def app(scope, receive, send):
        assert [(await receive())["body"] for _ in range(2)] == [b"ab", b"\xfe"]
        for message in messages:
            await send(message)
            assert sent[-1] is message

    middleware = wrap(app, production_version="v7")
    # A coroutine that ends at its first step has waited for nothing.
    with pytest.raises(StopIteration):
        call(middleware, b"ab", b"\xfe", sent=sent, target=f"{CHAT}?a=%20b").send(None)
    middleware.close()
    (sample,) = listener.samples
    assert (sample.request.target, sample.request.body) == (f"{CHAT}?a=%20b", b"ab\xfe")
    assert sample.response.body == b"\xff\x00" + b"x" * 300_000
    assert (sample.production_version, listener.seen, listener.exchanges[0]["sampled"]) == ("v7", 1, True)


async def test_headers_from_an_iterator_still_reach_the_client(wrap):
    sent = await call(wrap(answering(START | {"headers": iter(START["headers"])}, chunk(b""))))
    assert list(sent[0]["headers"]) == START["headers"]


async def test_a_session_is_sampled_whole_and_named_as_the_proxy_names_it(wrap, listener):
    middleware = wrap(rate=0.5, session_header="X-Session")
    keys = [f"user {number}" for number in range(20)]
    for key in keys * 3:
        await call(middleware, headers={"X-Session": key})
    middleware.close()
    turns = Counter(sample.session for sample in listener.samples)
    assert set(turns) < set(map(digest, keys))
    assert set(turns.values()) == {3}


async def test_the_apps_random_numbers_are_left_alone(wrap):
    state = random.getstate()
    await call(wrap(rate=0.5))
    assert random.getstate() == state


async def test_replays_other_routes_and_other_protocols_are_never_sampled(wrap, listener):
    middleware = wrap()
    await call(middleware, headers={"X-Shadow": "1"})
    await call(middleware, target="/healthz")
    await call(middleware, method="GET")
    await call(middleware, type="websocket")
    middleware.close()
    assert (listener.seen, listener.exchanges, listener.dropped) == (3, [], {})


async def test_a_servers_root_path_is_not_replayed_and_a_mount_is(wrap, listener):
    middleware = wrap()
    await call(middleware, target=f"/edge{CHAT}", root_path="/edge")
    await call(middleware, target=f"/edge/agent{CHAT}", root_path="/edge/agent", app_root_path="/edge")
    middleware.close()
    assert [sample.request.target for sample in listener.samples] == [CHAT, f"/agent{CHAT}"]


@pytest.mark.parametrize(
    ("messages", "outcome"),
    [
        ([RuntimeError()], (500, Ending.COMPLETE)),
        ([START, chunk(b"half", True), RuntimeError()], (200, Ending.CUT)),
        ([START, chunk(b"half", True)], (200, Ending.CUT)),
        ([START, chunk(b"whole"), RuntimeError()], (200, Ending.COMPLETE)),
        ([START, chunk(DONE, True), "listen"], (200, Ending.COMPLETE)),
        ([START, chunk(b"half", True), "listen", chunk(b"")], "client_left"),
        ([START, asyncio.CancelledError()], "client_left"),
        ([START, chunk(b"x" * 9000, True), chunk(b"")], "too_large"),
        ([START, {"type": "http.response.pathsend", "path": "/file"}], "unchecked"),
        ([{"type": "http.response.start"}], "unchecked"),
    ],
)
async def test_every_ending_is_a_sample_or_a_counted_drop(wrap, listener, monkeypatch, messages, outcome):
    monkeypatch.setattr(capture, "MAX_SAMPLE_SIZE", 8000)
    middleware, sent, raised = wrap(answering(*messages)), [], []
    try:
        await call(middleware, sent=sent)
    except BaseException as error:
        raised.append(error)
    assert sent + raised == [message for message in messages if message != "listen"]
    outbox = middleware._outbox
    middleware.close()
    endings = [(sample.response.status, sample.response.ending) for sample in listener.samples]
    assert [*endings, *listener.dropped] == [outcome]
    assert outbox.held_bytes == 0


async def test_a_client_that_cannot_be_written_to_is_not_productions_failure(wrap, listener):
    async def receive():
        return {"type": "http.request", "body": b"{}"}

    async def send(message):
        raise BrokenPipeError

    middleware = wrap()
    with suppress(BrokenPipeError):
        await middleware(scope_of(), receive, send)
    middleware.close()
    assert (listener.exchanges, listener.dropped) == ([], {"client_left": 1})


async def test_a_body_that_the_app_does_not_read_is_not_read_for_it(wrap, listener):
    async def app(scope, receive, send):
        await send(START)
        await send(chunk(b"ok"))

    middleware = wrap(app, routes=["* /ask"])
    await call(middleware, target="/ask")
    await call(middleware, target="/ask?q=1", method="GET")
    middleware.close()
    assert [sample.request.method for sample in listener.samples] == ["GET"]
    assert listener.dropped == {"request_incomplete": 1}


@pytest.mark.parametrize("encoding", ["identity", "gzip"])
async def test_credentials_stay_in_the_process_even_where_a_body_repeats_them(wrap, listener, encoding):
    error = f"bad key {KEY}, or {KEY[:9]}***, for tenant-pass".encode()
    headers = [(b"set-cookie", b"id=1"), (b"x-echo", KEY.encode()), (b"content-encoding", encoding.encode())]
    body = gzip.compress(error) if encoding == "gzip" else error
    app = answering(START | {"status": 401, "headers": headers}, chunk(body))
    middleware = wrap(app, secret_names=["X-Tenant"])
    secrets = {"Authorization": f"Bearer {KEY}", "Cookie": "a=b", "X-Tenant": "tenant-pass", "X-Lang": "en"}
    sent = await call(middleware, f"my {KEY}".encode(), headers=secrets, target=f"{CHAT}?api_key=1&n=2")
    middleware.close()
    (sample,) = listener.samples
    assert sent[1]["body"] == body
    assert (sample.request.target, sample.request.headers) == (f"{CHAT}?n=2", (("x-lang", "en"),))
    assert (sample.request.body, sample.credentials_removed) == (b"my [removed]", True)
    assert sample.response.headers == (("x-echo", "[removed]"),)
    assert sample.response.body == b"bad key [removed], or [removed], for [removed]"


async def test_a_placeholder_key_or_a_requests_id_stays_in_the_conversation(wrap, listener):
    middleware, body = wrap(), f"anything {KEY}".encode()
    await call(middleware, body, headers={"Authorization": "Bearer anything", "Idempotency-Key": KEY})
    middleware.close()
    assert [(sample.request.body, sample.credentials_removed) for sample in listener.samples] == [
        (body, False)
    ]


async def test_a_body_that_cannot_be_searched_for_a_key_is_dropped(wrap, listener):
    middleware = wrap(answering(START | {"headers": [(b"content-encoding", b"br")]}, chunk(b"\x1b\x03")))
    await call(middleware, headers={"X-Api-Key": KEY})
    await call(middleware)
    middleware.close()
    assert (len(listener.samples), listener.dropped) == (1, {"unchecked": 1})


@pytest.mark.parametrize(
    "option",
    [{"rate": 5}, {"routes": ["chat"]}, {"url": "127.0.0.1:4318"}, {"url": "http://a:b"}, {"buffer_size": 0}],
)
async def test_a_bad_argument_is_logged_and_the_app_still_serves(wrap, option, caplog):
    assert await call(wrap(**option)) == [START, chunk(b"ok")]
    assert f"Shadow samples nothing. {next(iter(option))}: " in caplog.text
