"""Copies one request and its response as they pass between the server and the app."""

import re
import time

from shadow_asgi.asgi import Message, RawHeaders, Receive, Scope, Send, header
from shadow_asgi.exchanges import MAX_SAMPLE_SIZE, Drop, Exchange, decompressed
from shadow_asgi.outbox import Outbox
from shadow_asgi.sampling import Choice, target_of

# Each exchange is charged this many bytes of memory in addition to its headers and bodies.
_OVERHEAD = 2048
_HEADER_OVERHEAD = 128
# The official clients hang up on these events, often before the app has ended the body.
_LAST_EVENT = re.compile(
    rb'^data: ?\[DONE\]|"type": ?"(message_stop|response\.(completed|incomplete|failed))"'
    rb'|"type": ?"RUN_(FINISHED|ERROR)"|"final": ?true'
    rb'|"state": ?"TASK_STATE_(COMPLETED|FAILED|REJECTED|INPUT_REQUIRED|AUTH_REQUIRED)"',
    re.M,
)


class Capture:
    """A `receive` and a `send` that pass every message on as it comes, and keep a copy.

    Once the capture is finished or dropped it ignores all further messages, and the exchange itself goes on.
    """

    def __init__(self, scope: Scope, receive: Receive, send: Send, choice: Choice, outbox: Outbox) -> None:
        self._receive, self._send, self._outbox = receive, send, outbox
        self._started = time.perf_counter()
        headers = tuple(scope["headers"])
        self._exchange = Exchange(scope["method"], target_of(scope), headers, choice.policy.session_of(scope))
        self._choice = choice
        self._is_open = True
        self._has_response = False
        # An app need not read a request that has no body.
        self._has_whole_request = scope["method"] == "GET" and not _declares_body(headers)
        self._reserve(_OVERHEAD + len(self._exchange.target) + _size_of(headers))

    async def receive(self) -> Message:
        message = await self._receive()
        if message["type"] == "http.request":
            self._append(self._exchange.request_body, message)
            self._has_whole_request = not message.get("more_body")
            if self._has_whole_request:
                self._choose(has_response=False)
        elif message["type"] == "http.disconnect":
            self.client_left()
        return message

    async def send(self, message: Message) -> None:
        if self._is_open:
            try:
                self._copy_response(message)
            except (KeyError, TypeError, ValueError):
                # It is for the server to say what is wrong with a malformed message.
                self._drop(Drop.UNCHECKED)
        try:
            await self._send(message)
        except OSError:
            self.client_left()
            raise

    def app_ended(self) -> None:
        """Finishes the capture of an app that returned or raised. A response that is still open was cut."""
        self._finish(is_complete=not self._has_response)

    def client_left(self) -> None:
        """Drops the capture, unless the client had the whole answer.

        What an app sends after its client has gone may be cut short, and must not count against production.
        """
        if self._is_open and _ends_with_last_event(self._exchange.response_body):
            self._finish(is_complete=True)
        else:
            self._drop(Drop.CLIENT_LEFT)

    def _copy_response(self, message: Message) -> None:
        """Copies a message before it is sent, because outer middleware may change it in place."""
        exchange = self._exchange
        if message["type"] == "http.response.start":
            headers = message.get("headers", ())
            if not isinstance(headers, list | tuple):
                # An iterator can be read only once.
                headers = message["headers"] = list(headers)
            exchange.status, exchange.response_headers = message["status"], tuple(headers)
            self._has_response = True
            self._reserve(_size_of(headers))
        elif message["type"] == "http.response.body":
            self._append(exchange.response_body, message)
            if not message.get("more_body"):
                self._finish(is_complete=True)
        elif message["type"] in ("http.response.pathsend", "http.response.zerocopysend"):
            # The server sends a file itself, so the body never passes here.
            self._drop(Drop.UNCHECKED)

    def _append(self, body: bytearray, message: Message) -> None:
        data = message.get("body", b"")
        if self._reserve(len(data)):
            body += data

    def _reserve(self, size: int) -> bool:
        """Accounts for `size` more bytes, dropping the capture at a limit. Returns whether it is open."""
        if not self._is_open:
            return False
        if self._exchange.size + size > MAX_SAMPLE_SIZE:
            self._drop(Drop.TOO_LARGE)
        elif self._outbox.reserve(size):
            self._exchange.size += size
        else:
            self._drop(Drop.BUFFER_FULL)
        return self._is_open

    def _finish(self, *, is_complete: bool) -> None:
        if not self._has_whole_request:
            self._drop(Drop.REQUEST_INCOMPLETE)
        self._choose(has_response=True)
        if self._is_open:
            self._is_open = False
            if self._choice.is_taken is None:
                # The listener decides on this exchange, and so counts it too.
                self._exchange.is_sampled = False
                self._outbox.seen -= 1
            self._exchange.is_complete = is_complete
            self._exchange.latency = time.perf_counter() - self._started
            self._outbox.put(self._exchange)

    def _choose(self, *, has_response: bool) -> None:
        """Shows an undecided choice the bodies, and lets go of an exchange that is not a sample."""
        exchange, choice = self._exchange, self._choice
        if self._is_open and choice.is_taken is None:
            choice.read_request(_plain(exchange.request_body, exchange.request_headers))
            if has_response:
                choice.read_response(_plain(exchange.response_body, exchange.response_headers))
            if choice.is_taken is False:
                self._release(None)

    def _drop(self, reason: Drop) -> None:
        if self._is_open:
            self._release(reason if self._choice.counts_as_lost() else None)

    def _release(self, reason: Drop | None) -> None:
        self._is_open = False
        self._exchange.request_body.clear()
        self._exchange.response_body.clear()
        self._outbox.release(self._exchange, reason)


def _plain(body: bytearray, headers: RawHeaders) -> bytes | bytearray:
    """Returns a body without its Content-Encoding, or nothing if that cannot be undone."""
    encoding = header(headers, b"content-encoding")
    try:
        return decompressed(bytes(body), encoding.decode("latin-1").lower()) if encoding else body
    except ValueError:
        return b""


def _size_of(headers: RawHeaders) -> int:
    return sum(len(name) + len(value) + _HEADER_OVERHEAD for name, value in headers)


def _declares_body(headers: RawHeaders) -> bool:
    return header(headers, b"content-length") not in (None, b"0") or bool(
        header(headers, b"transfer-encoding")
    )


def _ends_with_last_event(stream: bytearray) -> bool:
    """Returns whether an event stream ends with a provider's final event, sent in full."""
    *events, unfinished = stream.replace(b"\r\n", b"\n").rsplit(b"\n\n", 2)
    return bool(events and not unfinished and _LAST_EVENT.search(events[-1]))
