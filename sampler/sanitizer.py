"""Removes credentials from bodies and salts sessions, as the last step before the queue.

This runs behind the outbox's buffer, so no request waits for it. Most messages only get one quick scan.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import TypeVar

import structlog

from sampler import codec, compression
from sampler.body_credentials import BodyCleaner, Scanner
from sampler.callbacks import without_callbacks
from sampler.codec import Encoded, Packed, Wire
from sampler.counters import Counters
from sampler.credentials import Scrubber
from sampler.echoes import Echoes
from sampler.headers import RawHeaders
from sampler.messages import Drop, Headers, Notice, RecordedCall, Request, Response, Sample
from sampler.salt import Salt

log = structlog.get_logger()
Side = TypeVar("Side", Request, Response)

# A message larger than this is scanned on a thread, and not on the event loop.
_MAX_INLINE_SIZE = 256 * 1024
_YIELD_EVERY_SECONDS = 0.002
# These headers describe the body as it was sent, so they are wrong once it has changed.
_BODY_HEADERS = frozenset({"content-encoding", "content-length", "content-md5", "content-digest"})


class Cleaner:
    """Removes the credentials from one message at a time."""

    def __init__(self, secret_names: Iterable[str] = ()) -> None:
        # Sessions are salted once this is set.
        self.salt: Salt | None = None
        self.configure(secret_names)

    def configure(self, secret_names: Iterable[str]) -> None:
        self.scrubber = Scrubber(secret_names)
        self._scanner = Scanner(self.scrubber)

    def clean(self, sample: Sample) -> Sample | Drop:
        """Remove every credential from a sample that will not be queued, or say why that cannot be done."""
        sample, wire = without_header_credentials(sample, self.scrubber)
        try:
            cleaned = codec.unpack(self._sanitize(codec.pack(sample, wire), self._request_secrets(wire)))
        except compression.TooLarge:
            return Drop.TOO_LARGE
        except Exception:  # One sample must not stop those behind it.
            return Drop.UNCHECKED
        assert isinstance(cleaned, Sample)
        return cleaned

    def _request_secrets(self, wire: Wire | None) -> Echoes:
        """Collect the credentials in the request's headers and query."""
        echoes, scrubber = Echoes(), self.scrubber
        if wire:
            echoes.add_headers(scrubber.secrets_in_headers(wire.request_headers), scrubber.listed)
            if b"?" in wire.target:
                target = wire.target.decode(errors="replace")
                echoes.add_headers(scrubber.secrets_in_url(target), scrubber.listed)
        return echoes

    def _sanitize(self, packed: Packed, echoes: Echoes) -> Packed:
        message = codec.unpack(packed)
        if isinstance(message, RecordedCall):
            return codec.pack(self._sanitize_call(message, echoes))
        assert isinstance(message, Sample)
        needed = self._without_callbacks(message.request, echoes)
        request = self._clean_request(needed, echoes)
        response = self._clean_response(message.response, echoes, inside_text=False)
        removed = message.credentials_removed or request.body != needed.body
        message = replace(message, request=request, response=response, credentials_removed=removed)
        if self.salt and message.session:
            message = replace(message, session=self.salt.session_of(message), salted=True)
        return codec.pack(message)

    def _sanitize_call(self, call: RecordedCall, echoes: Echoes) -> RecordedCall:
        if call.request is None or call.response is None:
            return call
        try:
            request = self._clean_request(call.request, echoes)
            response = self._clean_response(call.response, echoes, inside_text=True)
        except Exception:
            # The call is queued empty, which marks its own sample's recording as incomplete and affects no
            # other. A missing call would go unnoticed.
            return replace(call, request=None, response=None)
        return replace(call, request=request, response=response)

    def _without_callbacks(self, request: Request, echoes: Echoes) -> Request:
        """Remove a request's callbacks, which no candidate can miss as it may miss a credential."""
        needed = _with_clean_body(request, without_callbacks)
        if needed is not request:
            # This collects the callbacks' secrets, which the response may echo.
            self._clean_request(request, echoes)
        return needed

    def _clean_request(self, request: Request, echoes: Echoes) -> Request:
        cleaner = BodyCleaner(self.scrubber, self._scanner)

        def clean(body: bytes) -> bytes:
            cleaned = cleaner.clean(body, _header(request.headers, "content-type"))
            echoes.add(cleaner.found)
            return echoes.removed_from(cleaned)

        cleaned = _with_clean_body(request, clean)
        return replace(cleaned, headers=_clean_headers(cleaned.headers, echoes.removed_from))

    def _clean_response(self, response: Response, echoes: Echoes, *, inside_text: bool) -> Response:
        cleaner = BodyCleaner(self.scrubber, self._scanner, keep_fields=True, inside_text=inside_text)
        without_echoes = echoes.removed_from_error if response.status >= 400 else echoes.removed_from

        def clean(body: bytes) -> bytes:
            return without_echoes(cleaner.clean(body, _header(response.headers, "content-type")))

        cleaned = _with_clean_body(response, clean)
        if cleaned is not response:
            cleaned = replace(cleaned, arrivals=_moved_arrivals(response, cleaned.body))
        return replace(cleaned, headers=_clean_headers(cleaned.headers, without_echoes))


