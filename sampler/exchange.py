"""One request and its response, passed between a client and the server behind the relay."""

import asyncio
from http import HTTPStatus
from typing import Protocol

import orjson
from aiohttp import HttpVersion11, StreamReader, hdrs, web

from sampler.headers import RawHeaders, chunk, end_to_end, serialize
from sampler.messages import Ending
from sampler.upstream import Connection, Upstream

_SAFE_METHODS = frozenset(["GET", "HEAD", "OPTIONS"])
_UPGRADE = [(b"Connection", b"Upgrade"), (b"Upgrade", b"websocket")]
_CHUNKED = (b"Transfer-Encoding", b"chunked")
_CLOSE = (b"Connection", b"close")


class Tap(Protocol):
    """An observer that sees the bytes of one exchange once they are passed on. It must not wait or raise."""

    def request_data(self, data: bytes, *, last: bool) -> None: ...

    def response_start(self, status: int, headers: RawHeaders) -> None: ...

    def response_data(self, data: bytes) -> None: ...

    def response_end(self, ending: Ending) -> None: ...

    def close(self) -> None:
        """End the observation. This is always called, and last. Without `response_end`, the client left."""


class ClientFailed(Exception):
    """The client stalled, left or sent a broken body."""


class _Pipe:
    """A substitute for aiohttp's WebSocket parser, which passes the bytes on without reading them."""

    def __init__(self, reader: StreamReader) -> None:
        self._reader = reader
        self.feed_eof = reader.feed_eof

    def feed_data(self, data: bytes) -> tuple[bool, bytes]:
        self._reader.feed_data(data)
        return False, b""


