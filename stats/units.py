"""Pairs grouped into units: the turns of one session move together, so they count once."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from stats.conversations import is_inferred
from stats.observations import Floats, Pairs
from stats.settings import GateSettings

Indices = NDArray[np.intp]


@dataclass(frozen=True, slots=True)
class Units:
    """The units that may be read, in order of first capture."""

    # The pairs that belong to them, and for each its unit.
    rows: Indices
    owners: Indices
    started_at: Floats
    # No unit that is left out, or still to come, starts before this.
    horizon: float

    def __len__(self) -> int:
        return len(self.started_at)

    def first(self, count: int) -> "Units":
        if count >= len(self):
            return self
        kept = self.owners < count
        return Units(self.rows[kept], self.owners[kept], self.started_at[:count], self.started_at[count])

    def before(self, time: float) -> "Units":
        return self.first(int(np.searchsorted(self.started_at, time)))

    def sizes(self, present: NDArray[np.bool_]) -> Floats:
        """How many of each unit's pairs are present. Like `means`, it takes one entry for each of `rows`."""
        return np.bincount(self.owners[present], minlength=len(self)).astype(float)

    def means(self, values: Floats) -> Floats:
        """Each unit's mean of the values that are not missing, or NaN."""
        present = ~np.isnan(values)
        with np.errstate(invalid="ignore"):
            return np.bincount(self.owners[present], values[present], len(self)) / self.sizes(present)


def closed_units(pairs: Pairs, settings: GateSettings, watermark: float | None = None) -> Units:
    """The units before the first that is still open at the watermark.

    Skipping an open unit to read later ones would favour short sessions.
    """
    times = pairs.captured_at
    horizon = math.inf if watermark is None else watermark
    rows = np.arange(np.searchsorted(times, horizon))
    if not any(pairs.sessions.tolist()):
        return Units(rows, rows, times[rows], horizon)

    owners: list[int] = []
    starts: list[float] = []
    closes: list[float] = []
    latest: dict[str, int] = {}
    for time, session in zip(times[rows].tolist(), pairs.sessions[rows].tolist(), strict=True):
        unit = latest.get(session)
        inferred = is_inferred(str(session))
        if unit is None or (time >= closes[unit] and not inferred):
            unit = len(starts)
            starts.append(time)
            closes.append(time)
        if session:
            latest[session] = unit
        if session and not inferred:
            closes[unit] = min(time + settings.session_idle, starts[unit] + settings.session_max_age)
        owners.append(unit)
    closed = next((unit for unit, time in enumerate(closes) if time > horizon), len(closes))
    return Units(rows, np.array(owners, dtype=np.intp), np.array(starts), horizon).first(closed)
