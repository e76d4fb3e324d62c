"""Streams the JSON records of a log file: JSON Lines, an array or an indented object, gzipped or not."""

import gzip
import io
import json
import re
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TextIO

from pydantic import JsonValue

from shadow.core.errors import UserError

# The most characters in one line, or in one item of an array.
MAX_RECORD = 64 * 2**20
_CHUNK = 2**20
_GZIP = b"\x1f\x8b"
_UTF_16 = (b"\xff\xfe", b"\xfe\xff")
_SPANS_LINES = re.compile(r"\s*(\[\s*\{|\{\s*\n)")
_BATCH_START = re.compile(r'\W*"(resourceSpans|resourceLogs|data|observations)"|\s*\[\s*\{')
_BETWEEN_ITEMS = re.compile(r"[\s,\[\]]*")
_UNDECODED_BYTE = re.compile("[\udc80-\udcff]")
# Langfuse's API and its download of a trace hold their records in a list under one of these keys.
_LIST_KEYS = ("data", "observations")


@dataclass(frozen=True, slots=True)
class Record:
    """One JSON value of a file. If it could not be parsed, `problem` says why and `value` is its text."""

    place: str
    value: JsonValue
    problem: str = ""
    # How many characters of a line it took.
    size: int = 0
    begins_as_batch: bool = False


def read_records(path: Path, on_bytes: Callable[[int], None] = lambda _: None) -> Iterator[Record]:
    """Streams a file's records, and reports each rise in the bytes read. Raises UserError."""
    try:
        with path.open("rb") as file:
            start = file.peek(2)[:2]
            if start in _UTF_16:
                raise UserError(f"{path}: this is UTF-16 text. Save it as UTF-8.")
            unzipped = gzip.GzipFile(fileobj=file) if start == _GZIP else file
            text = io.TextIOWrapper(unzipped, encoding="utf-8-sig", errors="surrogateescape")
            reported = 0
            for record in _records(path, text):
                yield from _unwrapped(record)
                if file.seekable():
                    on_bytes(file.tell() - reported)
                    reported = file.tell()
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise UserError(f"{path}: the gzip file is damaged or cut short. Copy it again.") from None
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}. Check the path.") from None


def _records(path: Path, text: TextIO) -> Iterator[Record]:
    head = text.read(_CHUNK)
    first_line = head.lstrip().partition("\n")[0]
    if _SPANS_LINES.match(head) and _parsed("", first_line).problem:
        return _items(path, head, text)
    return _lines(path, head, text)


def _lines(path: Path, head: str, text: TextIO) -> Iterator[Record]:
    start = io.StringIO(head)

    def read_line() -> str:
        line = start.readline()
        return line if line.endswith("\n") else line + text.readline(MAX_RECORD + 1 - len(line))

    for number, line in enumerate(iter(read_line, ""), 1):
        place = f"{path.name}, line {number}"
        size, begins_as_batch = len(line), _BATCH_START.match(line[:100]) is not None
        if size > MAX_RECORD:
            while line and not line.endswith("\n"):
                line = text.readline(_CHUNK)
            problem = f"it is over {MAX_RECORD >> 20} MiB. Write one record on each line."
            yield Record(place, place, problem, size, begins_as_batch)
        elif not line.isspace():
            yield replace(_parsed(place, line), size=size, begins_as_batch=begins_as_batch)


def _parsed(place: str, line: str) -> Record:
    if _has_undecoded_byte(line):
        return Record(place, line, "it is not UTF-8. Save the file as UTF-8.")
    try:
        # Files that were joined keep a byte order mark in the middle.
        return Record(place, json.loads(line.lstrip("\ufeff")))
    except (ValueError, RecursionError):
        return Record(place, line.strip(), "it is not JSON. Write one whole object on each line.")


def _has_undecoded_byte(text: str) -> bool:
    return not text.isascii() and _UNDECODED_BYTE.search(text) is not None


def _items(path: Path, buffer: str, text: TextIO) -> Iterator[Record]:
    """Streams the objects of arrays or of indented JSON, in which nothing can be read past a damaged one."""
    decoder, position, number = json.JSONDecoder(), 0, 1
    while True:
        separators = _BETWEEN_ITEMS.match(buffer, position)
        start = separators.end() if separators else position
        try:
            value, position = decoder.raw_decode(buffer, start)
        except (ValueError, RecursionError):
            buffer, position = buffer[start:], 0
            more = text.read(min(max(len(buffer), _CHUNK), MAX_RECORD - len(buffer)))
            if not more and not buffer:
                return
            if not more:
                raise UserError(
                    f"{path}: item {number} is not JSON, or is over {MAX_RECORD >> 20} MiB, so the rest "
                    "cannot be read. Export it again, as JSON Lines if you can."
                ) from None
            buffer += more
            continue
        if _has_undecoded_byte(buffer[start:position]):
            raise UserError(f"{path}: item {number} is not UTF-8. Save the file as UTF-8.")
        yield Record(f"{path.name}, item {number}", value)
        number += 1


def _unwrapped(record: Record) -> Iterator[Record]:
    """Yields the items of a record that is a batch of them, or else the record itself."""
    batch = record.value
    if isinstance(batch, dict):
        batch = next((batch[key] for key in _LIST_KEYS if key in batch and "request" not in batch), None)
    if not isinstance(batch, list):
        yield record
        return
    for item in batch:
        yield Record(record.place, item, size=record.size // len(batch))
