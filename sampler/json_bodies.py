"""Parses as much of a body as sampling needs, cheaply enough for the proxy's event loop."""

import re
from collections.abc import Iterator
from typing import Any

import orjson

from sampler import compression

# A compressed body is expanded only this far, so that a small one cannot keep other requests waiting.
_MAX_EXPANDED = 4 * 2**20
_EVENT_DATA = re.compile(rb"^data:(.*)", re.M)
_MAX_EVENTS = 2000
_LEADING_ID = re.compile(rb'\s*\{\s*"id"\s*:\s*"([\w=+.:-]+)"')

Content = bytes | bytearray


def expanded(body: Content, encoding: str) -> Content:
    """Undo a Content-Encoding, as far as the limit. A body that cannot be expanded is empty."""
    if not encoding:
        return body
    try:
        return compression.decompress_start(encoding, bytes(body), _MAX_EXPANDED)
    except (compression.UnknownEncoding, compression.Damaged):
        return b""


def parsed(body: Content) -> Any:
    """Return a body's JSON, or None if it is not JSON."""
    try:
        return orjson.loads(body)
    except ValueError:
        return None


def documents(response: Content) -> Iterator[Any]:
    """Yield a response's JSON, or that of each of its first events. It may be cut short."""
    if (whole := parsed(response)) is not None:
        yield whole
        return
    for _, event in zip(range(_MAX_EVENTS), _EVENT_DATA.finditer(response), strict=False):
        yield parsed(event[1])


def leading_id(response: Content) -> str | None:
    """Return the id with which a JSON object begins. This needs neither parsing nor the object's end."""
    match = _LEADING_ID.match(response)
    return match[1].decode() if match else None
