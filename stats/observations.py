"""What the statistics read: pairs as columns, in order of capture."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Labels = NDArray[np.object_]


@dataclass(frozen=True, slots=True)
class Pairs:
    """Columns of equal length. A missing value is NaN, and a missing label is "".

    A side's metrics are the rubric's dimensions (1 to 5); the flags `error`, `success` and `hard_fail`
    (0 or 1); `credit` and the candidate's `win` (0 to 1); `cost`, `tokens` and `latency` (0 or more).
    With no candidate, `candidate` is empty.

    Two more flags of the candidate's describe the pair, and are not metrics. `lost` is 1 where the candidate
    was asked and no answer could be had. `identical` is 1 where it gave exactly production's answer.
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
