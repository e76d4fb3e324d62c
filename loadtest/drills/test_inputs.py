"""Messages and requests that nothing should choke on."""

import gzip
import socket
import sqlite3
import time
from contextlib import closing
from urllib.parse import urlsplit

import requests
from aiohttp import web

CHAT = "/v1/chat/completions"
REPLY = b'{"choices":[{"index":0,"message":{"content":"caf\xe9 \\udc00"},"finish_reason":"stop"}]}'
HEAD = b"POST /v1/chat/completions HTTP/1.1\r\nHost: shop\r\nConnection: close\r\n"


def chat(content):
    return b'{"model":"m","messages":[{"role":"user","content":%b}]}' % content


def lenient_agent():
    async def answer(request):
        async for _ in request.content.iter_any():
            pass
        return web.Response(body=REPLY, content_type="application/json")

    app = web.Application(handler_args={"auto_decompress": False})
    app.router.add_post(CHAT, answer)
    return app


def raw(shadow, *pieces, pause=0.0):
    """The status line that the proxy gives for these bytes."""
    address = urlsplit(shadow.proxy)
    with socket.create_connection((address.hostname, address.port), timeout=30) as client:
        for piece in pieces:
            client.sendall(piece)
            time.sleep(pause)
        return client.makefile("rb").readline()


def test_hostile_input_is_served_and_accounted_for(drill, shadow, services):
    agent = services.serve(lenient_agent())
    shadow.configure(
        production={"url": agent},
        candidates=[{"name": "next", "url": agent}],
        gate={"slices": {"tenant": "header:X-Tenant"}},
    )
    shadow.run()
    bodies = [
        (gzip.compress(bytes(2**28), 1), {"Content-Encoding": "gzip"}),
        (chat(b"[" * 10_000 + b"]" * 10_000), {}),
        (chat(b'"\xff\xfe not UTF-8"'), {"X-Tenant": b"\xff", "X-Request-Id": b"\xfe"}),
        (chat(b'"a lone \\ud800 surrogate"'), {}),
    ]
    with drill.traffic():
        for body, headers in bodies:
            headers = {"Content-Type": "application/json", **headers}
            assert requests.post(shadow.proxy + CHAT, body, headers=headers).content == REPLY
        ambiguous = HEAD + b"Content-Length: 3\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n"
        assert b" 400 " in raw(shadow, ambiguous)
        slow = HEAD + b"Content-Length: %d\r\n\r\n%b" % (len(chat(b'"hi"')), chat(b'"hi"'))
        assert b" 200 " in raw(shadow, *(bytes([byte]) for byte in slow), pause=0.01)
        with closing(sqlite3.connect(shadow.folder / ".shadow" / "queue.sqlite", timeout=30)) as queue, queue:
            queue.execute("INSERT INTO messages (sent_at, data) VALUES (?, ?)", (time.time(), b"\x00poison"))
        drill.hold()
    status = drill.check_ledger("too_large", "unreadable_request", "dead_letter", more=len(bodies) + 2)
    assert status["dropped"] == {"too_large": 1, "unreadable_request": 1, "dead_letter": 1}
    assert len(shadow.json("dead-letters", "list")) == 1
