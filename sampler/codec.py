"""Encodes messages as bytes, and decodes them.

A message is a version byte, a kind byte and one zstd frame. The frame holds the length of a JSON object,
the object, and then the message's bodies, raw. The object has `{"$bytes": [start, end]}` in their place.
Readers ignore fields that they do not know, so a field with a default can be added within a version.
"""

import asyncio
import os
import sys
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import orjson
from pydantic import TypeAdapter, ValidationError

from sampler.headers import RawHeaders
from sampler.messages import Heartbeat, Message, Notice, RecordedCall, Retry, Sample

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

VERSION = 1
MAX_DECODED_SIZE = 160 * 2**20
_EXPIRED = 0
_KINDS: dict[int, type[Message]] = {1: Sample, 2: Heartbeat, 3: RecordedCall, 4: Retry, 5: Notice}
_PREFIXES = {kind: bytes([VERSION, number]) for number, kind in _KINDS.items()}
# About this many bytes are compressed in two milliseconds, which is as long as the event loop should wait.
_MAX_INLINE_SIZE = 512 * 1024
# This is level 1 made faster: its hash table fits the processor's L1 cache, and it looks for matches in
# longer strides.
_COMPRESSION = {
    zstd.CompressionParameter.compression_level: 1,
    zstd.CompressionParameter.hash_log: 11,
    zstd.CompressionParameter.min_match: 7,
    zstd.CompressionParameter.target_length: 4,
    # 1002 is ZSTD_c_literalCompressionMode. Without it, the longer strides would leave all bytes that match
    # nothing uncompressed.
    1002: True,
    zstd.CompressionParameter.checksum_flag: True,
}


class Undecodable(ValueError):
    """The bytes are not a message that this release can read. The error's text never quotes them."""


class _PerThread(threading.local):
    """A compressor for each thread, because a compressor has state that threads cannot share."""

    def __init__(self) -> None:
        self.compress = zstd.ZstdCompressor(options=_COMPRESSION).compress


_this_thread = _PerThread()


@dataclass(slots=True)
class Wire:
    """An exchange's target, status and headers as they were sent, credentials included.

    The sanitizer reads it to learn which secrets to look for. It is never encoded.
    """

    target: bytes
    request_headers: RawHeaders
    status: int
    response_headers: RawHeaders


@dataclass(slots=True)
class Packed:
    """A message that is serialised but not yet compressed. Its pieces are the JSON object and the bodies."""

    kind: type[Message]
    key: str
    captured_at: float
    pieces: tuple[bytes | bytearray, ...]
    size: int
    wire: Wire | None = field(default=None, compare=False, repr=False)
    # Whether the message names its session by a digest that has not been salted yet.
    awaits_salt: bool = False
    # Whether the message is a turn of a conversation, and `key` is its session.
    is_turn: bool = False


@dataclass(slots=True)
class Encoded:
    """A sample or a recorded call in its final bytes, waiting to be sent."""

    key: str
    captured_at: float
    data: bytes
    size: int
    kind: type[Message] = Sample
    is_turn: bool = False


def pack(message: Sample | RecordedCall, wire: Wire | None = None) -> Packed:
    """Serialise a message without compressing it."""
    pieces = _pieces(message)
    size = sum(map(len, pieces))
    is_turn = isinstance(message, Sample) and message.session is not None
    return Packed(type(message), message.key, message.captured_at, pieces, size, wire, is_turn=is_turn)


def pack_gap(session: str, captured_at: float, *, salted: bool) -> Packed:
    """Serialise the notice that a turn of this session was dropped."""
    packed = pack(Notice.gap(session, captured_at, salted=salted))
    packed.awaits_salt = not salted
    return packed


def unpack(packed: Packed) -> Message:
    """Rebuild the message that `pack` serialised."""
    head, *bodies = packed.pieces
    fields = _restore(orjson.loads(head), memoryview(b"".join(bodies)))
    return _adapter(_PREFIXES[packed.kind][1]).validate_python(fields)


def body_reference(body: bytes | bytearray, *, start: int) -> object:
    """Return the JSON value that refers to a body which follows `start` bytes of other bodies."""
    return {"$bytes": (start, start + len(body))}


