"""Reads an export's `slices`, `marks` and `thread`, without which its figures could give another verdict."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import datetime

import numpy as np

from shadow.core.file_rows import Row
from stats import MARKERS, Floats, GateSettings, Linker, Pairs, Thread


class ExportContext:
    """A collector of each row's slices, marks and thread. It changes nothing in any other file."""

    def __init__(self) -> None:
        self._count = 0
        self._labels: defaultdict[str, dict[int, str]] = defaultdict(dict)
        self._marked: defaultdict[str, list[int]] = defaultdict(list)
        self._threads: dict[int, str] = {}
        self._times: dict[int, float] = {}

    def collect(self, blocks: Iterable[list[Row]]) -> Iterator[list[Row]]:
        """Yields the blocks as they are, and notes their rows on the way. Raises UserError."""
        for block in blocks:
            if block[0].cells.keys() >= {"slices", "captured_at"} and not block[0].text("arm"):
                for position, row in enumerate(block, self._count):
                    for name, label in _slices_of(row).items():
                        self._labels[name][position] = str(label)
                    for mark in row.text("marks").split():
                        self._marked[mark].append(position)
                    if "thread" in row.cells:
                        self._threads[position], self._times[position] = _thread_of(row), _time_of(row)
            self._count += len(block)
            yield block

    def not_to_judge(self) -> list[int]:
        """Lists the rows that have no candidate's answer, or that a draw left out of the scores."""
        return [*self._marked["candidate_lost"], *self._marked["candidate_unjudged"]]

    def applied_to(self, pairs: Pairs, settings: GateSettings) -> Pairs:
        """Adds the marks and slices to pairs in the rows' order, and joins each conversation's turns."""
        pairs = replace(
            pairs,
            production=self._with_marks("production", pairs.production),
            candidate=self._with_marks("candidate", pairs.candidate),
            slices=self._with_slices(pairs.slices["slice"]),
        )
        if not any(self._threads.values()):
            return pairs
        times, threads = np.zeros(self._count), np.full(self._count, "", dtype=object)
        times[list(self._times)] = list(self._times.values())
        threads[list(self._threads)] = list(self._threads.values())
        order = np.argsort(times, kind="stable")
        return Linker(settings).linked(replace(pairs, captured_at=times).take(order), threads[order])

    def _with_marks(self, side: str, columns: Mapping[str, Floats]) -> dict[str, Floats]:
        marked = dict(columns)
        for marker in sorted(MARKERS):
            if positions := self._marked[f"{side}_{marker}"]:
                flags = marked.setdefault(marker, np.full(self._count, np.nan))
                flags[positions] = 1
        return marked

    def _with_slices(self, own: np.ndarray) -> dict[str, np.ndarray]:
        """Returns the named slices, and the file's `own` column unless it only repeats one of them."""
        slices = {}
        for name, labels in self._labels.items():
            slices[name] = np.full(self._count, "", dtype=object)
            slices[name][list(labels)] = list(labels.values())
        for named in slices.values():
            if len(set(zip(named, own, strict=True))) == len(set(named)):
                return slices
        return slices | {"slice": own}


def _slices_of(row: Row) -> Mapping[str, object]:
    """Reads a row's slices, which a CSV file holds as JSON in one cell. Raises UserError."""
    slices: object = row.cells.get("slices") or {}
    if isinstance(slices, str):
        try:
            slices = json.loads(slices)
        except (ValueError, RecursionError):
            slices = None
    if not isinstance(slices, dict):
        raise row.error("slices", 'write them as a JSON object, such as {"tenant": "north"}.')
    return slices


def _thread_of(row: Row) -> str:
    """Reads a row's thread, which is empty where a session key names its conversation. Raises UserError."""
    thread = row.text("thread")
    try:
        return thread and Thread.decode(thread).encode()
    except ValueError:
        raise row.error("thread", "it is not as `shadow export` wrote it. Export the pairs again.") from None


def _time_of(row: Row) -> float:
    try:
        return datetime.fromisoformat(row.text("captured_at")).timestamp()
    except ValueError:
        raise row.error("captured_at", "write it like 2026-03-01T09:30:00+00:00.") from None
