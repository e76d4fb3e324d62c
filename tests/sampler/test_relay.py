import asyncio
import gzip
import socket
import ssl

import aiohttp
import pytest
import trustme
import uvloop
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from hypothesis import given, settings
from hypothesis import strategies as st

from sampler.messages import Ending
from sampler.settings import ProductionSettings
from sampler.upstream import Upstream
from tests.sampler.rig import (
    OK,
    STREAM,
    answering,
    chunked,
    post,
    proxied,
    read_message,
    server,
    stream_then_close,
    until,
)

GET = b"GET / HTTP/1.1\r\nHost: front\r\n\r\n"


async def test_request_and_response_keep_every_byte_and_gain_only_forwarding_headers():
    requests, packed = [], gzip.compress(b"plain")
    ours = b"x-MiXed: 1\r\nCookie: a=1\r\nx-MiXed: 2\r\nX-Latin: caf\xe9 \xff\r\nContent-Encoding: gzip\r\n"
    response = (
        b"HTTP/1.1 302 Look \xe9lsewhere\r\nLocation: /there\r\nSet-Cookie: a=1\r\nSet-Cookie: b=\xfe\r\n"
        b"Content-Encoding: gzip\r\nContent-Length: %d\r\n\r\n%b" % (len(packed), packed)
    )
    async with proxied(answering(response, requests)) as front:
        for _ in range(2):
            assert b"".join(await front.ask(post(packed, "//a/../b%7E%2f?q=%20+&q=", ours))) == response
    expected = (
        b"POST //a/../b%%7E%%2f?q=%%20+&q= HTTP/1.1\r\nHost: front\r\n%bContent-Length: %d\r\n"
        b"X-Forwarded-For: 127.0.0.1\r\nX-Forwarded-Host: front\r\nX-Forwarded-Proto: http\r\n\r\n"
    ) % (ours, len(packed))
    assert requests == [(expected, packed)] * 2


pieces = st.lists(
    st.binary(min_size=1, max_size=40) | st.sampled_from([b"0\r\n\r\n", b"x" * 70_000]), max_size=6
)
cuts = st.lists(st.integers(1, 90), max_size=8)


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(pieces, pieces, cuts, st.booleans(), st.sampled_from(["length", "chunked", "close"]))
def test_any_bytes_pass_under_any_chunking(question, answer, cuts, chunk_request, framing):
    sent, received = b"".join(question), b"".join(answer)
    request = post(sent)
    if chunk_request:
        request = post(b"").replace(b"Content-Length: 0", b"Transfer-Encoding: chunked") + chunked(*question)
    response = {
        "length": b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(received), received),
        "chunked": STREAM + chunked(*answer),
        "close": b"HTTP/1.0 200 OK\r\n\r\n" + received,
    }[framing]
    requests = []

    async def dribble(writer, data):
        for size in cuts:
            writer.write(data[:size])
            data = data[size:]
            await asyncio.sleep(0.001)
        writer.write(data)

    async def talk(reader, writer):
        requests.append(await read_message(reader))
        await dribble(writer, response)

    async def exchange():
        async with proxied(talk, proxy={"drain_timeout": 0.01}) as front:
            reader, writer = await front.open()
            await dribble(writer, request)
            assert (await read_message(reader))[1] == received
        (captured,) = await front.samples()
        assert (requests[0][1], captured.request.body, captured.response.body) == (sent, sent, received)

    uvloop.run(exchange())


async def test_hop_by_hop_headers_stop_here_and_earlier_hops_are_kept():
    requests = []
    ours = (
        b"Connection: X-Private, Content-Length, Upgrade\r\nX-Private: 1\r\nKeep-Alive: 5\r\nTE: trailers\r\n"
        b"Upgrade: h2c\r\nX-Forwarded-For: 192.0.2.1\r\nX-Forwarded-Proto: https\r\n"
    )
    response = OK.replace(b"\r\n", b"\r\nConnection: X-Inner\r\nX-Inner: 1\r\nKeep-Alive: timeout=5\r\n", 1)
    async with proxied(
        answering(response, requests), prefix="/base/", production={"preserve_host": True}
    ) as front:
        assert b"".join(await front.ask(post(b"body", "/x", ours))) == OK
    head = (
        b"POST /base/x HTTP/1.1\r\nHost: front\r\nX-Forwarded-Proto: https\r\nContent-Length: 4\r\n"
        b"X-Forwarded-For: 192.0.2.1, 127.0.0.1\r\nX-Forwarded-Host: front\r\n\r\n"
    )
    assert requests == [(head, b"body")]


