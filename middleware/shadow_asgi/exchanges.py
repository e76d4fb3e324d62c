"""A captured request and response, and the line of JSON that carries them to the listener."""

import base64
import json
import os
import time
import zlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from enum import StrEnum

from shadow_asgi.asgi import RawHeaders
from shadow_asgi.credentials import Credentials

MAX_SAMPLE_SIZE = 16 * 2**20
# Bodies are encoded in slices, so that the sender's thread holds the interpreter's lock only briefly. The
# size is a multiple of three, so that the slices' base64 can be joined.
_SLICE = 3 * 2**15


class Drop(StrEnum):
    """Why a sampled request did not reach the listener. The values are the proxy's."""

    CLIENT_LEFT = "client_left"
    REQUEST_INCOMPLETE = "request_incomplete"
    TOO_LARGE = "too_large"
    BUFFER_FULL = "buffer_full"
    SHUTDOWN = "shutdown"
    UNCHECKED = "unchecked"


@dataclass(slots=True)
class Exchange:
    """A request and its response as they passed, credentials included."""

    method: str
    target: str
    request_headers: RawHeaders
    session: bytes | None
    id: str = field(default_factory=lambda: os.urandom(16).hex())
    started_at: float = field(default_factory=time.time)
    request_body: bytearray = field(default_factory=bytearray)
    # A server answers 500 for an app that ends without a response.
    status: int = 500
    response_headers: RawHeaders = ()
    response_body: bytearray = field(default_factory=bytearray)
    is_complete: bool = True
    latency: float = 0
    # This is False for a turn of a chain, which the listener takes only if it took the turn before.
    is_sampled: bool = True
    # The bytes of memory that the exchange is charged.
    size: int = 0


class Encoder:
    """A writer of exchanges in the form that `POST /exchanges` takes, without their credentials."""

    def __init__(self, production_version: str | None, secret_names: Collection[str]) -> None:
        self._version = production_version
        names = [secret_names] if isinstance(secret_names, str) else secret_names
        self._secret_names = {name.strip().lower() for name in names}

    def line(self, exchange: Exchange) -> list[bytes]:
        """Returns the pieces of one line. Raises ValueError if a body cannot be checked for credentials."""
        credentials = Credentials(self._secret_names)
        target = credentials.public_url(exchange.target)
        request_headers = credentials.public_headers(exchange.request_headers)
        response_headers = credentials.public_headers(exchange.response_headers)
        request_body, changed = _clean(request_headers, exchange.request_body, credentials, is_error=False)
        is_error = exchange.status >= 400
        response_body, _ = _clean(response_headers, exchange.response_body, credentials, is_error=is_error)
        head = {
            "id": exchange.id,
            "started_at": exchange.started_at,
            "latency": exchange.latency,
            "session": exchange.session.decode(errors="replace") if exchange.session else None,
            "production_version": self._version,
            "sampled": exchange.is_sampled,
            "credentials_removed": changed,
        }
        request = {"method": exchange.method, "path": target, "headers": request_headers}
        response = {"status": exchange.status, "complete": exchange.is_complete, "headers": response_headers}
        return [
            _left_open(head) + b', "request": ',
            *_with_body(request, request_body),
            b', "response": ',
            *_with_body(response, response_body),
            b"}\n",
        ]


def _clean(
    headers: dict[str, list[str]], captured: bytearray, credentials: Credentials, *, is_error: bool
) -> tuple[bytes, bool]:
    """Removes repeated credentials from the headers, in place, and from the body.

    Returns the body, and whether it changed. A body that changed is left decompressed.
    """
    body = bytes(captured)
    if not credentials.may_be_in(is_error=is_error):
        return body, False
    for values in headers.values():
        cleaned_values = [credentials.removed_from(value.encode(), is_error=is_error) for value in values]
        values[:] = [value.decode(errors="replace") for value in cleaned_values]
    plain = decompressed(body, ",".join(headers.get("content-encoding", [])).lower())
    cleaned = credentials.removed_from(plain, is_error=is_error)
    if cleaned == plain:
        return body, False
    headers.pop("content-encoding", None)
    return cleaned, True


def decompressed(body: bytes, encoding: str) -> bytes:
    """Undoes gzip or deflate. Raises ValueError for any other encoding, or a body that is too large."""
    if encoding in ("", "identity"):
        return body
    # These window bits accept both gzip and deflate, by their headers.
    decompressor = zlib.decompressobj(32 + zlib.MAX_WBITS)
    try:
        plain = decompressor.decompress(body, MAX_SAMPLE_SIZE)
    except zlib.error:
        raise ValueError("a compressed body is neither gzip nor deflate") from None
    if decompressor.unconsumed_tail or decompressor.unused_data:
        raise ValueError("a compressed body is too large, or has several parts")
    return plain


def _left_open(fields: object) -> bytes:
    """Returns a JSON object without its closing brace, so that more fields can follow."""
    return json.dumps(fields).encode().removesuffix(b"}")


def _with_body(fields: object, body: bytes) -> Iterator[bytes]:
    yield _left_open(fields) + b', "body_base64": "'
    for start in range(0, len(body), _SLICE):
        yield base64.b64encode(body[start : start + _SLICE])
    yield b'"}'
