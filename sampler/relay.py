"""A reverse proxy that changes no byte of a message, and shows each exchange to an observer."""

import asyncio
import logging
import socket
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from http import HTTPStatus

import structlog
from aiohttp import HttpVersion11, hdrs, web
from aiohttp.http import HttpProcessingError

from sampler.exchange import ClientFailed, Exchange, Tap
from sampler.headers import RawHeaders, end_to_end
from sampler.messages import Ending
from sampler.settings import ProductionSettings, ProxySettings
from sampler.upstream import Upstream

log = structlog.get_logger()

# An observer is given a request, its target and the headers about to be sent on, to which it may add. It
# returns a tap if it wants to see the exchange.
Observer = Callable[[web.BaseRequest, bytes, RawHeaders], Tap | None]
# A screen may read the start of a body, and refuse the request, before any of it is sent on. It returns the
# bytes that it read.
Screen = Callable[[web.BaseRequest], Awaitable[bytes]]
# A preparer may read the start of a request's body, and add to its headers, before either is sent on.
# It returns the bytes that it read, and never waits for any.
Preparer = Callable[[web.BaseRequest, Tap | None, RawHeaders], bytes]

_MAX_LINE = 64 * 1024
_MAX_HEADERS = 512


def _is_safe_to_log(record: logging.LogRecord) -> bool:
    """Filter out aiohttp's reports of malformed requests, which quote a line that may hold a credential."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))


_server_log = logging.getLogger(__name__)
_server_log.addFilter(_is_safe_to_log)


class _AlreadySent(web.StreamResponse):
    """A response that tells aiohttp that everything is written, so that it adds no headers of its own."""

    def __init__(self, keep_alive: bool) -> None:
        super().__init__()
        self._keep_alive = keep_alive

    async def prepare(self, request: web.BaseRequest) -> None:
        pass

    async def write_eof(self, data: bytes = b"") -> None:
        pass


_KEEP, _CLOSE = _AlreadySent(keep_alive=True), _AlreadySent(keep_alive=False)


class Relay:
    """A reverse proxy in front of one server.

    Each request is shown to `observer`, which may refuse it by raising an HTTPException. A WebSocket upgrade
    is shown to `on_upgrade` instead.
    """

    def __init__(
        self,
        target: ProductionSettings,
        limits: ProxySettings,
        observer: Observer,
        on_upgrade: Observer = lambda *_: None,
        screen: Screen | None = None,
        prepare: Preparer | None = None,
    ) -> None:
        self._upstream = Upstream(target)
        self._limits = limits
        self._observer = observer
        self._on_upgrade = on_upgrade
        self._screen = screen
        self._prepare = prepare
        self._open: dict[web.RequestHandler, Exchange] = {}
        self._next_warning_at = 0.0
        self.draining = False
        self._server = web.Server(
            self._handle,
            handler_cancellation=True,
            auto_decompress=False,
            access_log=None,
            logger=_server_log,
            keepalive_timeout=limits.keepalive_timeout,
            max_line_size=_MAX_LINE,
            max_field_size=_MAX_LINE,
            max_headers=_MAX_HEADERS,
            read_bufsize=2**16,
        )

    @property
    def open_requests(self) -> int:
        return len(self._open)

    def reconfigure(self, target: ProductionSettings, limits: ProxySettings) -> None:
        """Apply new settings to later requests. Open exchanges keep the settings that they began with."""
        self._limits = limits
        if target != self._upstream.settings:
            self._upstream = Upstream(target)

    async def start(self, listener: socket.socket) -> None:
        loop = asyncio.get_running_loop()
        self._listening = await loop.create_server(self._server, sock=listener, backlog=socket.SOMAXCONN)

    async def drain(self, seconds: float | None = None) -> None:
        """Stop accepting, let open exchanges end, and cut those that outlast `seconds` or `drain_timeout`."""
        self.draining = True
        self._listening.close()
        for exchange in self._open.values():
            exchange.keep_alive = False
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds or self._limits.drain_timeout):
                while self._server.connections:
                    # A request that is already on its way gets a moment to arrive.
                    await asyncio.sleep(0.1)
                    for client in self._server.connections:
                        if client not in self._open:
                            client.force_close()
        if self._open:
            log.warning("cutting exchanges that outlasted proxy.drain_timeout", count=len(self._open))
        for exchange in list(self._open.values()):
            exchange.transport.abort()

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        transport, upstream = request.transport, self._upstream
        if transport is None:
            return _CLOSE
        if request.method == "CONNECT":
            return web.Response(status=HTTPStatus.NOT_IMPLEMENTED, text="This is a reverse proxy.\n")
        path = request.raw_path
        if path[0] not in "/*":
            # The client sent an absolute URL, of which only the path and the query are passed on.
            path = request.rel_url.raw_path_qs or "/"
        target = path.encode(errors="surrogateescape")
        headers, _ = end_to_end(request.raw_headers, request=True)
        upgrade = hdrs.UPGRADE in request.headers and request.headers[hdrs.UPGRADE].lower() == "websocket"
        if hdrs.EXPECT in request.headers and request.version == HttpVersion11:
            transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        body = await self._screen(request) if self._screen else b""
        observer = self._on_upgrade if upgrade else self._observer
        tap = observer(request, target, headers)
        exchange = self._open[request.protocol] = Exchange(
            request, transport, tap, self._limits.client_timeout
        )
        if self.draining:
            exchange.keep_alive = False
        try:
            if self._prepare:
                body += self._prepare(request, tap, headers)
            if target != b"*":
                target = upstream.prefix + target
            try:
                await exchange.forward(
                    upstream,
                    target,
                    _with_forwarding_headers(request, headers, upstream),
                    body,
                    upgrade=upgrade,
                )
            except OSError as error:
                ending = self._report_failure(exchange, error)
                if tap:
                    tap.response_end(ending)
            if tap and exchange.has_unread_request:
                await exchange.finish_reading()
        except ClientFailed:
            transport.abort()
        except Exception:
            # aiohttp would write its own 500, perhaps in the middle of a body.
            log.exception("relay failed")
            transport.abort()
        finally:
            del self._open[request.protocol]
            if tap:
                tap.close()
        return _KEEP if exchange.keep_alive else _CLOSE

    def _report_failure(self, exchange: Exchange, error: OSError) -> Ending:
        """Tell the client that the server failed, as far as HTTP still allows, and return the ending."""
        timed_out = isinstance(error, TimeoutError)
        now = time.monotonic()
        if now > self._next_warning_at:
            self._next_warning_at = now + 10
            log.warning("upstream failed", url=self._upstream.settings.url, error=str(error) or "timed out")
        if exchange.responding:
            # The connection is closed before the end of the body, so that the client sees a cut stream.
            exchange.keep_alive = False
            exchange.transport.close()
            return Ending.TIMEOUT if timed_out else Ending.CUT
        if timed_out:
            exchange.answer(HTTPStatus.GATEWAY_TIMEOUT, "The upstream server did not answer in time.")
            return Ending.TIMEOUT
        exchange.answer(
            HTTPStatus.BAD_GATEWAY, "The upstream server could not be reached, or gave no answer."
        )
        return Ending.UNREACHABLE


def _with_forwarding_headers(request: web.BaseRequest, headers: RawHeaders, upstream: Upstream) -> RawHeaders:
    """Add Host and X-Forwarded-*, keeping what an earlier proxy has said."""
    incoming = request.headers
    host = incoming.get(hdrs.HOST, "").encode(errors="surrogateescape")
    hops = ", ".join([*incoming.getall(hdrs.X_FORWARDED_FOR, ()), request.remote or "unknown"])
    sent = [
        (b"Host", host if host and upstream.gets_client_host else upstream.host),
        *headers,
        (b"X-Forwarded-For", hops.encode(errors="surrogateescape")),
    ]
    if host and hdrs.X_FORWARDED_HOST not in incoming:
        sent.append((b"X-Forwarded-Host", host))
    if hdrs.X_FORWARDED_PROTO not in incoming:
        sent.append((b"X-Forwarded-Proto", b"http"))
    return sent
