"""HTTP/1.1 connections to the server behind a relay, in raw bytes.

aiohttp's client cannot be made faithful: it drops header bytes that are not UTF-8, discards what it has
received when a stream is cut, and gives no access to an upgraded connection.
"""

import asyncio
import ssl
from typing import cast

import httptools
from yarl import URL

from sampler.headers import RawHeaders
from sampler.settings import ProductionSettings

_MAX_HEAD = 256 * 1024
_MAX_UNREAD = 64 * 1024
_SWEEP_EVERY = 0.2
# llama.cpp closes a connection just after each event stream, unannounced. Such a connection is reused only
# after this delay, so that no request is sent while it closes.
_REUSE_DELAY_AFTER_STREAM = 0.25


class Connection(asyncio.Protocol):
    """A connection to the server, which carries one exchange at a time.

    `changed` raises TimeoutError once the server has been silent for too long, and ConnectionError once the
    connection is cut.
    """

    def __init__(self, upstream: "Upstream") -> None:
        self._upstream = upstream
        self._loop = asyncio.get_running_loop()
        self._parser = httptools.HttpResponseParser(self)
        self._parser.set_dangerous_leniencies(
            lenient_optional_cr_before_lf=True, lenient_spaces_after_chunk_size=True
        )
        self._waiter: asyncio.Future[None] | None = None
        self._writable = asyncio.Event()
        self._writable.set()
        self._error: OSError | None = None
        self._chunks: list[bytes] = []
        self._unread = 0
        self._reusable = False
        self.complete = True
        self.exchanges = 0
        self.active_at = self._loop.time()

    def start(self, request: bytes, *, head_only: bool) -> None:
        """Send a request, or its beginning."""
        self._head_only = head_only
        self._reusable = self.complete = self.awaits_client = False
        self.received = self.status = 0
        self.exchanges += 1
        self._transport.write(request)

    async def write(self, data: bytes) -> None:
        """Send more of the request. Blocks while the server is not reading."""
        if not self._transport.is_closing():
            self._transport.write(data)
            self.active_at = self._loop.time()
            await self._writable.wait()

    def changed(self) -> asyncio.Future[None]:
        """Return a future that resolves when more of the response has arrived or the connection has failed.

        Call this only once `take` has nothing left. Raises the connection's error if it has already failed.
        """
        if self._error:
            raise self._error
        self.active_at = self._loop.time()
        self._waiter = self._loop.create_future()
        return self._waiter

    def take(self) -> bytes:
        """Return the bytes of the body that have arrived since the last call."""
        data = b"".join(self._chunks)
        self._chunks.clear()
        if self._unread > _MAX_UNREAD and not self._transport.is_closing():
            self._transport.resume_reading()
        self._unread = 0
        return data

    def release(self, *, request_complete: bool) -> None:
        """End the exchange. Return the connection to the pool if it can be reused, and otherwise close it."""
        # Whatever one exchange left behind, in either direction, would become part of the next.
        clean = request_complete and self._writable.is_set() and not self._chunks
        if self._reusable and clean and not self._error:
            self.active_at = self._loop.time()
            if any(value.startswith(b"text/event-stream") for _, value in self.headers):
                self._loop.call_later(_REUSE_DELAY_AFTER_STREAM, self._return_to_pool)
            else:
                self._return_to_pool()
        elif self.status == 101:
            self._transport.close()
        else:
            self.abort(ConnectionAbortedError())

    def _return_to_pool(self) -> None:
        if not self._error:
            self._upstream.idle[self] = None

    def abort(self, error: OSError) -> None:
        """Close the connection at once. `changed` will raise this error, unless there was an earlier one."""
        self._error = self._error or error
        self._upstream.idle.pop(self, None)
        self._transport.abort()
        self._wake()

    @property
    def is_awaited(self) -> bool:
        """Whether the relay is waiting for the server, so that the idle timeout applies.

        It does not apply while the client is the one to send, nor to a tunnel, which may be silent for ever.
        """
        return self._waiter is not None and not self.awaits_client and self.status != 101

    def _wake(self) -> None:
        waiter, self._waiter = self._waiter, None
        if waiter is not None and not waiter.done():
            waiter.set_result(None)

    # The methods below are asyncio's transport callbacks.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._upstream.connections.add(self)

    def data_received(self, data: bytes) -> None:
        if self.complete:
            return self.abort(ConnectionError("sent bytes that nobody asked for"))
        self.received += len(data)
        try:
            if self.status == 101:
                self.on_body(data)
            else:
                self._parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            self.on_body(data[upgrade.args[0] :])
        except httptools.HttpParserError:
            self.abort(ConnectionError("sent a response that is not valid HTTP"))
        if not self.status and self.received > _MAX_HEAD:
            self.abort(ConnectionError(f"sent more than {_MAX_HEAD >> 10} KiB of headers"))
        return self._wake()

    def connection_lost(self, error: Exception | None) -> None:
        self._upstream.connections.discard(self)
        if not (self.complete or error or self._error) and self.status and self._ends_by_closing():
            self.complete = True
        self._writable.set()
        self.abort(ConnectionResetError("closed the connection"))

    def _ends_by_closing(self) -> bool:
        """Return whether the response states no framing, so that closing the connection ends its body."""
        names = {name.lower() for name, _ in self.headers}
        return names.isdisjoint((b"content-length", b"transfer-encoding"))

    def pause_writing(self) -> None:
        self._writable.clear()

    def resume_writing(self) -> None:
        self._writable.set()

    # The methods below are httptools' parser callbacks.

    def on_message_begin(self) -> None:
        if self.complete:
            raise ConnectionError("a second response")
        self.reason = b""
        self.headers: RawHeaders = []

    def on_status(self, reason: bytes) -> None:
        self.reason += reason

    def on_header(self, name: bytes, value: bytes) -> None:
        if not self.status:
            self.headers.append((name, value))

    def on_headers_complete(self) -> None:
        status = self._parser.get_status_code()
        if status >= 200 or status == 101:
            self.status = status
            # A response to HEAD ends here. The parser would wait for the body that the headers describe, so
            # the connection cannot be reused.
            self.complete = self._head_only

    def on_body(self, data: bytes) -> None:
        self._chunks.append(data)
        self._unread += len(data)
        # Reading is paused once, by the chunk that crosses the limit.
        if self._unread > _MAX_UNREAD >= self._unread - len(data):
            self._transport.pause_reading()

    def on_message_complete(self) -> None:
        if self.status >= 200:
            self.complete = True
            self._reusable = self._parser.should_keep_alive()


