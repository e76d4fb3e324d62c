"""What the middleware's tests share: a scripted listener, and a way to call an ASGI app with no server."""

import asyncio
import json
import threading

from aiohttp import web

from shadow.sources.exchanges import read_exchange_with_credentials

CHAT = "/v1/chat/completions"
START = {"type": "http.response.start", "status": 200, "headers": [(b"content-type", b"text/plain")]}


class ScriptedListener:
    """Keeps the records that it takes, and those that it answers with another status."""

    def __init__(self, services, port=0):
        self.taken, self.refused, self.authorization = [], [], None
        self.status, self.max_size = 200, 2**30
        self.called, self.thawed = threading.Event(), threading.Event()
        self.thawed.set()
        app = web.Application(client_max_size=2**30)
        app.router.add_post("/exchanges", self._handle)
        self.url = services.serve(app, port)

    async def _handle(self, request):
        self.called.set()
        while not self.thawed.is_set():
            await asyncio.sleep(0.01)
        body, self.authorization = await request.read(), request.headers.get("Authorization")
        status = 413 if len(body) > self.max_size else self.status
        (self.taken if status == 200 else self.refused).extend(map(json.loads, body.splitlines()))
        return web.json_response({}, status=status)

    @property
    def exchanges(self):
        return [record for record in self.taken if "counts" not in record]

    @property
    def samples(self):
        """The exchanges as the real listener reads them, before it removes any credential itself."""
        return [read_exchange_with_credentials(record) for record in self.exchanges]

    @property
    def seen(self):
        return sum(record["counts"]["seen"] for record in self.taken if "counts" in record)

    @property
    def dropped(self):
        totals = {}
        for record in self.taken:
            for reason, count in record.get("counts", {}).get("dropped", {}).items():
                totals[reason] = totals.get(reason, 0) + count
        return totals


def chunk(body, more=False):
    return {"type": "http.response.body", "body": body, "more_body": more}


def answering(*messages):
    """An app that reads the request, and then sends these messages or raises these errors."""

    async def app(scope, receive, send):
        while (await receive()).get("more_body"):
            pass
        for message in messages or (START, chunk(b"ok")):
            if isinstance(message, BaseException):
                raise message
            await (receive() if message == "listen" else send(message))

    return app


def scope_of(target=CHAT, headers=(), method="POST", **fields):
    path, _, query = target.partition("?")
    raw_headers = [(name.lower().encode(), value.encode()) for name, value in dict(headers).items()]
    request = {"method": method, "path": path, "raw_path": path.encode(), "query_string": query.encode()}
    return {"type": "http", **request, "headers": raw_headers, **fields}


async def call(app, *pieces, sent=None, **request):
    """Returns what the app sent. After the request's pieces, the client disconnects if the app listens."""
    sent = [] if sent is None else sent
    *first, last = pieces or [b"{}"]
    incoming = [{"type": "http.request", "body": piece, "more_body": True} for piece in first]
    incoming.append({"type": "http.request", "body": last})

    async def receive():
        return incoming.pop(0) if incoming else {"type": "http.disconnect"}

    async def send(message):
        sent.append(message)

    await app(scope_of(**request), receive, send)
    return sent
