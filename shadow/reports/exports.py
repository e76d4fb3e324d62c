"""Pairs as rows of a file, in the columns that `shadow compare` reads."""

import csv
import re
from collections.abc import Iterable, Sequence
from dataclasses import fields
from typing import TextIO

from pydantic_core import to_json

from judges import Answer
from shadow.reports.differences import arguments
from shadow.reports.rendering import question
from shadow.sources.exports import FORMAT
from shadow.storage.pairs import Pair, Side

_SIDES = ("production", "candidate")
_METRICS = ("success", "credit", "hard_fail", "error", "cost", "tokens", "latency")
# Where a spreadsheet would begin a formula: at a cell's start, or wherever another separator would cut one.
_FORMULA = re.compile(r"(?:^|(?<=[;\t\r\n]))(?=[ \"]*[=+\-@\uff1d\uff0b\uff0d\uff20])|^(?=[\t\r\n])")


class Export:
    def __init__(
        self, file: TextIO, dimensions: Sequence[str], slice_by: str, *, as_csv: bool, text: bool
    ) -> None:
        self._file, self._slice_by, self._text = file, slice_by, text
        self._metrics = [(side, name) for name in (*dimensions, *_METRICS) for side in _SIDES]
        self._metrics.append(("candidate", "win"))
        self._table = csv.writer(file) if as_csv else None
        if self._table:
            names = (f"{side}_{name}" for side, name in self._metrics)
            texts = ("input", *_SIDES) if text else ()
            self._table.writerow(["id", "session", "slice", "captured_at", *names, *texts])

    def write(self, pairs: Iterable[Pair]) -> None:
        for pair in pairs:
            sides = dict(zip(_SIDES, (pair.production, pair.candidate), strict=True))
            row: dict[str, object] = {
                "id": pair.id,
                "session": pair.session,
                "slice": pair.slices.get(self._slice_by, ""),
                "captured_at": pair.captured_at.isoformat(timespec="milliseconds"),
            }
            for side, name in self._metrics:
                row[f"{side}_{name}"] = own.metrics.get(name) if (own := sides[side]) else None
            if self._table:
                texts = [pair.task and question(pair.task), *map(_said, sides.values())] if self._text else []
                self._table.writerow(map(_inert, (*row.values(), *texts)))
            else:
                row |= {"format": FORMAT, "slices": pair.slices}
                if self._text:
                    row |= {
                        "task": pair.task,
                        "answers": {name: _answer(each) for name, each in sides.items()},
                    }
                self._file.write(to_json(row).decode() + "\n")


def _answer(side: Side | None) -> Answer | None:
    if side is None or side.text is None:
        return None
    shared = {each.name: getattr(side, each.name) for each in fields(Answer) if hasattr(side, each.name)}
    return Answer(**shared)


def _said(side: Side | None) -> str:
    calls = [f"{call.name} {arguments(call)}" for call in side.tool_calls] if side else []
    return "\n".join(filter(None, [side.text if side else "", *calls]))


def _inert(cell: object) -> object:
    return _FORMULA.sub("'", cell) if isinstance(cell, str) else cell
