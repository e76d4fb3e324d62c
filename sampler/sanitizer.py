"""The last step before the queue: it takes credentials out of bodies, and salts sessions.

It runs behind the outbox's buffer, so no request waits for it. Most messages only get one quick scan.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import TypeVar

import structlog

from sampler import codec, compression
from sampler.body_credentials import Removal, Scanner
from sampler.codec import Encoded, Packed, Wire
from sampler.counters import Counters
from sampler.credentials import Scrubber
from sampler.echoes import Echoes
from sampler.headers import RawHeaders
from sampler.messages import Drop, Headers, RecordedCall, Request, Response, Sample
from sampler.salt import Salt

log = structlog.get_logger()
Side = TypeVar("Side", Request, Response)

# Anything larger is scanned on a thread.
_SCANNED_AT_ONCE = 256 * 1024
_LONGEST_TURN = 0.002
# These describe the bytes as they were sent.
_OUTDATED_BY_A_CHANGE = frozenset({"content-encoding", "content-length", "content-md5", "content-digest"})


class Sanitizer:
    def __init__(self, counters: Counters, load_salt: Callable[[], Awaitable[Salt]]) -> None:
        self._counters = counters
        self._load_salt = load_salt
        # Loaded when the first session is sampled.
        self.salt: Salt | None = None
        self.configure(())

    def configure(self, secret_names: Iterable[str]) -> None:
        self.scrubber = Scrubber(secret_names)
        self._scanner = Scanner(self.scrubber)

    async def encode(self, messages: Sequence[Packed]) -> list[Encoded]:
        """Encode what is safe to queue, and count the rest. Waits for as long as the salt is out of reach."""
        if self.salt is None and any(message.awaits_salt for message in messages):
            self.salt = await self._load_salt()
        safe = []
        pause_at = time.monotonic() + _LONGEST_TURN
        for message in messages:
            echoes = self._secrets_around(message.wire)
            if self._is_plainly_safe(message, echoes):
                safe.append(message)
            else:
                safe += await self._sanitized_or_counted(message, echoes)
            if time.monotonic() > pause_at:
                await asyncio.sleep(0)
                pause_at = time.monotonic() + _LONGEST_TURN
        return await codec.encode_all(safe)

    def _secrets_around(self, wire: Wire | None) -> Echoes:
        echoes, scrubber = Echoes(), self.scrubber
        if wire:
            echoes.add_headers(scrubber.secrets_in_headers(wire.request_headers), scrubber.listed)
            if b"?" in wire.target:
                target = wire.target.decode(errors="replace")
                echoes.add_headers(scrubber.secrets_in_url(target), scrubber.listed)
        return echoes

    def _is_plainly_safe(self, message: Packed, echoes: Echoes) -> bool:
        wire = message.wire
        if message.kind is not Sample or message.awaits_salt or message.size > _SCANNED_AT_ONCE:
            return False
        if wire is None or wire.status >= 400 or _hides_fields(wire.request_headers + wire.response_headers):
            return False
        for secret in echoes.unmistakable:
            if any(secret in piece for piece in message.pieces):
                return False
        return not any(map(self._scanner.suspects, message.pieces[1:]))

    async def _sanitized_or_counted(self, message: Packed, echoes: Echoes) -> list[Packed]:
        try:
            return [await asyncio.to_thread(self._sanitized, message, echoes)]
        except compression.TooLarge:
            self._counters.count(Drop.TOO_LARGE)
        except Exception as error:  # One message must not hold up those behind it.
            log.error("sample dropped: it could not be checked for credentials", error=type(error).__name__)
            self._counters.count(Drop.UNCHECKED)
        return []

    def _sanitized(self, packed: Packed, echoes: Echoes) -> Packed:
        message = codec.unpack(packed)
        if isinstance(message, RecordedCall):
            return codec.pack(self._sanitized_call(message, echoes))
        assert isinstance(message, Sample)
        request = self._clean_request(message.request, echoes)
        response = self._clean_response(message.response, echoes, inside_text=False)
        removed = request.body != message.request.body
        message = replace(message, request=request, response=response, credentials_removed=removed)
        if self.salt and message.session:
            message = replace(message, session=self.salt.session_of(message), salted=True)
        return codec.pack(message)

    def _sanitized_call(self, call: RecordedCall, echoes: Echoes) -> RecordedCall:
        if call.request is None or call.response is None:
            return call
        try:
            request = self._clean_request(call.request, echoes)
            response = self._clean_response(call.response, echoes, inside_text=True)
        except Exception:
            # An empty call spoils its own sample alone, where a missing one would go unnoticed.
            return replace(call, request=None, response=None)
        return replace(call, request=request, response=response)

    def _clean_request(self, request: Request, echoes: Echoes) -> Request:
        removal = Removal(self.scrubber, self._scanner)

        def clean(body: bytes) -> bytes:
            cleaned = removal.clean(body, _header(request.headers, "content-type"))
            echoes.add(removal.found)
            return echoes.removed_from(cleaned)

        cleaned = _with_clean_body(request, clean)
        return replace(cleaned, headers=_clean_headers(cleaned.headers, echoes.removed_from))

    def _clean_response(self, response: Response, echoes: Echoes, *, inside_text: bool) -> Response:
        removal = Removal(self.scrubber, self._scanner, keep_fields=True, inside_text=inside_text)
        without_echoes = echoes.removed_from_error if response.status >= 400 else echoes.removed_from

        def clean(body: bytes) -> bytes:
            return without_echoes(removal.clean(body, _header(response.headers, "content-type")))

        cleaned = _with_clean_body(response, clean)
        if cleaned is not response:
            cleaned = replace(cleaned, arrivals=_moved_arrivals(response, cleaned.body))
        return replace(cleaned, headers=_clean_headers(cleaned.headers, without_echoes))


def without_body_credentials(request: Request, scrubber: Scrubber) -> Request:
    """Removes the credentials from a request's body, as they are removed before the queue."""
    removal = Removal(scrubber, Scanner(scrubber))
    content_type = _header(request.headers, "content-type")
    try:
        return _with_clean_body(request, lambda body: removal.clean(body, content_type))
    except compression.TooLarge:
        return request


