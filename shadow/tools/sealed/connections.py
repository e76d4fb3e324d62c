"""Brings each of a candidate's connections to plain HTTP, and notes where it was going.

A connection may begin with the seal's line `DESTINATION host:port`, then with CONNECT, then with TLS. Each is
optional. No byte is ever relayed as it is, so what is not HTTP goes nowhere.
With `REFUSED host:port` alone, the seal reports a connection that was never made.
"""

import asyncio
import logging
import re
import socket
import ssl
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass

from aiohttp import web
from aiohttp.http import HttpProcessingError

from shadow.config.reach import HOST, Destination
from shadow.tools.sealed.authority import Authority
from shadow.tools.tried import Obstacle

_LONGEST_HEAD = 2**16
_TLS_HANDSHAKE = b"\x16"
_REQUEST_LINE = re.compile(rb"[A-Z-]{3,20} (/|\*|https?://)", re.IGNORECASE)
_ADDRESS = re.compile(rf"(?:({HOST})|\[([0-9A-Fa-f:.]{{2,45}})\])?(?::(\d{{1,5}}))?")
# A client may connect well before it asks. But mail and some databases wait for the server to speak first.
_SILENCE_SECONDS, _SILENCE_IF_UNDECLARED = 120, 1
_POLL_SECONDS = 0.005
_MAX_HOSTS = 1000
_NO_NAME = "unnamed.invalid"

_server_log = logging.getLogger(__name__)


def _is_not_a_parsing_error(record: logging.LogRecord) -> bool:
    """Such an error quotes the request, with any credential in it. The client is told of it by a 400."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))


_server_log.addFilter(_is_not_a_parsing_error)


@dataclass(slots=True)
class Connection:
    """What is known of a connection's destination before its requests are read."""

    host: str = ""
    port: int = 0
    is_tls: bool = False
    is_local: bool = True
    has_asked: bool = False

    @property
    def destination(self) -> Destination:
        return Destination(self.host, self.port or (443 if self.is_tls else 80))

    @property
    def scheme(self) -> str:
        return "https" if self.is_tls else "http"

    def learn(self, address: str) -> None:
        """Takes what is still unknown from `host:port`. An address that is not well formed tells nothing."""
        if parts := _ADDRESS.fullmatch(address):
            name, ipv6, port = parts.groups("")
            self.host = self.host or (name or ipv6).lower().rstrip(".")
            self.port = self.port or int(port or 0)


Handler = Callable[[Connection, web.BaseRequest], Awaitable[web.StreamResponse]]


