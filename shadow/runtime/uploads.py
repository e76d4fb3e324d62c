"""Fits records into requests of a size that the server takes."""

import json
from collections.abc import Iterable, Iterator

from pydantic import JsonValue
from pydantic_core import to_jsonable_python

# The server takes 4 MiB in a request.
_BATCH_BYTES = 3 * 2**20


def batches(records: Iterable[object], cut_note: str) -> Iterator[list[JsonValue]]:
    """Group records into batches that fit one request, shortening any record that is too large by itself."""
    batch: list[JsonValue] = []
    room = _BATCH_BYTES
    for record in records:
        value, longest = to_jsonable_python(record), _BATCH_BYTES
        size = _size_in_batch(value)
        while size > _BATCH_BYTES and longest > 100:
            longest //= 2
            value = _shortened(value, longest, cut_note)
            size = _size_in_batch(value)
        if batch and size > room:
            yield batch
            batch, room = [], _BATCH_BYTES
        batch.append(value)
        room -= size
    yield batch


def _size_in_batch(value: JsonValue) -> int:
    return len(json.dumps(value)) + len(", ")


def _shortened(value: JsonValue, longest: int, cut_note: str) -> JsonValue:
    """Cut every string in a value to `longest` characters, and mark where it was cut."""
    if isinstance(value, dict):
        return {name: _shortened(item, longest, cut_note) for name, item in value.items()}
    if isinstance(value, list):
        return [_shortened(item, longest, cut_note) for item in value]
    if isinstance(value, str) and len(value) > longest:
        return f"{value[:longest]} [... {cut_note}]"
    return value
