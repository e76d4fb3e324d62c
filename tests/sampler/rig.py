"""What the sidecar's tests share: raw servers and clients on loopback, and a sidecar in front of them."""

import asyncio
import socket
import time
import uuid
from contextlib import asynccontextmanager, suppress
from inspect import isawaitable
from types import SimpleNamespace

from sampler import codec
from sampler.counters import Totals
from sampler.messages import Heartbeat, Request, Response, Sample
from sampler.queue import QueueUnavailable
from sampler.salt import Salt
from sampler.sampling import Ceiling
from sampler.settings import ProductionSettings, ProxySettings, SamplingSettings
from sampler.sidecar import Sidecar

CHAT = "/v1/chat/completions"
OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
STREAM = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
SALT = Salt("for tests")


async def load_salt():
    return SALT


def sample(body=b"question", session=None, captured_at=None):
    request = Request("POST", CHAT, (("Content-Type", "application/json"),), body)
    response = Response(200, (), b"answer", 0.25, arrivals=((6, 0.25),))
    return Sample(uuid.uuid4().hex, captured_at or time.time(), "v1", request, response, session)


def heartbeat(boot_id="boot", seen=0):
    return Heartbeat(boot_id, "proxy", time.time(), time.time(), seen=seen)


async def until(condition, seconds=30, pause=0.01):
    async with asyncio.timeout(seconds):
        while not (value := await result if isawaitable(result := condition()) else result):
            await asyncio.sleep(pause)
    return value


def post(body=b"{}", target=CHAT, headers=b""):
    head = b"POST %b HTTP/1.1\r\nHost: front\r\n%bContent-Length: %d\r\n\r\n"
    return head % (target.encode(), headers, len(body)) + body


def chunked(*pieces, end=True):
    return b"".join(b"%x\r\n%b\r\n" % (len(piece), piece) for piece in pieces if piece) + b"0\r\n\r\n" * end


async def read_message(reader):
    """The head and the body of one HTTP message, read without any of the product's parsers."""
    head, body = await reader.readuntil(b"\r\n\r\n"), b""
    for line in head.lower().split(b"\r\n"):
        if line.startswith(b"content-length:"):
            body = await reader.readexactly(int(line.split(b":")[1]))
        elif line == b"transfer-encoding: chunked":
            while size := int(await reader.readline(), 16):
                body += (await reader.readexactly(size + 2))[:-2]
            await reader.readline()
    return head, body


@asynccontextmanager
async def server(talk, ssl=None):
    """Runs `talk(reader, writer)` on each connection, and gives the server's URL."""
    tasks = set()

    async def connected(reader, writer):
        tasks.add(asyncio.current_task())
        with suppress(ConnectionError, asyncio.IncompleteReadError, asyncio.CancelledError):
            await talk(reader, writer)
        writer.close()

    listening = await asyncio.start_server(connected, "127.0.0.1", 0, ssl=ssl, limit=2**20)
    try:
        yield f"http{'s' * bool(ssl)}://127.0.0.1:{listening.sockets[0].getsockname()[1]}"
    finally:
        listening.close()
        for task in tasks:
            task.cancel()


async def stream_then_close(reader, writer):
    """As llama.cpp does: the stream is complete and keeps the connection, which closes a moment later."""
    await read_message(reader)
    writer.write(STREAM + chunked(b"data: [DONE]\n\n"))
    await asyncio.sleep(0.01)


def answering(response=OK, requests=None):
    async def talk(reader, writer):
        while True:
            request = await read_message(reader)
            if requests is not None:
                requests.append(request)
            writer.write(response)

    return talk


class ListQueue:
    """Keeps what is sent in a list, as a reader would get it, unless it is told to fail or to hang."""

    heartbeat_interval = 0.05

    def __init__(self):
        self.messages, self.state = [], "up"

    async def send(self, messages):
        await until(lambda: self.state != "frozen")
        if self.state == "down":
            raise QueueUnavailable("told to fail")
        self.messages += map(codec.decode, map(codec.encode, messages))
        return []


class Front:
    """A running sidecar, and the means to call it."""

    def __init__(self, url, production, proxy, sampling, link_feed=None):
        self.queue, self.totals = ListQueue(), Totals()
        self.settings = SimpleNamespace(
            production=ProductionSettings(**{"url": url} | production),
            proxy=ProxySettings(**{"drain_timeout": 0.2, "flush_timeout": 0.5} | proxy),
            sampling=SamplingSettings(**{"rate": 1} | sampling),
        )
        self.counters = self.totals.counters()
        self.sidecar = Sidecar(
            *vars(self.settings).values(),
            self.queue,
            self.counters,
            Ceiling(),
            load_salt=load_salt,
            link_feed=link_feed,
        )
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self.writers = []

    async def open(self, data=b""):
        reader, writer = await asyncio.open_connection("127.0.0.1", self.port, limit=2**20)
        self.writers.append(writer)
        writer.write(data)
        return reader, writer

    async def ask(self, data):
        reader, writer = await self.open(data)
        answer = await read_message(reader)
        writer.close()
        return answer

    def sent(self, kind):
        return [message for message in self.queue.messages if type(message) is kind]

    async def samples(self, count=1):
        await until(lambda: len(self.sent(Sample)) >= count)
        return self.sent(Sample)


@asynccontextmanager
async def proxied(talk=None, *, ssl=None, prefix="", production=None, proxy=None, link_feed=None, **sampling):
    """A sidecar in front of `talk`. On the way out, its counters must add up."""
    async with server(talk or answering(), ssl) as url:
        front = Front(url + prefix, production or {}, proxy or {}, sampling, link_feed)
        await front.sidecar.start(front.listener)
        try:
            yield front
        finally:
            for writer in front.writers:
                writer.close()
            if not front.sidecar.relay.draining:
                await front.sidecar.stop()
        assert front.counters["sampled"] == len(front.sent(Sample)) + sum(front.counters.dropped().values())
        front.sidecar.publish_gauges()
        assert front.totals["capture_bytes"] == front.totals["buffer_bytes"] == 0
