"""Recorded pairs as columns, since a file may hold a million."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from stats import Pairs

# Each metric's values, with NaN where a pair has none.
Columns = dict[str, NDArray[np.float64]]
# A pair's input, production's answer and the candidate's.
Texts = tuple[str, str, str]


@dataclass(frozen=True, slots=True)
class Recorded:
    """One pair of an evaluation tool's results."""

    id: str
    production: dict[str, float]
    candidate: dict[str, float]
    texts: Texts | None = None


@dataclass(frozen=True, slots=True)
class RecordedPairs:
    """Pairs in the order of their file. `texts` are by position, for the pairs that have them."""

    ids: list[str]
    sessions: list[str]
    slices: list[str]
    production: Columns
    candidate: Columns
    texts: dict[int, Texts] = field(default_factory=dict)

    @classmethod
    def of(cls, pairs: Sequence[Recorded]) -> "RecordedPairs":
        return cls(
            ids=[pair.id for pair in pairs],
            sessions=[""] * len(pairs),
            slices=[""] * len(pairs),
            production=_as_columns([pair.production for pair in pairs]),
            candidate=_as_columns([pair.candidate for pair in pairs]),
            texts={position: pair.texts for position, pair in enumerate(pairs) if pair.texts},
        )

    def __len__(self) -> int:
        return len(self.ids)

    def shared_metrics(self) -> list[str]:
        """Names the metrics that some pair has on both sides."""
        names = sorted(self.production.keys() & self.candidate.keys())
        return [name for name in names if not np.isnan(self.production[name] + self.candidate[name]).all()]

    def as_pairs(self) -> tuple[Pairs, list[str]]:
        """Returns the columns that the statistics read, and warnings about how they were made."""
        sides, warnings = [], []
        for side, columns in (("production", self.production), ("candidate", self.candidate)):
            kept = dict(sorted(columns.items()))
            if "cost" in kept and not np.nan_to_num(kept["cost"]).any():
                del kept["cost"]
                warnings.append(f"Every {side} cost is 0, which is read as unknown, not as free.")
            sides.append(kept)
        repeated = self._repeated_tasks()
        if repeated:
            warnings.append(f"Rows that share an id count as one unit. Ids that repeat: {len(repeated):,}.")
        # The quotes keep a user's session apart from those that the gate infers.
        units = [repr(session) if session else "" for session in self.sessions]
        if repeated:
            for position, task in enumerate(zip(self.slices, self.ids, strict=True)):
                if not units[position] and task in repeated:
                    units[position] = repr(task)
        slices = {"slice": np.array(self.slices, dtype=object)}
        production, candidate = sides
        pairs = Pairs(np.zeros(len(self)), np.array(units, dtype=object), production, candidate, slices)
        return pairs, warnings

    def _repeated_tasks(self) -> set[tuple[str, str]]:
        """Returns the slice and id of each task that has several trials outside any session.

        Trials of one task are correlated, as the turns of a session are, so they count as one unit.
        """
        if len(set(self.ids)) == len(self):
            return set()
        labels = zip(self.slices, self.ids, self.sessions, strict=True)
        trials = Counter((label, id) for label, id, session in labels if id and not session)
        return {task for task, count in trials.items() if count > 1}


def _as_columns(rows: Sequence[Mapping[str, float]]) -> Columns:
    """Builds a column for each metric that any row has."""
    names = set(chain.from_iterable(rows))
    return {name: np.array([row.get(name, np.nan) for row in rows], dtype=float) for name in names}
