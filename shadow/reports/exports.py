"""Writes pairs as the rows of a file, in the columns that `shadow compare` reads."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields
from typing import TextIO

from pydantic_core import to_json

from judges import Answer
from shadow.core.skips import Cause, cause_of
from shadow.reports.call_alignment import arguments
from shadow.reports.rendering import question
from shadow.sources.exports import FORMAT
from shadow.storage.pairs import Pair, Side
from stats import MARKERS

_SIDES = ("production", "candidate")
_METRICS = ("success", "credit", "hard_fail", "error", "cost", "tokens", "latency")
# Where a spreadsheet would begin a formula: at a cell's start, or wherever another separator would cut one.
_FORMULA = re.compile(r"(?:^|(?<=[;\t\r\n]))(?=[ \"]*[=+\-@\uff1d\uff0b\uff0d\uff20])|^(?=[\t\r\n])")


class Export:
    """A writer of pairs as CSV or JSON Lines. With `text`, a row also holds the question and the answers."""

    def __init__(
        self, file: TextIO, dimensions: Sequence[str], slice_by: str, *, as_csv: bool, text: bool
    ) -> None:
        self._file, self._slice_by, self._text = file, slice_by, text
        # The rows so far, and those of them that are samples without a pair.
        self.written = self.skipped = 0
        self._metrics = list(_metric_columns(dimensions))
        self._table = csv.writer(file) if as_csv else None
        if self._table:
            header = ["id", "session", "slice", "captured_at"]
            header += [f"{side}_{name}" for side, name in self._metrics]
            header += ["marks", "thread", "slices"]
            if text:
                header += ["input", *_SIDES]
            self._table.writerow(header)

    def write(self, pairs: Iterable[Pair]) -> None:
        for pair in pairs:
            self.written += 1
            self.skipped += bool(pair.skipped)
            if self._table:
                self._table.writerow(map(_without_formulas, self._csv_row(pair)))
            else:
                self._file.write(to_json(self._json_row(pair)).decode() + "\n")

    def _csv_row(self, pair: Pair) -> list[object]:
        cells = [*self._shared_columns(pair).values(), to_json(pair.slices).decode()]
        if self._text:
            cells += [pair.task and question(pair.task), _as_text(pair.production), _as_text(pair.candidate)]
        return cells

    def _json_row(self, pair: Pair) -> dict[str, object]:
        row = self._shared_columns(pair)
        row |= {"format": FORMAT, "slices": pair.slices}
        if self._text:
            row["task"] = pair.task
            if pair.candidate_task:
                row["candidate_task"] = pair.candidate_task
            row["answers"] = {"production": _answer(pair.production), "candidate": _answer(pair.candidate)}
        return row

    def _shared_columns(self, pair: Pair) -> dict[str, object]:
        sides = {"production": pair.production, "candidate": pair.candidate}
        row: dict[str, object] = {
            "id": pair.id,
            "session": pair.session,
            "slice": pair.slices.get(self._slice_by, ""),
            "captured_at": pair.captured_at.isoformat(timespec="milliseconds"),
        }
        for side_name, metric in self._metrics:
            side = sides[side_name]
            row[f"{side_name}_{metric}"] = side.metrics.get(metric) if side else None
        return row | {"marks": " ".join(_marks(pair)), "thread": pair.thread}


def _marks(pair: Pair) -> Iterator[str]:
    """Yields the flags that tell the gate how to read the pair's figures, such as `candidate_unjudged`."""
    if cause_of(pair.skipped) is Cause.CANDIDATE:
        yield "candidate_lost"
    for name, side in zip(_SIDES, (pair.production, pair.candidate), strict=True):
        for marker in sorted(MARKERS):
            if side and side.metrics.get(marker):
                yield f"{name}_{marker}"


def _metric_columns(dimensions: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yields the side and the metric of each column of figures."""
    for metric in (*dimensions, *_METRICS):
        for side in _SIDES:
            yield side, metric
    yield "candidate", "win"


def _answer(side: Side | None) -> Answer | None:
    if side is None or side.text is None:
        return None
    shared = {field.name: getattr(side, field.name) for field in fields(Answer) if hasattr(side, field.name)}
    return Answer(**shared)


def _as_text(side: Side | None) -> str:
    """Writes an answer's text, and then each of its tool calls on a line."""
    if side is None:
        return ""
    calls = [f"{call.name} {arguments(call)}" for call in side.tool_calls]
    return "\n".join(filter(None, [side.text, *calls]))


def _without_formulas(cell: object) -> object:
    """Puts an apostrophe wherever a spreadsheet would begin a formula."""
    return _FORMULA.sub("'", cell) if isinstance(cell, str) else cell
