"""Defines the input to the statistics: pairs as columns, in order of capture."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Labels = NDArray[np.object_]

# Flags that are stored among a side's metrics, but describe the pair. They are never tested or shown.
MARKERS = frozenset({"lost", "identical", "estimated", "graded"})


@dataclass(frozen=True, slots=True)
class Pairs:
    """A table of pairs, as columns of equal length. A missing value is NaN, and a missing label is "".

    A side's metrics are the rubric's dimensions (1 to 5); the flags `error`, `success` and `hard_fail`
    (0 or 1); `credit` and the candidate's `win` (0 to 1); `cost`, `tokens` and `latency` (0 or more).
    With no candidate, `candidate` is empty.

    Four more flags are not metrics. The candidate's `lost` is 1 where it was asked and no answer could be
    had, and its `identical` is 1 where it gave exactly production's answer. Either side's `estimated` is 1
    where its tokens, and so its cost, were counted from the text. Its `graded` is 1 where every grader ran
    without failing, so that a missing grade means that the grader does not apply to the answer.
    """

    captured_at: Floats
    sessions: Labels
    production: Mapping[str, Floats]
    candidate: Mapping[str, Floats]
    slices: Mapping[str, Labels] = field(default_factory=dict)
    # The session labels with repeats of a request kept apart. None unless `sessions` merges some repeats.
    repeats_apart: Labels | None = None

    def __len__(self) -> int:
        return len(self.captured_at)

    def take(self, chosen: slice | np.ndarray) -> "Pairs":
        """Returns the pairs that a slice, a mask or an array of indices selects."""
        return Pairs(
            self.captured_at[chosen],
            self.sessions[chosen],
            {metric: values[chosen] for metric, values in self.production.items()},
            {metric: values[chosen] for metric, values in self.candidate.items()},
            {name: labels[chosen] for name, labels in self.slices.items()},
            None if self.repeats_apart is None else self.repeats_apart[chosen],
        )

    def followed_by(self, later: "Pairs") -> "Pairs":
        """Joins two runs of pairs. A column that one of them lacks is missing there."""

        def join(
            first: Mapping[str, np.ndarray], second: Mapping[str, np.ndarray], blank: np.ndarray
        ) -> dict[str, np.ndarray]:
            first_blanks, second_blanks = np.repeat(blank, len(self)), np.repeat(blank, len(later))
            return {
                name: np.concatenate([first.get(name, first_blanks), second.get(name, second_blanks)])
                for name in {**first, **second}
            }

        repeats_apart = None
        if self.repeats_apart is not None or later.repeats_apart is not None:
            parts = [
                pairs.sessions if pairs.repeats_apart is None else pairs.repeats_apart
                for pairs in (self, later)
            ]
            repeats_apart = np.concatenate(parts)
        return Pairs(
            np.concatenate([self.captured_at, later.captured_at]),
            np.concatenate([self.sessions, later.sessions]),
            join(self.production, later.production, np.array(np.nan)),
            join(self.candidate, later.candidate, np.array(np.nan)),
            join(self.slices, later.slices, np.array("", dtype=object)),
            repeats_apart,
        )
