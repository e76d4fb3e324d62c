"""Splits the binary event stream that AWS services send into its frames."""

import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass

from shadow.core.skips import Skip, SkipReason

CONTENT_TYPE = "application/vnd.amazon.eventstream"
MAX_FRAMES = 1_000_000
# A frame opens with its whole length, the length of its headers, and a checksum of those two.
_PRELUDE = struct.Struct(">III")
_CHECKSUM_SIZE = 4
# The size of a header's value, by its type. A value of any other type begins with its own size.
_FIXED_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}


@dataclass(frozen=True, slots=True)
class Frame:
    """One message of a stream. `end` is the offset in the body at which it ends."""

    headers: dict[bytes, bytes]
    payload: bytes
    end: int


def begins_with_frame(body: bytes) -> bool:
    return len(body) >= _PRELUDE.size and _is_intact(body[: _PRELUDE.size])


def frames(body: bytes) -> Iterator[Frame]:
    """Yields each whole frame, and stops at one that is cut short.

    Raises Skip if a checksum fails. The copy was then changed after it was sent, which is not its sender's
    error.
    """
    start = 0
    for _ in range(MAX_FRAMES):
        headers_start = start + _PRELUDE.size
        if headers_start > len(body):
            return
        size, headers_size, _checksum = _PRELUDE.unpack_from(body, start)
        end, payload_start = start + size, headers_start + headers_size
        payload_end = end - _CHECKSUM_SIZE
        if not _is_intact(body[start:headers_start]) or payload_start > payload_end:
            raise _damaged(start)
        if end > len(body):
            return
        if not _is_intact(body[start:end]):
            raise _damaged(start)
        yield Frame(_headers(body[headers_start:payload_start]), body[payload_start:payload_end], end)
        start = end
    raise Skip(SkipReason.TOO_LARGE, f"a stream has {MAX_FRAMES:,} frames or more.")


def _is_intact(data: bytes) -> bool:
    """Returns whether the data ends with the checksum of what comes before."""
    return zlib.crc32(data[:-_CHECKSUM_SIZE]) == int.from_bytes(data[-_CHECKSUM_SIZE:])


def _damaged(offset: int) -> Skip:
    return Skip(
        SkipReason.UNKNOWN_ENCODING,
        f"the binary event stream is damaged at byte {offset:,}. Log such a body as base64, never as text.",
    )


def _headers(block: bytes) -> dict[bytes, bytes]:
    headers = {}
    position = 0
    while position < len(block):
        name_end = position + 1 + block[position]
        name, value_type = block[position + 1 : name_end], int.from_bytes(block[name_end : name_end + 1])
        position = name_end + 1
        size = _FIXED_SIZES.get(value_type)
        if size is None:
            size = int.from_bytes(block[position : position + 2])
            position += 2
        headers[name] = block[position : position + size]
        position += size
    return headers