class Connections(web.Server):
    """An HTTP server for the sockets that it is handed. `on_obstacle` hears of those that it cannot read."""

    def __init__(
        self,
        authority: Authority,
        handler: Handler,
        is_declared: Callable[[Destination], bool],
        on_obstacle: Callable[[Connection, Obstacle], None],
    ) -> None:
        super().__init__(
            self._handle,
            handler_cancellation=True,
            access_log=None,
            logger=_server_log,
            auto_decompress=False,
            max_line_size=_LONGEST_HEAD,
            max_field_size=_LONGEST_HEAD,
        )
        self._authority, self._handler = authority, handler
        self._is_declared, self._on_obstacle = is_declared, on_obstacle
        self._known: dict[web.RequestHandler, Connection] = {}
        # The hosts for which some client has accepted the gateway's certificate.
        self._trusting: set[str] = set()

    async def serve(self, client: socket.socket, *, is_local: bool = True) -> None:
        """Takes the socket over. Returns once HTTP is being served on it, or it has been closed."""
        connection = Connection(is_local=is_local)
        client.setblocking(False)
        with client, suppress(OSError):
            start = await self._read_preamble(client, connection)
            if start.startswith(_TLS_HANDSHAKE):
                await self._serve_tls(client, connection)
            elif _REQUEST_LINE.match(start) and not start.startswith(b"PRI *"):
                await self._serve_http(client, connection, None)
            elif start:
                self._on_obstacle(connection, Obstacle.NOT_HTTP)

    def abort_all(self) -> None:
        self._known.clear()
        for handler in self.connections:
            if handler.transport:
                handler.transport.abort()

    def connection_lost(self, handler: web.RequestHandler, exc: BaseException | None = None) -> None:
        connection = self._known.pop(handler, None)
        if connection and connection.is_tls and not connection.has_asked:
            self._closed_unused(connection)
        super().connection_lost(handler, exc)

    def _closed_unused(self, connection: Connection) -> None:
        """Takes it for distrust, of which some clients say nothing, unless the host has been asked before."""
        if connection.host not in self._trusting:
            self._on_obstacle(connection, Obstacle.UNTRUSTED)

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        connection = self._known.get(request.protocol, Connection())
        connection.has_asked = True
        if connection.is_tls and len(self._trusting) < _MAX_HOSTS:
            self._trusting.add(connection.host)
        return await self._handler(connection, request)

    async def _read_preamble(self, client: socket.socket, connection: Connection) -> bytes:
        """Reads the seal's line and CONNECT. Returns the bytes that come next, and leaves them unread."""
        start = await self._peek(client, connection)
        if start.startswith(b"REFUSED "):
            connection.learn(_second_word(await _read_until(client, b"\r\n")))
            self._on_obstacle(connection, Obstacle.CLOSED_PORT)
            return b""
        if start.startswith(b"DESTINATION "):
            connection.learn(_second_word(await _read_until(client, b"\r\n")))
            start = await self._peek(client, connection)
        if start.startswith(b"CONNECT "):
            # What the seal saw was only the address of a proxy.
            connection.host, connection.port = "", 0
            connection.learn(_second_word(await _read_until(client, b"\r\n\r\n")))
            await asyncio.get_running_loop().sock_sendall(client, b"HTTP/1.1 200 OK\r\n\r\n")
            start = await self._peek(client, connection)
        return start

    async def _peek(self, client: socket.socket, connection: Connection) -> bytes:
        """Waits for enough bytes to tell the protocol by. Returns none if the client leaves or is silent."""
        destination = connection.destination
        is_other_service = destination.port not in (80, 443) and not self._is_declared(destination)
        try:
            async with asyncio.timeout(_SILENCE_IF_UNDECLARED if is_other_service else _SILENCE_SECONDS):
                start = await _peek(client)
            with suppress(TimeoutError):
                async with asyncio.timeout(_SILENCE_IF_UNDECLARED):
                    while re.fullmatch(rb"[A-Z-]{1,20}( [htps:/]{0,7})?", start) and start[-2:] != b" /":
                        await asyncio.sleep(_POLL_SECONDS)
                        start = await _peek(client)
        except TimeoutError:
            if is_other_service:
                self._on_obstacle(connection, Obstacle.NOT_HTTP)
            return b""
        return start

    async def _serve_tls(self, client: socket.socket, connection: Connection) -> None:
        def choose_certificate(
            tls: ssl.SSLSocket | ssl.SSLObject, server_name: str | None, _: object
        ) -> None:
            connection.learn(server_name or "")
            is_valid_name = server_name and re.fullmatch(HOST, server_name)
            name = server_name if is_valid_name else connection.host
            tls.context = self._authority.context_for(name or _NO_NAME)

        connection.is_tls = True
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.set_alpn_protocols(["http/1.1"])
        context.sni_callback = choose_certificate
        try:
            await self._serve_http(client, connection, context)
        except ssl.SSLError:
            self._on_obstacle(connection, Obstacle.UNTRUSTED)
        except OSError:
            self._closed_unused(connection)

    async def _serve_http(
        self, client: socket.socket, connection: Connection, context: ssl.SSLContext | None
    ) -> None:
        protocol = self()
        self._known[protocol] = connection
        try:
            await asyncio.get_running_loop().connect_accepted_socket(
                lambda: protocol, client.dup(), ssl=context
            )
        except BaseException:
            self._known.pop(protocol, None)
            raise


def _second_word(head: bytes) -> str:
    words = head.decode("latin-1").split()
    return words[1] if len(words) > 1 else ""


async def _peek(client: socket.socket) -> bytes:
    """Waits until there are bytes to read or the client has left, and returns them without taking them."""
    loop = asyncio.get_running_loop()
    while True:
        with suppress(BlockingIOError):
            return client.recv(_LONGEST_HEAD, socket.MSG_PEEK)
        readable = asyncio.Event()
        loop.add_reader(client.fileno(), readable.set)
        try:
            await readable.wait()
        finally:
            loop.remove_reader(client.fileno())


async def _read_until(client: socket.socket, end: bytes) -> bytes:
    """Reads up to `end` and no further. Raises OSError if it does not come."""
    head = b""
    async with asyncio.timeout(_SILENCE_SECONDS):
        while not head.endswith(end):
            waiting = await _peek(client)
            if not waiting or len(head) > _LONGEST_HEAD:
                raise ConnectionError
            before, found, _ = (head + waiting).partition(end)
            head += client.recv(len(before + found) - len(head))
    return head