class Exchange:
    """One request on its way to the server, and its response on its way back to the client."""

    def __init__(
        self, request: web.BaseRequest, transport: asyncio.Transport, tap: Tap | None, client_timeout: float
    ) -> None:
        self.transport = transport
        self.keep_alive = request.keep_alive
        # Whether the response has begun, after which an error can no longer be sent in its place.
        self.responding = False
        self._request = request
        self._tap = tap
        self._client_timeout = client_timeout
        self._request_read = False
        self._client_failed = False
        self._upload: asyncio.Task[None] | None = None

    async def forward(
        self, upstream: Upstream, target: bytes, headers: RawHeaders, body: bytes, *, upgrade: bool
    ) -> None:
        """Send the request to the server, and stream the server's response to the client.

        `body` is the part of the request's body that has already been read. Raises OSError when the server
        fails, and ClientFailed when the client does.
        """
        request = self._request
        chunked = hdrs.TRANSFER_ENCODING in request.headers
        if chunked:
            headers.append((_CHUNKED[0], request.headers[hdrs.TRANSFER_ENCODING].encode(errors="replace")))
        if upgrade:
            headers += _UPGRADE
        first_line = b"%b %b HTTP/1.1" % (request.method.encode(), target)

        connection = upstream.reuse() or await upstream.connect()
        try:
            body += request.content.read_nowait()
            self._request_read = last = request.content.at_eof()
            opening = serialize(first_line, headers, chunk(body, last=last) if chunked else body)
            connection.start(opening, head_only=request.method == "HEAD")
            if self._tap:
                self._tap.request_data(body, last=last)
            if not last:
                self._upload = asyncio.create_task(self._send_body(connection, chunked))
            while not connection.status:
                try:
                    await connection.changed()
                except ConnectionError:
                    # The server may have closed a reused connection just as the request was sent. Only a
                    # request with a safe method can be repeated.
                    stale = connection.exchanges > 1 and not connection.received
                    if not (stale and last and request.method in _SAFE_METHODS):
                        raise
                    connection = await upstream.connect()
                    connection.start(opening, head_only=request.method == "HEAD")
            del body, opening  # Free the request now, because a streamed response can last for minutes.
            await self._send_response(connection, upgrade)
        except OSError:
            if self._client_failed:
                raise ClientFailed from None
            raise
        finally:
            connection.release(request_complete=self._request_read)
            if self._upload:
                self._upload.cancel()

    async def _send_body(self, connection: Connection, chunked: bool) -> None:
        """Stream the rest of the request's body to the server, while the response is awaited."""
        try:
            while not self._request_read:
                connection.awaits_client = True
                data = await self._read_body()
                connection.awaits_client = False
                await connection.write(chunk(data, last=self._request_read) if chunked else data)
        except ClientFailed:
            self._client_failed = True
            connection.abort(ConnectionAbortedError())

    async def _read_body(self) -> bytes:
        try:
            async with asyncio.timeout(self._client_timeout):
                data = await self._request.content.readany()
        except (OSError, web.RequestPayloadError) as error:
            raise ClientFailed from error
        self._request_read = self._request.content.at_eof()
        if self._tap:
            self._tap.request_data(data, last=self._request_read)
        return data

    async def _send_response(self, connection: Connection, upgrade: bool) -> None:
        request, tap, status = self._request, self._tap, connection.status
        headers, has_length = end_to_end(connection.headers)
        if tap:
            tap.response_start(status, headers[:])
        chunked = False
        if status == 101:
            if not upgrade:
                raise ConnectionError("switched protocols unasked")
            self.keep_alive = False
            self._upload = asyncio.create_task(self._tunnel(connection))
            headers += _UPGRADE
        else:
            if not (has_length or status in (204, 304) or request.method == "HEAD"):
                chunked = request.version == HttpVersion11
                self.keep_alive &= chunked
            headers += self._framing(chunked)

        head = serialize(b"HTTP/1.1 %d %b" % (status, connection.reason), headers)
        self.responding = True
        while True:
            data, last = connection.take(), connection.complete
            if self.transport.is_closing():
                raise ClientFailed
            self.transport.write(head + (chunk(data, last=last) if chunked else data))
            head = b""
            if tap and data:
                tap.response_data(data)
            if last:
                break
            if request.protocol.writing_paused:
                await self._drain()
            else:
                await connection.changed()
        if tap:
            tap.response_end(Ending.COMPLETE)
        if request.protocol.writing_paused:
            await self._drain()

    def _framing(self, chunked: bool) -> RawHeaders:
        """Return the response's Transfer-Encoding and Connection headers, and settle `keep_alive`."""
        headers = [_CHUNKED] if chunked else []
        # After an early answer the client may never send the rest of its body, so the connection is closed.
        self.keep_alive &= self._request.content.is_eof()
        if not self.keep_alive:
            headers.append(_CLOSE)
        elif self._request.version != HttpVersion11:
            headers.append((b"Connection", b"keep-alive"))
        return headers

    async def _drain(self) -> None:
        """Wait for a slow client to read what was written. Raises ClientFailed if it stalls or leaves."""
        try:
            async with asyncio.timeout(self._client_timeout):
                await self._request.writer.drain()
        except OSError as error:
            raise ClientFailed from error

    async def _tunnel(self, connection: Connection) -> None:
        """Pass the client's bytes to the server after a WebSocket upgrade."""
        reader = StreamReader(self._request.protocol, 2**16, loop=asyncio.get_running_loop())
        self._request.protocol.set_parser(_Pipe(reader))  # type: ignore[arg-type]
        async for data in reader.iter_any():
            await connection.write(data)

    def answer(self, status: HTTPStatus, message: str) -> None:
        """Send an error in the server's place, in a JSON shape that model clients can show."""
        body = orjson.dumps({"error": {"type": "proxy_error", "message": message}})
        headers = [(b"Content-Type", b"application/json"), (b"Content-Length", b"%d" % len(body))]
        if self._tap:
            self._tap.response_start(status.value, headers)
            self._tap.response_data(body)
        if not self.transport.is_closing():
            first_line = b"HTTP/1.1 %d %b" % (status, status.phrase.encode())
            sent = b"" if self._request.method == "HEAD" else body
            self.transport.write(serialize(first_line, headers + self._framing(False), sent))

    async def finish_reading(self) -> None:
        """Show the tap the rest of a request that was answered before it was read."""
        if self._upload:
            await asyncio.wait([self._upload])
        while not self._request_read:
            await self._read_body()

    @property
    def has_unread_request(self) -> bool:
        return not self._request_read