class Upstream:
    """A pool of connections to one server, without a limit on their number."""

    def __init__(self, settings: ProductionSettings) -> None:
        assert settings.url
        self.settings = settings
        self._url = URL(settings.url)
        self.host = str(self._url.host_port_subcomponent).encode()
        self.gets_client_host = settings.gets_client_host
        self.prefix = self._url.raw_path.rstrip("/").encode()
        self.connections: set[Connection] = set()
        # The idle connections, in the order of their release. The dict serves as an ordered set.
        self.idle: dict[Connection, None] = {}
        self._tls = ssl.create_default_context() if self._url.scheme == "https" else None
        self._loop = asyncio.get_running_loop()
        self._sweeping = False

    def reuse(self) -> Connection | None:
        """Take the most recently used idle connection, or return None if there is no fresh one."""
        if self.idle:
            connection, _ = self.idle.popitem()
            if self._loop.time() - connection.active_at < self.settings.keepalive_timeout:
                return connection
            connection.abort(ConnectionAbortedError())
        return None

    async def connect(self) -> Connection:
        """Open a new connection. Raises OSError, which is a TimeoutError after `connect_timeout`."""
        async with asyncio.timeout(self.settings.connect_timeout):
            _, connection = await self._loop.create_connection(
                lambda: Connection(self), str(self._url.raw_host), self._url.port or 0, ssl=self._tls
            )
        if not self._sweeping:
            self._sweep()
        return connection

    def _sweep(self) -> None:
        """Abort the connections that have been idle or silent for too long, and schedule the next sweep.

        One timer serves all connections, because a timer for each read would cost more than the read.
        """
        now = self._loop.time()
        for connection in list(self.connections):
            silent_for = now - connection.active_at
            if connection in self.idle:
                if silent_for > self.settings.keepalive_timeout:
                    connection.abort(ConnectionAbortedError())
            elif silent_for > self.settings.idle_timeout and connection.is_awaited:
                connection.abort(TimeoutError())
        self._sweeping = bool(self.connections)
        if self._sweeping:
            self._loop.call_later(_SWEEP_EVERY, self._sweep)
