"""Decodes the bytes of a body into JSON values and stream events."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

from pydantic import JsonValue

from sampler import Headers, compression
from shadow.core.skips import Skip, SkipReason
from shadow.formats import aws_frames

MAX_LINES = 1_000_000
_BOM = b"\xef\xbb\xbf"


class Malformed(ValueError):
    """The body is not what its sender says it is."""


@dataclass(frozen=True, slots=True)
class Event:
    """One event of a stream.

    `data` is parsed, or is the raw text where that was not JSON. `end` is the offset in the decoded body at
    which the event ends.
    """

    name: str
    data: JsonValue
    end: int


def header(headers: Headers, name: str) -> str:
    """Returns all of a header's values, joined by commas. `name` must be in lower case."""
    return ",".join(value for key, value in headers if key.lower() == name)


def decompress(headers: Headers, body: bytes) -> bytes:
    """Decodes as much as it can of a body that may be cut short. Raises Malformed or Skip."""
    try:
        return compression.decompress(header(headers, "content-encoding"), body)
    except compression.UnknownEncoding as error:
        raise Skip(SkipReason.UNKNOWN_ENCODING, str(error)) from None
    except compression.TooLarge as error:
        raise Skip(SkipReason.TOO_LARGE, str(error)) from None
    except compression.Damaged as error:
        raise Malformed(str(error)) from None


def decode(body: bytes) -> str:
    return body.decode("utf-8-sig", "replace")


def parse(text: str) -> JsonValue:
    """Parses JSON. Returns the text itself where it is not JSON or is nested too deeply to parse."""
    try:
        # Unlike orjson, json accepts NaN and lone surrogates, which real clients and servers send.
        value: JsonValue = json.loads(text)
    except (ValueError, RecursionError):
        return text
    return value


def events(headers: Headers, body: bytes) -> list[Event] | None:
    """Splits a decompressed stream into events, or returns None if the body is not a stream.

    Raises Skip if it has more than MAX_LINES lines, or is a binary stream that is damaged.
    """
    content_type = header(headers, "content-type").lower()
    if aws_frames.CONTENT_TYPE in content_type or aws_frames.begins_with_frame(body):
        # A log may keep the header, and hold the events as the JSON that an SDK made of them.
        return None if body.startswith(b"[") else [_aws_event(frame) for frame in aws_frames.frames(body)]
    # Some servers stream under text/plain, and the SDKs read them all the same.
    if "event-stream" in content_type or body.startswith((b"data:", b"event:")):
        return list(_server_sent_events(body))
    if re.search(r"ndjson|jsonl", content_type):
        return [Event("", parse(decode(line)), end) for line, end in _lines(body) if line.strip()]
    return None


def _aws_event(frame: aws_frames.Frame) -> Event:
    """Names a frame by its type of event or exception. A frame with neither is an error."""
    name = frame.headers.get(b":event-type") or frame.headers.get(b":exception-type") or b"error"
    return Event(
        decode(name), parse(decode(frame.payload or frame.headers.get(b":error-message", b""))), frame.end
    )


def _lines(body: bytes) -> Iterator[tuple[bytes, int]]:
    """Yields each line with the offset at which it ends."""
    if max(body.count(b"\n"), body.count(b"\r")) > MAX_LINES:
        raise Skip(SkipReason.TOO_LARGE, f"a stream has over {MAX_LINES:,} lines.")
    end = len(_BOM) if body.startswith(_BOM) else 0
    for line in body[end:].splitlines(keepends=True):
        end += len(line)
        yield line.rstrip(b"\r\n"), end


def _server_sent_events(body: bytes) -> Iterator[Event]:
    """Parses events by the WHATWG rules, except that a whole last event needs no blank line after it."""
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
    text = decode(b"\n".join(data))
    if text == "[DONE]" or isinstance(parse(text), dict):
        yield Event(decode(name), parse(text), len(body))
