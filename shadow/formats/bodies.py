"""From the bytes on the wire to JSON values and events."""

import json
import re
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import brotli
import zstandard
from pydantic import JsonValue

from sampler.messages import Headers
from shadow.formats.errors import Unreadable

MAX_DECOMPRESSED = 32 * 2**20
MAX_LINES = 1_000_000
_MAX_ENCODINGS = 3
_BOM = b"\xef\xbb\xbf"


class Malformed(ValueError):
    """The body is not what its sender says it is."""


@dataclass(frozen=True, slots=True)
class Event:
    """`data` is parsed, or the raw text where that was not JSON. `end` is its offset in the decoded body."""

    name: str
    data: JsonValue
    end: int


def header(headers: Headers, name: str) -> str:
    return ",".join(value for key, value in headers if key.lower() == name)


def _gunzip(body: bytes, limit: int) -> bytes:
    # This window size accepts both gzip's header and zlib's.
    return zlib.decompressobj(32 + zlib.MAX_WBITS).decompress(body, limit)


def _unbrotli(body: bytes, limit: int) -> bytes:
    decompressor, output = brotli.Decompressor(), bytearray()
    # An unfinished stream gives up its output a buffer at a time.
    while len(output) < limit and (more := decompressor.process(body, output_buffer_limit=limit)):
        output += more
        body = b""
    return bytes(output)


_DECOMPRESSORS: dict[str, Callable[[bytes, int], bytes]] = {
    "identity": lambda body, _: body,
    "gzip": _gunzip,
    "x-gzip": _gunzip,
    "deflate": _gunzip,
    "br": _unbrotli,
    "zstd": lambda body, limit: (
        zstandard.ZstdDecompressor().stream_reader(body, read_across_frames=True).read(limit)
    ),
}


def decompress(headers: Headers, body: bytes) -> bytes:
    """As much as can be decoded of a body that may be cut short. Raises Malformed or Unreadable."""
    encodings = header(headers, "content-encoding").lower().replace(",", " ").split()
    if len(encodings) > _MAX_ENCODINGS or set(encodings) - _DECOMPRESSORS.keys():
        raise Unreadable("unknown_encoding", "a body's Content-Encoding is not gzip, deflate, br or zstd.")
    for encoding in reversed(encodings):
        try:
            body = _DECOMPRESSORS[encoding](body, MAX_DECOMPRESSED + 1)
        except (zlib.error, brotli.error, zstandard.ZstdError):
            raise Malformed(f"the body is not valid {encoding}") from None
        if len(body) > MAX_DECOMPRESSED:
            raise Unreadable("too_large", f"a body decompresses to over {MAX_DECOMPRESSED >> 20} MiB.")
    return body


def decode(body: bytes) -> str:
    return body.decode("utf-8-sig", "replace")


def parse(text: str) -> JsonValue:
    """The JSON value, or the text itself where it is not JSON or is nested too deeply to parse."""
    try:
        # Unlike orjson, json accepts NaN and lone surrogates, which real clients and servers send.
        value: JsonValue = json.loads(text)
    except (ValueError, RecursionError):
        return text
    return value


def events(headers: Headers, body: bytes) -> list[Event] | None:
    """The events of a decoded stream, or None where the body is not a stream."""
    content_type = header(headers, "content-type").lower()
    # Some servers stream under text/plain, and the SDKs read them all the same.
    if "event-stream" in content_type or body.startswith((b"data:", b"event:")):
        return list(_server_sent_events(body))
    if re.search(r"ndjson|jsonl", content_type):
        return [Event("", parse(decode(line)), end) for line, end in _lines(body) if line.strip()]
    return None


def _lines(body: bytes) -> Iterator[tuple[bytes, int]]:
    if max(body.count(b"\n"), body.count(b"\r")) > MAX_LINES:
        raise Unreadable("too_large", f"a stream has over {MAX_LINES:,} lines.")
    end = len(_BOM) if body.startswith(_BOM) else 0
    for line in body[end:].splitlines(keepends=True):
        end += len(line)
        yield line.rstrip(b"\r\n"), end


def _server_sent_events(body: bytes) -> Iterator[Event]:
    """By the WHATWG rules, under which an event that no blank line follows never happened."""
    name, data = b"", list[bytes]()
    for line, end in _lines(body):
        field, _, value = line.partition(b":")
        if field == b"data":
            data.append(value.removeprefix(b" "))
        elif field == b"event":
            name = value.removeprefix(b" ")
        elif not line:
            if data:
                yield Event(decode(name), parse(decode(b"\n".join(data))), end)
            name, data = b"", []