async def test_an_absolute_target_still_goes_to_production():
    requests = []
    async with proxied(answering(OK, requests)) as front:
        await front.ask(post(target=f"{front.url}/x?y=1"))
    assert requests[0][0].startswith(b"POST /x?y=1 HTTP/1.1\r\n")


@pytest.mark.parametrize(
    ("method", "response"),
    [
        (b"HEAD", b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n"),
        (b"GET", b"HTTP/1.1 304 Not Modified\r\nContent-Length: 99\r\n\r\n"),
        (b"DELETE", b"HTTP/1.1 204 No Content\r\n\r\n"),
    ],
)
async def test_responses_without_a_body_leave_the_connection_usable(method, response):
    async with proxied(answering(response)) as front:
        reader, _ = await front.open(GET.replace(b"GET", method) * 2)
        assert await reader.readexactly(2 * len(response)) == response * 2


async def test_an_http_10_client_gets_a_stream_without_chunk_marks():
    async with proxied(answering(STREAM + chunked(b"a", b"b"))) as front:
        reader, _ = await front.open(b"GET / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n")
        assert (await reader.read()).endswith(b"Connection: close\r\n\r\nab")


async def test_a_client_that_expects_100_continue_gets_exactly_one():
    async with proxied(answering(b"HTTP/1.1 100 Continue\r\n\r\n" + OK)) as front:
        reader, writer = await front.open(post(b"{}", headers=b"Expect: 100-continue\r\n")[:-2])
        assert await reader.readuntil(b"\r\n\r\n") == b"HTTP/1.1 100 Continue\r\n\r\n"
        writer.write(b"{}")
        assert b"".join(await read_message(reader)) == OK


async def test_each_chunk_arrives_before_the_next_is_written():
    turn = asyncio.Semaphore(0)

    async def talk(reader, writer):
        await read_message(reader)
        for piece in (STREAM, chunked(b"one", end=False), chunked(b"two")):
            writer.write(piece)
            await turn.acquire()

    async with proxied(talk) as front:
        reader, _ = await front.open(post())
        for piece in (STREAM, chunked(b"one", end=False), chunked(b"two")):
            assert await reader.readexactly(len(piece)) == piece
            turn.release()
        (captured,) = await front.samples()
    assert [size for size, _ in captured.response.arrivals] == [3, 6]


async def test_a_client_that_leaves_cancels_the_upstream_call():
    asked, hung_up = asyncio.Event(), asyncio.Event()

    async def talk(reader, writer):
        await read_message(reader)
        asked.set()
        await reader.read()
        hung_up.set()

    async with proxied(talk) as front:
        _, writer = await front.open(post())
        await asked.wait()
        writer.close()
        await until(hung_up.is_set)
        assert front.counters.dropped() == {"client_left": 1}


@pytest.mark.parametrize(
    "start", [STREAM + b"4\r\nhalf\r\n", b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf"]
)
@pytest.mark.parametrize("ending", [Ending.CUT, Ending.TIMEOUT])
async def test_a_stream_that_production_cuts_is_cut_after_the_same_byte(start, ending):
    async def talk(reader, writer):
        await read_message(reader)
        writer.write(start)
        if ending is Ending.TIMEOUT:
            await reader.read()

    async with proxied(talk, production={"idle_timeout": 0.1 if ending is Ending.TIMEOUT else 60}) as front:
        reader, _ = await front.open(post())
        assert await reader.read() == start
        (captured,) = await front.samples()
    assert (captured.response.ending, captured.response.body) == (ending, b"half")


async def test_a_dead_production_gives_502_and_a_whole_sample():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        async with proxied(production={"url": f"http://127.0.0.1:{unheard.getsockname()[1]}"}) as front:
            reader, writer = await front.open(post(b"question")[:-4])
            assert (await read_message(reader))[0].startswith(b"HTTP/1.1 502 ")
            writer.write(b"tion")
            (captured,) = await front.samples()
    assert captured.request.body == b"question"
    assert (captured.response.status, captured.response.ending) == (502, Ending.UNREACHABLE)


@pytest.mark.parametrize("size", [2, 30_000_000], ids=["after reading", "without reading"])
async def test_a_silent_production_gives_504(size):
    async with proxied(lambda *_: asyncio.sleep(60), production={"idle_timeout": 0.1}, rate=0) as front:
        assert (await front.ask(post(b"x" * size)))[0].startswith(b"HTTP/1.1 504 ")


@pytest.mark.parametrize(
    "nonsense",
    [
        b"SSH-2.0\r\n",
        b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nTransfer-Encoding: chunked\r\n\r\nok",
        b"HTTP/1.1 200 OK\r\nX: " + b"y" * 600_000,
        b"HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n",
    ],
    ids=["not HTTP", "two framings", "endless header", "unasked upgrade"],
)
async def test_a_response_that_is_not_sound_http_gives_502(nonsense):
    async with proxied(answering(nonsense)) as front:
        assert (await front.ask(post()))[0].startswith(b"HTTP/1.1 502 ")


async def test_the_answer_to_a_client_that_left_never_reaches_the_next_client():
    leavers = []

    async def echo(reader, writer):
        while True:
            _, body = await read_message(reader)
            # The proxy learns of the answer and of the departure in one turn of its loop.
            if body == b"private":
                leavers.pop().transport.abort()
                await asyncio.sleep(0)
            writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body))

    async with proxied(echo) as front:
        for _ in range(10):
            leavers.append((await front.open(post(b"private")))[1])
            await until(lambda: not leavers and not front.sidecar.relay.open_requests)
            assert (await front.ask(post(b"mine")))[1] == b"mine"


