"""Undoes a body's Content-Encoding, within a bound on its size."""

import zlib
from collections.abc import Callable, Iterator

import brotli
import zstandard

MAX_DECOMPRESSED = 32 * 2**20
_MAX_ENCODINGS = 3


class UnknownEncoding(Exception):
    """The Content-Encoding is not gzip, deflate, br or zstd."""


class TooLarge(Exception):
    """The body decompresses to more than MAX_DECOMPRESSED bytes."""


class Damaged(Exception):
    """The body is not in the encoding that it names."""


def decompress(content_encoding: str, body: bytes) -> bytes:
    """Decompress as much as possible of a body that may be cut short.

    Raises UnknownEncoding, TooLarge or Damaged.
    """
    for layer in _layers(content_encoding, body, MAX_DECOMPRESSED + 1):
        body = layer
        if len(body) > MAX_DECOMPRESSED:
            raise TooLarge(f"a body decompresses to over {MAX_DECOMPRESSED >> 20} MiB.")
    return body


def decompress_start(content_encoding: str, body: bytes, size: int) -> bytes:
    """Decompress about the first `size` bytes of a body. Raises UnknownEncoding or Damaged."""
    return [body, *_layers(content_encoding, body, size)][-1]


def _layers(content_encoding: str, body: bytes, limit: int) -> Iterator[bytes]:
    """Yield the body after each of its encodings is undone, cut at about `limit` bytes."""
    encodings = content_encoding.lower().replace(",", " ").split()
    if len(encodings) > _MAX_ENCODINGS or set(encodings) - _DECOMPRESSORS.keys():
        raise UnknownEncoding("a body's Content-Encoding is not gzip, deflate, br or zstd.")
    for encoding in reversed(encodings):
        try:
            body = _DECOMPRESSORS[encoding](body, limit)
        except (zlib.error, brotli.error, zstandard.ZstdError):
            raise Damaged(f"the body is not valid {encoding}") from None
        yield body


def _gunzip(body: bytes, limit: int) -> bytes:
    # This window size accepts both gzip's header and zlib's.
    return zlib.decompressobj(32 + zlib.MAX_WBITS).decompress(body, limit)


def _unbrotli(body: bytes, limit: int) -> bytes:
    decompressor, output = brotli.Decompressor(), bytearray()
    # For an unfinished stream, brotli returns only one buffer of output from each call.
    while len(output) < limit:
        more = decompressor.process(body, output_buffer_limit=limit)
        if not more:
            break
        output += more
        body = b""
    return bytes(output)


def _unzstd(body: bytes, limit: int) -> bytes:
    return zstandard.ZstdDecompressor().stream_reader(body, read_across_frames=True).read(limit)


_DECOMPRESSORS: dict[str, Callable[[bytes, int], bytes]] = {
    "identity": lambda body, _: body,
    "gzip": _gunzip,
    "x-gzip": _gunzip,
    "deflate": _gunzip,
    "br": _unbrotli,
    "zstd": _unzstd,
}
