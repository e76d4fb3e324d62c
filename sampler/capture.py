"""Copies one exchange into a sample, within a bound on memory."""

import re
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

import orjson

from sampler import codec
from sampler.codec import Packed, Wire
from sampler.decision import Decision
from sampler.headers import RawHeaders, content_encoding
from sampler.key_scan import KeyScan
from sampler.messages import Drop, Ending, Sample
from sampler.routes import Body, Route
from sampler.sampling import digest

if TYPE_CHECKING:
    from sampler.observer import Sampler

_Body = bytes | bytearray

_MAX_ARRIVALS = 256
# A key that a stream issues is looked for in this many of its first chunks, and again at its end.
_EARLY_CHUNKS = 3
_EARLY_SIZE = 64 * 1024
# Each open capture is charged this many bytes of memory in addition to its bodies.
_OVERHEAD = 2048
# The official clients hang up on these events, often before the end of the body has reached them.
_LAST_EVENT = re.compile(
    rb'^data: ?\[DONE\]|"type": ?"(message_stop|response\.(completed|incomplete|failed))"'
    rb'|"type": ?"RUN_(FINISHED|ERROR)"|"final": ?true'
    rb'|"state": ?"TASK_STATE_(COMPLETED|FAILED|REJECTED|INPUT_REQUIRED|AUTH_REQUIRED)"',
    re.M,
)