async def test_a_connection_with_an_untaken_answer_is_not_used_again():
    async with server(answering()) as url:
        upstream = Upstream(ProductionSettings(url=url))
        connection = await upstream.connect()
        connection.start(GET, head_only=False)
        await until(lambda: connection.complete)
        connection.release(request_complete=True)
        assert upstream.reuse() is None


async def test_a_surplus_response_never_reaches_the_next_client():
    async with proxied(answering(OK + OK.replace(b"ok", b"no"))) as front:
        assert [(await front.ask(post()))[1] for _ in range(3)] == [b"ok"] * 3


@pytest.mark.parametrize(("request_", "status", "arrivals"), [(GET, b"200", 3), (post(), b"502", 2)])
async def test_only_a_read_is_repeated_when_a_kept_connection_dies(request_, status, arrivals):
    requests = []

    async def answer_once(reader, writer):
        requests.append(await read_message(reader))
        writer.write(OK)
        requests.append(await read_message(reader))

    async with proxied(answer_once, production={"keepalive_timeout": 60}) as front:
        await front.ask(request_)
        assert (await front.ask(request_))[0].split()[1] == status
    assert len(requests) == arrivals


async def test_no_request_meets_the_close_that_follows_a_stream():
    async with proxied(stream_then_close) as front:
        for _ in range(5):
            assert (await front.ask(post()))[1] == b"data: [DONE]\n\n"


async def test_a_connection_that_stays_open_after_a_stream_is_used_again():
    async with server(answering(STREAM + chunked(b"data: 1\n\n"))) as url:
        upstream = Upstream(ProductionSettings(url=url, keepalive_timeout=60))
        connection = await upstream.connect()
        connection.start(GET, head_only=False)
        await until(lambda: connection.complete)
        connection.take()
        connection.release(request_complete=True)
        assert await until(upstream.reuse) is connection


