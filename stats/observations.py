"""Defines the input to the statistics: pairs as columns, in order of capture."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Labels = NDArray[np.object_]

# Flags that are stored among a side's metrics, but describe the pair. They are never tested or shown.
MARKERS = frozenset({"lost", "identical", "estimated", "graded", "unjudged"})


@dataclass(frozen=True, slots=True)
class Pairs:
    """A table of pairs, as columns of equal length. A missing value is NaN, and a missing label is "".

    A side's metrics are the rubric's dimensions (1 to 5); the flags `error`, `success` and `hard_fail`
    (0 or 1); `credit` and the candidate's `win` (0 to 1); `cost`, `tokens` and `latency` (0 or more).
    With no candidate, `candidate` is empty.

    More flags are not metrics. The candidate's `lost` is 1 where it was asked and no answer could be
    had, and its `identical` is 1 where it gave exactly production's answer. Either side's `estimated` is 1
    where its tokens, and so its cost, were counted from the text. Its `graded` is 1 where every grader ran
    without failing, so that a missing grade means that the grader does not apply to the answer.
    The candidate's `unjudged` is 1 where a random draw left the pair out of the judges' scores.
    """

    captured_at: Floats
    sessions: Labels
    production: Mapping[str, Floats]
    candidate: Mapping[str, Floats]
    slices: Mapping[str, Labels] = field(default_factory=dict)
    # The session labels with repeats of a request kept apart. None unless `sessions` merges some repeats.
    repeats_apart: Labels | None = None
    # The samples' ids, where the pairs were read from the store in one run.
    ids: Labels | None = None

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
            None if self.ids is None else self.ids[chosen],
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


@dataclass(frozen=True, slots=True)
class Draws:
    """People's scores of the pairs that were drawn for them, in the order drawn, up to the first awaited."""

    # Each side's scores and `error`. A score is NaN where the answer was lost or the pair abandoned.
    pairs: Pairs
    # For each dimension, the judges' differences in each draw's group, with the drawn pair first. A
    # difference is the candidate's score minus production's, or 0 where either is missing.
    judged: Mapping[str, Floats]
    # Whether a draw's scores were never assumed. Only those teach the hedge, so that a late label changes
    # no later stake, and can only take the place of the worst case.
    timely: Flags
    # The pairs that people labelled, those of them behind an awaited draw, and those that were corrected.
    labels: int = 0
    unread: int = 0
    corrected: int = 0
    # The draws that are left out, because their text went before anyone saw it.
    void: int = 0