def _hides_fields(headers: RawHeaders) -> bool:
    """Whether a body is compressed or a form, so that scanning its bytes would miss a credential."""
    for name, value in headers:
        name = name.lower()
        if name == b"content-encoding" or (name == b"content-type" and b"form" in value.lower()):
            return True
    return False


def _header(headers: Headers, name: str) -> str:
    return ",".join(value for key, value in headers if key.lower() == name)


def _with_clean_body(side: Side, clean: Callable[[bytes], bytes]) -> Side:
    """The same object if `clean` changes nothing. Otherwise the body is left decompressed."""
    try:
        body = compression.decompress(_header(side.headers, "content-encoding"), side.body)
    except compression.UnknownEncoding:
        # It cannot be checked. The evaluator could not read it either, and will say why.
        return replace(side, body=b"")
    except compression.Damaged:
        return replace(side, body=clean(side.body))
    cleaned = clean(body)
    if cleaned == body:
        return side
    headers = tuple(header for header in side.headers if header[0].lower() not in _OUTDATED_BY_A_CHANGE)
    return replace(side, headers=headers, body=cleaned)


def _clean_headers(headers: Headers, clean: Callable[[bytes], bytes]) -> Headers:
    return tuple((name, clean(value.encode()).decode(errors="replace")) for name, value in headers)


def _moved_arrivals(response: Response, cleaned: bytes) -> tuple[tuple[int, float], ...]:
    """When each part of the cleaned body arrived. Cleaning a stream keeps its lines, so lines are counted."""
    if _header(response.headers, "content-encoding"):
        return ()
    line_ends = [0, *accumulate(len(line) for line in cleaned.splitlines(keepends=True))]
    moved, lines, counted_to = [], 0, 0
    for size, seconds in response.arrivals:
        lines += response.body.count(b"\n", counted_to, size)
        counted_to = size
        is_whole = size == len(response.body) or lines >= len(line_ends)
        moved.append((len(cleaned) if is_whole else line_ends[lines], seconds))
    return tuple(moved)
