"""Groups pairs into units. The turns of one session are correlated, so together they count once."""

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

    # The rows of the pairs that belong to these units, and for each row the index of the unit that owns it.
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

    def sizes(self, present: NDArray[np.bool_]) -> Floats:
        """Counts each unit's pairs that are present. Like `means`, it takes one entry for each of `rows`."""
        return np.bincount(self.owners[present], minlength=len(self)).astype(float)

    def means(self, values: Floats) -> Floats:
        """Returns each unit's mean of the values that are not missing, or NaN if all are."""
        present = ~np.isnan(values)
        with np.errstate(invalid="ignore"):
            return np.bincount(self.owners[present], values[present], len(self)) / self.sizes(present)


def closed_units(pairs: Pairs, settings: GateSettings, watermark: float | None = None) -> Units:
    """Groups the pairs into units, and returns those before the first that is still open at the watermark.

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
    latest_unit_of_session: dict[str, int] = {}
    for time, session in zip(times[rows].tolist(), pairs.sessions[rows].tolist(), strict=True):
        unit = latest_unit_of_session.get(session)
        inferred = is_inferred(str(session))
        if unit is None or (time >= closes[unit] and not inferred):
            unit = len(starts)
            starts.append(time)
            closes.append(time)
        if session:
            latest_unit_of_session[session] = unit
        if session and not inferred:
            closes[unit] = min(time + settings.session_idle, starts[unit] + settings.session_max_age)
        owners.append(unit)
    first_open = next((unit for unit, time in enumerate(closes) if time > horizon), len(closes))
    all_units = Units(rows, np.array(owners, dtype=np.intp), np.array(starts), horizon)
    return all_units.first(first_open)
