"""Reads the JSON Lines of `shadow export` as samples to replay."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from judges import Answer, Task
from shadow.core.errors import UserError
from shadow.core.file_rows import read_rows
from shadow.formats import values
from shadow.sources.log_files.records import read_records
from shadow.sources.stored_samples import StoredSample
from stats.store import moment

# The version of the export format. A line with a higher one is rejected.
FORMAT = 1
_NO_TIME = moment(0)


@dataclass(frozen=True, slots=True)
class _Answers:
    production: Answer | None


@dataclass(frozen=True, slots=True)
class _Line:
    id: str
    task: Task | None
    answers: _Answers
    slices: dict[str, str]
    session: str = ""
    captured_at: datetime = _NO_TIME


def is_export(path: Path) -> bool:
    """Returns whether a file begins as `shadow export` writes it. A pipe is left unread. Raises UserError."""
    if not path.is_file():
        return False
    first = next(read_records(path), None)
    names = values.fields(first.value).keys() if first else set()
    return "request" not in names and ({"id", "slices"} <= names or {"id", "format"} <= names)


def exported(path: Path, limit: int) -> list[StoredSample]:
    """Reads the file's first `limit` samples that have text, and returns them oldest first.

    An export runs from the newest back. Raises UserError if a line is malformed or no sample has text.
    """
    samples = list(islice(_read_samples(path), limit))
    if not samples:
        raise UserError(f"{path}: no line has a task and production's answer. Their text may have expired.")
    return samples[::-1]


def _read_samples(path: Path) -> Iterator[StoredSample]:
    parse, seen = TypeAdapter(_Line).validate_python, set()
    for row in read_rows(path):
        if (row.number("format") or 0) > FORMAT:
            raise row.error("format", "a later release of Shadow wrote it. Upgrade this one.")
        try:
            line = parse(row.cells)
        except ValidationError as error:
            column = ".".join(map(str, error.errors()[0]["loc"][:3]))
            raise row.error(
                column, "missing or changed. Give JSON Lines from `shadow export`, with text."
            ) from None
        # Two comparisons' exports share samples, and one sample is one piece of evidence.
        if line.task and line.task.turns and line.answers.production and line.id not in seen:
            seen.add(line.id)
            yield StoredSample(
                line.id,
                line.session,
                line.captured_at.timestamp(),
                line.slices,
                line.task,
                line.answers.production,
            )