class Capture:
    """The `Tap` that copies one exchange into a sample.

    Once the capture is dropped it ignores all further data, and the exchange itself goes on.
    """

    def __init__(
        self, sampler: "Sampler", method: str, target: bytes, headers: RawHeaders, host: str | None
    ) -> None:
        self.id = next(sampler.ids)
        self.captured_at = time.time()
        self._started = time.perf_counter()
        self._sampler = sampler
        self._version = sampler.version
        self._method, self._target, self._headers = method, target, headers
        # A Host that is not ASCII could not be sent again in a replay.
        self._host = host if host and host.isascii() else None
        self.decision = Decision(sampler.selector, self._on_decision)
        # The route and the key in the request's head, for as long as the body is still to be read.
        self._unread: tuple[Route, str | None] | None = None
        # Called once the decision has had the request's body.
        self.on_request_read: Callable[[], None] | None = None
        # Set if the capture was dropped before its body had named its conversation.
        self._scan: KeyScan | None = None
        self._is_closed = False
        self._request: _Body = b""
        self._response: _Body = b""
        self._request_complete = False
        self._status = 0
        self._response_headers: RawHeaders = []
        self._arrivals: list[tuple[int, float]] = []
        self._ending: Ending | None = None
        self._size = _OVERHEAD
        self._is_open = True
        sampler.open[self] = None
        sampler.held_bytes += _OVERHEAD

    @property
    def awaits_body(self) -> bool:
        return self._unread is not None

    def await_body(self, route: Route, named_key: str | None) -> None:
        """Leave the decision until the request's body has arrived."""
        self._unread = route, named_key
        self._sampler.undecided[self] = None

    def read_request(self, body: _Body) -> None:
        """Give the decision the request's whole body, unless it has had that."""
        if self._unread:
            (route, named_key), self._unread = self._unread, None
            turn = self._sampler.policy.turn_in(route, named_key, body, content_encoding(self._headers))
            if turn is None and route.body is Body.ONLY_ADK:
                self._sampler.unsampled.count(self._method, self._target)
            self.decision.read_request(turn)
            on_read, self.on_request_read = self.on_request_read, None
            if on_read:
                on_read()

    def request_data(self, data: bytes, *, last: bool) -> None:
        if not self._reserve(len(data)):
            self._scan_for_key(data, last=last)
            return
        self._request = _appended(self._request, data) if self._request else data
        self._request_complete = last
        if last:
            self.read_request(self._request)

    def response_start(self, status: int, headers: RawHeaders) -> None:
        self._status, self._response_headers = status, headers

    def response_data(self, data: bytes) -> None:
        if self._reserve(len(data)):
            self._response = _appended(self._response, data) if self._response else data
            self._latency = time.perf_counter() - self._started
            if len(self._arrivals) < _MAX_ARRIVALS:
                self._arrivals.append((len(self._response), self._latency))
            is_early = len(self._arrivals) <= _EARLY_CHUNKS and len(self._response) <= _EARLY_SIZE
            if is_early and self.decision.awaits_key and (key := self._issued()):
                self.decision.read_response(key)
                self._release_if_unwanted()

    def response_end(self, ending: Ending) -> None:
        self._ending, self._latency = ending, time.perf_counter() - self._started

    def close(self) -> None:
        """Finish the capture if the request and the response have both ended, and otherwise drop it."""
        if not self._is_open:
            return
        ending = self._ending
        if ending is None and _ends_with_last_event(self._response):
            ending = Ending.COMPLETE
        if ending is None:
            self.drop(Drop.CLIENT_LEFT)
        elif not self._request_complete:
            self.drop(Drop.REQUEST_INCOMPLETE)
        else:
            self._ending = ending
            self._read_response()
            self._is_closed = True
            if self.decision.is_taken and self._is_open:
                self._sampler.finish(self, self._size)

    def deliver(self) -> None:
        """Hand the sample to the sampler's `deliver`, unless it was dropped while it waited in its batch."""
        if self._is_open:
            self._sampler.deliver(self._pack())
            self._release()

    def drop(self, reason: Drop) -> None:
        """Discard the capture, and count the reason if the request counts as a sample."""
        # The rest of the conversation is still followed, so that its turns are counted too.
        self._is_closed = False
        if self._unread and not self._unread[1] and reason in (Drop.TOO_LARGE, Drop.CAPTURE_FULL):
            self._scan = KeyScan(self._sampler.policy.settings.session_path)
            self._scan.feed(self._request)
        self.read_request(self._request)
        self._read_response()
        self.decision.give_up()
        if self._is_open:
            if self.decision.is_taken:
                self._sampler.counters.count(reason)
                if self.decision.session and self._may_have_run(reason):
                    self._sampler.report_gap(self.decision.session, self.captured_at)
            self._release()

    def _scan_for_key(self, data: bytes, *, last: bool) -> None:
        """Report the gap that a dropped request leaves, once its whole body has gone by."""
        if not self._scan:
            return
        self._scan.feed(data)
        key = self._scan.key() if last else None
        if key and self._sampler.policy.takes(session := digest(key)):
            self._sampler.report_gap(session, self.captured_at)

    def _may_have_run(self, reason: Drop) -> bool:
        """Return whether production may have added this dropped turn to its conversation."""
        is_cut_short = reason in (Drop.CLIENT_LEFT, Drop.REQUEST_INCOMPLETE) and not self._request_complete
        return not (is_cut_short or 400 <= self._status < 500)

    def _pack(self) -> Packed:
        """Return what `codec.pack` would make of this sample.

        No `Sample` is built on the way, because that would double a capture's cost.
        """
        scrubber, salt = self._sampler.sanitizer.scrubber, self._sampler.sanitizer.salt
        request, response, session = self._request, self._response, self.decision.session
        if session and salt:
            session = salt.session(session)
        target = self._target.decode(errors="replace")
        fields = {
            "id": self.id,
            "captured_at": self.captured_at,
            "production_version": self._version,
            "request": {
                "method": self._method,
                "target": scrubber.url(target) if "?" in target else target,
                "headers": scrubber.headers(self._headers),
                "body": codec.body_reference(request, start=0),
            },
            "response": {
                "status": self._status,
                "headers": scrubber.headers(self._response_headers),
                "body": codec.body_reference(response, start=len(request)),
                "latency": self._latency,
                "ending": self._ending,
                "arrivals": self._arrivals,
            },
            "session": session,
            "recorder": self._sampler.recorder,
            "salted": bool(session and salt),
            "host": self._host,
            "credentials_removed": False,
            "rebuilt": False,
            "agent_run": False,
            "repeats_within": 0.0,
            "first_turn": self.decision.is_first_turn,
            "watched_since": self._sampler.policy.since,
        }
        head = orjson.dumps(fields)
        size = len(head) + len(request) + len(response)
        wire = Wire(self._target, self._headers, self._status, self._response_headers)
        pieces = (head, request, response)
        awaits_salt = bool(session and not salt)
        key = session or self.id
        return Packed(Sample, key, self.captured_at, pieces, size, wire, awaits_salt, bool(session))

    def _issued(self) -> str | None:
        encoding = content_encoding(self._response_headers)
        return self._sampler.policy.issued_in(self.decision.turn, self._response, encoding)

    def _read_response(self) -> None:
        """Give the decision the id that the response issued, if it wants one."""
        if self._is_open and self.decision.awaits_response:
            self.decision.read_response(self._issued())
            self._release_if_unwanted()

    def _on_decision(self) -> None:
        self._release_if_unwanted()
        if self.decision.is_taken:
            self._sampler.undecided.pop(self, None)
            if self._is_open and self._is_closed:
                self._sampler.finish(self, self._size)

    def _release_if_unwanted(self) -> None:
        if self._is_open and self.decision.is_taken is False and not self.decision.awaits_key:
            self._release()

    def _reserve(self, size: int) -> bool:
        """Account for `size` more bytes, dropping the capture at a limit. Return whether it is open."""
        if self._is_open:
            sampler = self._sampler
            self._size += size
            sampler.held_bytes += size
            if self._size - _OVERHEAD > sampler.max_sample_size:
                self.drop(Drop.TOO_LARGE)
            elif sampler.held_bytes > sampler.capture_size:
                sampler.make_room()
                if self._is_open and sampler.held_bytes > sampler.capture_size:
                    self.drop(Drop.CAPTURE_FULL)
        return self._is_open

    def _release(self) -> None:
        self._is_open = False
        self._sampler.held_bytes -= self._size
        del self._sampler.open[self]
        self._sampler.undecided.pop(self, None)
        self._request = self._response = b""


def _appended(body: _Body, data: bytes) -> bytearray:
    """Append data to a body. The body is copied only when its second piece arrives."""
    if isinstance(body, bytes):
        body = bytearray(body)
    body += data
    return body


def _ends_with_last_event(stream: _Body) -> bool:
    """Return whether an event stream ends with a provider's final event, received in full."""
    *events, unfinished = stream.replace(b"\r\n", b"\n").rsplit(b"\n\n", 2)
    return bool(events and not unfinished and _LAST_EVENT.search(events[-1]))
