"""Puts a log's samples in a random order that is the same on every run, with each conversation kept whole.

The sequential gate may stop early only if each unit is a fair draw from all of them. A file's own order is
no such draw: it may be sorted by time, by customer or by length.
"""

import hashlib
from collections.abc import Iterator, Sequence
from itertools import groupby, islice

import numpy as np

from shadow.storage.log_index import Indexed, LogIndex, Placed
from stats import GateSettings, Linker, Pairs, closed_units

# The seed is no setting, because whoever tries several gets several chances of a promotion.
_SEED = b"shadow replay 1"
_BATCH = 5000

Unit = Sequence[Placed]
_Row = tuple[Indexed, int]


def shuffled_units(index: LogIndex, gate: GateSettings, limit: int) -> list[Unit]:
    """Returns the first units of the random order, as many as have `limit` samples or fewer together."""
    index.place((_rank(placed.unit), placed) for placed in _placed(index, gate))
    samples = index.first(limit + 1)
    units: list[Unit] = [list(unit) for _, unit in groupby(samples, key=lambda placed: placed.unit)]
    if len(samples) <= limit:
        return units
    return units[:-1] or [samples[:limit]]


def _rank(unit: str) -> str:
    return hashlib.blake2b(unit.encode(), key=_SEED, digest_size=16).hexdigest()


def _placed(index: LogIndex, gate: GateSettings) -> Iterator[Placed]:
    """Finds each sample's unit by the rules of live traffic."""
    families = groupby(index.samples(), key=lambda row: (row[0].family, bool(row[0].session)))
    for (_, has_session), family in families:
        yield from (_by_session if has_session else _by_thread)(family, gate)


def _by_session(family: Iterator[_Row], gate: GateSettings) -> Iterator[Placed]:
    rows = list(family)
    owners = closed_units(_as_pairs(rows), gate).owners.tolist()
    for (sample, content), owner in zip(rows, owners, strict=True):
        unit = f"{sample.session}#{owner}"
        yield Placed(sample.id, unit, unit, content)


def _by_thread(family: Iterator[_Row], gate: GateSettings) -> Iterator[Placed]:
    linker = Linker(gate)
    while rows := list(islice(family, _BATCH)):
        linked = linker.linked(_as_pairs(rows), np.array([sample.thread for sample, _ in rows], dtype=object))
        apart = linked.sessions if linked.repeats_apart is None else linked.repeats_apart
        for (sample, content), unit, unit_apart in zip(rows, linked.sessions, apart, strict=True):
            yield Placed(sample.id, unit, unit_apart, content)


def _as_pairs(rows: Sequence[_Row]) -> Pairs:
    times = np.array([sample.time for sample, _ in rows])
    return Pairs(times, np.array([sample.session for sample, _ in rows], dtype=object), {}, {})