def _pieces(message: Message) -> tuple[bytes, ...]:
    """Return the message's JSON object, followed by the bodies that it refers to."""
    bodies: list[bytes] = []

    def extract_body(body: bytes) -> object:
        bodies.append(body)
        return body_reference(body, start=sum(map(len, bodies[:-1])))

    return (orjson.dumps(message, default=extract_body), *bodies)


def encode(message: Message | Encoded) -> bytes:
    """Return the bytes that the queue stores for a message."""
    if isinstance(message, Encoded):
        return message.data
    return _frame(type(message), _pieces(message))


async def encode_all(messages: Sequence[Packed]) -> list[Encoded]:
    """Encode the messages without blocking the event loop for more than a few milliseconds at a time."""
    encoded, bytes_since_yield = [], 0
    for message in messages:
        if message.size > _MAX_INLINE_SIZE:
            data = await asyncio.to_thread(_frame, message.kind, message.pieces)
        else:
            data = _frame(message.kind, message.pieces)
            bytes_since_yield += message.size
        encoded.append(
            Encoded(message.key, message.captured_at, data, len(data), message.kind, message.is_turn)
        )
        if bytes_since_yield > _MAX_INLINE_SIZE:
            bytes_since_yield = 0
            await asyncio.sleep(0)
    return encoded


def _frame(kind: type[Message], pieces: Sequence[bytes | bytearray]) -> bytes:
    content = b"".join([len(pieces[0]).to_bytes(4), *pieces])
    return _PREFIXES[kind] + _this_thread.compress(content, zstd.ZstdCompressor.FLUSH_FRAME)


def expired_marker() -> bytes:
    """Return the bytes that replace a message which outlived the retention, so that its loss is counted."""
    return bytes([VERSION, _EXPIRED]) + os.urandom(8)


def is_heartbeat(data: bytes) -> bool:
    return data.startswith(_PREFIXES[Heartbeat])


def decoded_size(data: bytes) -> int:
    """Return the decompressed size that the message declares, or -1 if it declares none."""
    try:
        size = zstd.get_frame_info(data[2:32]).decompressed_size
    except zstd.ZstdError:
        return -1
    return -1 if size is None else size


def decode(data: bytes) -> Message:
    """Decode a message. Raises Undecodable for bad input, and nothing else, whatever the bytes."""
    if len(data) < 2 or data[0] != VERSION:
        raise Undecodable(f"not a version {VERSION} message: another program or a newer Shadow wrote it")
    if data[1] == _EXPIRED:
        raise Undecodable("expired: no evaluator read it within queue.retention")
    if data[1] not in _KINDS:
        raise Undecodable(f"unknown message kind {data[1]}: upgrade the evaluator, then resend it")
    size = decoded_size(data)
    if not 0 <= size <= MAX_DECODED_SIZE:
        raise Undecodable(f"damaged, or larger than {MAX_DECODED_SIZE >> 20} MiB once decompressed")
    try:
        frame = memoryview(_decompress(data[2:], size))
        json_end = 4 + int.from_bytes(frame[:4])
        fields = _restore(orjson.loads(frame[4:json_end]), frame[json_end:])
        return _adapter(data[1]).validate_python(fields)
    except ValidationError as error:
        first_error = error.errors()[0]
        location = ".".join(map(str, first_error["loc"][:2]))
        raise Undecodable(f"invalid field {location}: {first_error['type']}") from None
    except (zstd.ZstdError, ValueError, TypeError, RecursionError) as error:
        raise Undecodable(f"damaged ({type(error).__name__})") from None


def _decompress(frame: bytes, size: int) -> bytes:
    """Decompress a frame, stopping just past its declared `size` however much it really holds."""
    decompressor = zstd.ZstdDecompressor()
    content = decompressor.decompress(frame, size + 1)
    if not decompressor.eof:
        raise zstd.ZstdError
    return content


@cache
def _adapter(kind: int) -> TypeAdapter[Message]:
    return TypeAdapter(_KINDS[kind])


def _restore(value: Any, bodies: memoryview) -> Any:
    """Replace each body reference in parsed JSON with the bytes that it refers to."""
    if not isinstance(value, dict):
        return value
    if "$bytes" in value:
        start, end = value["$bytes"]
        return bytes(bodies[start:end])
    return {name: _restore(inner, bodies) for name, inner in value.items()}
