"""What the statistics read: pairs as columns, in order of capture."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Labels = NDArray[np.object_]

# Flags that are stored among a side's metrics, but describe the pair. They are never tested or shown.
MARKERS = frozenset({"lost", "identical", "estimated"})


@dataclass(frozen=True, slots=True)
class Pairs:
    """Columns of equal length. A missing value is NaN, and a missing label is "".

    A side's metrics are the rubric's dimensions (1 to 5); the flags `error`, `success` and `hard_fail`
    (0 or 1); `credit` and the candidate's `win` (0 to 1); `cost`, `tokens` and `latency` (0 or more).
    With no candidate, `candidate` is empty.

    Three more flags are not metrics. The candidate's `lost` is 1 where it was asked and no answer could be
    had, and its `identical` is 1 where it gave exactly production's answer. Either side's `estimated` is 1
    where its tokens, and so its cost, were counted from the text.
    """

    captured_at: Floats
    sessions: Labels
    production: Mapping[str, Floats]
    candidate: Mapping[str, Floats]
    slices: Mapping[str, Labels] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.captured_at)

    def take(self, chosen: slice | np.ndarray) -> "Pairs":
        return Pairs(
            self.captured_at[chosen],
            self.sessions[chosen],
            {metric: values[chosen] for metric, values in self.production.items()},
            {metric: values[chosen] for metric, values in self.candidate.items()},
            {name: labels[chosen] for name, labels in self.slices.items()},
        )