async def test_an_answer_before_the_end_of_the_upload_is_passed_on():
    async def refuse(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(OK.replace(b"200 OK", b"413 Too Large"))
        await reader.read()

    async with proxied(refuse) as front:
        head, _ = await front.ask(post(b"x" * 1000)[:-500])
        assert head.startswith(b"HTTP/1.1 413 ")
        assert b"Connection: close" in head
        assert await until(front.counters.dropped) == {"request_incomplete": 1}


async def test_a_slow_reader_slows_production_instead_of_filling_memory():
    written = 0

    async def flood(reader, writer):
        nonlocal written
        await read_message(reader)
        writer.write(STREAM)
        for _ in range(200):
            writer.write(chunked(b"x" * 2**20, end=False))
            await writer.drain()
            written += 1

    async with proxied(flood, proxy={"client_timeout": 0.5}, rate=0) as front:
        await front.open(post())
        await until(lambda: written and not front.sidecar.relay.open_requests)
    assert written < 40


@pytest.mark.parametrize(
    "framing",
    [
        b"Content-Length: 5\r\nTransfer-Encoding: chunked\r\n",
        b"Content-Length: 5\r\nContent-Length: 0\r\n",
        b"Content-Length: -1\r\n",
        b"Transfer-Encoding: chunked, identity\r\n",
        b"Transfer-Encoding : chunked\r\n",
        b"X: a\nTransfer-Encoding: chunked\r\n",
        b"Authorization: Bearer hunter2\x00\r\n",
    ],
)
async def test_an_ambiguous_request_is_refused_unrelayed_and_unlogged(framing, caplog, capfd):
    requests = []
    async with proxied(answering(OK, requests)) as front:
        reader, _ = await front.open(b"POST / HTTP/1.1\r\nHost: front\r\n%b\r\n0\r\n\r\n%b" % (framing, GET))
        assert (await reader.read()).split()[1] == b"400"
    assert requests == []
    assert "hunter2" not in caplog.text + "".join(capfd.readouterr())


async def test_a_broken_chunk_ends_the_exchange_and_is_not_passed_on():
    received = bytearray()

    async def listen(reader, writer):
        while data := await reader.read(1000):
            received.extend(data)

    async with proxied(listen, proxy={"client_timeout": 0.3}) as front:
        start = post(b"").replace(b"Content-Length: 0", b"Transfer-Encoding: chunked")
        reader, writer = await front.open(start + chunked(b"a", end=False))
        await until(lambda: received)
        writer.write(b"zz\r\n" + GET)
        assert await reader.read() == b""
    assert received.endswith(b"\r\n\r\n1\r\na\r\n")


async def test_large_headers_pass():
    requests, many = [], b"X-Long: %b\r\n" % (b"x" * 60_000) + b"X-Many: 1\r\n" * 300
    async with proxied(answering(OK, requests)) as front:
        await front.ask(post(headers=many))
    assert many in requests[0][0]


async def test_a_client_that_trickles_is_served_and_holds_nobody_up():
    async with proxied() as front:
        reader, writer = await front.open()
        for byte in post(b"slowly"):
            writer.write(bytes([byte]))
            assert (await front.ask(GET))[1] == b"ok"
        assert (await read_message(reader))[1] == b"ok"


@pytest.mark.parametrize(
    "start",
    [
        b"POST / HT",
        post(b"body")[:-2],
        post(b"").replace(b"Content-Length: 0", b"Transfer-Encoding: chunked"),
    ],
    ids=["in the headers", "in the body", "before the first chunk"],
)
async def test_a_client_that_stalls_is_disconnected_and_production_is_not_blamed(start):
    limits = {"client_timeout": 0.4, "keepalive_timeout": 0.4}
    async with proxied(proxy=limits, production={"idle_timeout": 0.05}) as front:
        reader, _ = await front.open(start)
        assert await reader.read() == b""
    assert front.counters["queued"] == 0


async def test_https_production_must_have_a_trusted_certificate(monkeypatch, tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    async with proxied(ssl=context) as front:
        assert (await front.ask(post()))[0].startswith(b"HTTP/1.1 502 ")
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    async with proxied(ssl=context) as front:
        assert (await front.ask(post(b"x" * 1_000_000)))[1] == b"ok"


async def test_websockets_pass_with_their_subprotocol_and_close_code_and_are_not_sampled():
    async def echo(request):
        peer = web.WebSocketResponse(protocols=["realtime"], max_msg_size=0)
        await peer.prepare(request)
        await peer.send_str("welcome")
        await peer.send_bytes(await peer.receive_bytes())
        await peer.close(code=4001)
        return peer

    large = bytes(range(256)) * 20_000
    async with RawTestServer(echo) as upstream, aiohttp.ClientSession() as client:
        production = {"url": str(upstream.make_url("")), "idle_timeout": 0.05}
        async with proxied(production=production, routes=["* *"]) as front:
            peer = await client.ws_connect(front.url, protocols=["realtime"], max_msg_size=0)
            assert (peer.protocol, await peer.receive_str()) == ("realtime", "welcome")
            await asyncio.sleep(0.4)
            await peer.send_bytes(large)
            assert await peer.receive_bytes() == large
            assert (await peer.receive()).data == 4001
            await until(lambda: not front.sidecar.relay.open_requests)
    assert front.counters["sampled"] == 0


async def test_a_refused_websocket_handshake_is_an_ordinary_response():
    async with proxied() as front:
        upgrade = GET.replace(b"\r\n\r\n", b"\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
        assert (await front.ask(upgrade))[1] == b"ok"