class Sanitizer(Cleaner):
    """The outbox's encoder, which makes each message safe to queue before it is compressed."""

    def __init__(self, counters: Counters, load_salt: Callable[[], Awaitable[Salt]]) -> None:
        super().__init__()
        self._counters = counters
        # The salt is loaded when the first session is sampled.
        self._load_salt = load_salt

    async def encode(self, messages: Sequence[Packed]) -> list[Encoded]:
        """Clean and encode the messages. One that cannot be cleaned is left out, and counted as dropped.

        Blocks for as long as a message needs the salt and the salt cannot be loaded.
        """
        if self.salt is None and any(message.awaits_salt for message in messages):
            self.salt = await self._load_salt()
        safe = []
        yield_at = time.monotonic() + _YIELD_EVERY_SECONDS
        for message in messages:
            echoes = self._request_secrets(message.wire)
            if self._is_plainly_safe(message, echoes):
                safe.append(message)
            else:
                safe += await self._sanitize_or_drop(message, echoes)
            if time.monotonic() > yield_at:
                await asyncio.sleep(0)
                yield_at = time.monotonic() + _YIELD_EVERY_SECONDS
        return await codec.encode_all(safe)

    def _is_plainly_safe(self, message: Packed, echoes: Echoes) -> bool:
        """Return whether a quick scan shows that the message can be queued without being parsed."""
        wire = message.wire
        if message.kind is not Sample or message.awaits_salt or message.size > _MAX_INLINE_SIZE:
            return False
        if wire is None or wire.status >= 400 or _hides_fields(wire.request_headers + wire.response_headers):
            return False
        for secret in echoes.unmistakable:
            if any(secret in piece for piece in message.pieces):
                return False
        bodies = message.pieces[1:]
        return not any(map(self._scanner.may_hold_credential, bodies))

    async def _sanitize_or_drop(self, message: Packed, echoes: Echoes) -> list[Packed]:
        """Clean a message on a thread. If it had to be dropped, return its gap, or nothing."""
        try:
            return [await asyncio.to_thread(self._sanitize, message, echoes)]
        except compression.TooLarge:
            reason = Drop.TOO_LARGE
        except Exception as error:  # One message must not hold up those behind it.
            log.error("sample dropped: it could not be checked for credentials", error=type(error).__name__)
            reason = Drop.UNCHECKED
        if message.kind is not Notice:
            self._counters.count(reason)
        if not (message.is_turn and self.salt):
            return []
        session = self.salt.session(message.key) if message.awaits_salt else message.key
        return [codec.pack_gap(session, message.captured_at, salted=True)]


def without_header_credentials(sample: Sample, scrubber: Scrubber) -> tuple[Sample, Wire]:
    """Remove the credentials from a sample's headers and query, and return those as they were too."""
    request, response = sample.request, sample.response
    wire = Wire(request.target.encode(), _raw(request.headers), response.status, _raw(response.headers))
    request = replace(
        request, target=scrubber.url(request.target), headers=scrubber.headers(wire.request_headers)
    )
    response = replace(response, headers=scrubber.headers(wire.response_headers))
    return replace(sample, request=request, response=response), wire


def _raw(headers: Headers) -> RawHeaders:
    return [(name.encode(), value.encode()) for name, value in headers]


def without_body_credentials(request: Request, scrubber: Scrubber) -> Request:
    """Remove the credentials from a request's body, as they are removed before the queue.

    A request whose body is too large to decompress is returned unchanged.
    """
    cleaner = BodyCleaner(scrubber, Scanner(scrubber))
    content_type = _header(request.headers, "content-type")
    try:
        return _with_clean_body(request, lambda body: cleaner.clean(body, content_type))
    except compression.TooLarge:
        return request


def _hides_fields(headers: RawHeaders) -> bool:
    """Return whether a body is compressed or a form, so that a scan of its bytes would miss a credential."""
    for name, value in headers:
        name = name.lower()
        if name == b"content-encoding" or (name == b"content-type" and b"form" in value.lower()):
            return True
    return False


def _header(headers: Headers, name: str) -> str:
    return ",".join(value for key, value in headers if key.lower() == name)


def _with_clean_body(side: Side, clean: Callable[[bytes], bytes]) -> Side:
    """Apply `clean` to the decompressed body of a request or a response.

    Returns the same object if `clean` changes nothing. Otherwise the new body is left decompressed.
    """
    try:
        body = compression.decompress(_header(side.headers, "content-encoding"), side.body)
    except compression.UnknownEncoding:
        # The body cannot be checked, so it is emptied. The evaluator could not have read it either, and will
        # say why.
        return replace(side, body=b"")
    except compression.Damaged:
        return replace(side, body=clean(side.body))
    cleaned = clean(body)
    if cleaned == body:
        return side
    headers = tuple((name, value) for name, value in side.headers if name.lower() not in _BODY_HEADERS)
    return replace(side, headers=headers, body=cleaned)


def _clean_headers(headers: Headers, clean: Callable[[bytes], bytes]) -> Headers:
    return tuple((name, clean(value.encode()).decode(errors="replace")) for name, value in headers)


def _moved_arrivals(response: Response, cleaned: bytes) -> tuple[tuple[int, float], ...]:
    """Translate the response's arrivals to positions in the cleaned body.

    Cleaning a stream keeps its lines, so positions are matched by counting lines. A compressed body has no
    lines to count, and loses its arrivals.
    """
    if _header(response.headers, "content-encoding"):
        return ()
    line_lengths = map(len, cleaned.splitlines(keepends=True))
    line_ends = [0, *accumulate(line_lengths)]
    moved = []
    lines = counted_to = 0
    for size, seconds in response.arrivals:
        lines += response.body.count(b"\n", counted_to, size)
        counted_to = size
        is_whole = size == len(response.body) or lines >= len(line_ends)
        moved.append((len(cleaned) if is_whole else line_ends[lines], seconds))
    return tuple(moved)
