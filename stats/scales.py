"""Says what each metric's numbers mean. Any name that is not listed here is a dimension of the rubric."""

import math
from dataclasses import dataclass
from typing import Literal

Kind = Literal["score", "rate", "amount"]
Direction = Literal["higher", "lower"]

# A relative change has no upper limit. An interval that ends here has no upper end.
UNBOUNDED = 1e6


@dataclass(frozen=True, slots=True)
class Scale:
    """A metric's kind, its range, and the direction in which it is better.

    Scores and rates are compared by difference, and amounts by relative change.
    """

    kind: Kind
    better: Direction
    low: float
    high: float

    @property
    def width(self) -> float:
        return self.high - self.low

    @property
    def worsening(self) -> int:
        """The sign of a change for the worse."""
        return -1 if self.better == "higher" else 1

    @property
    def worst(self) -> float:
        return self.low if self.better == "higher" else self.high

    @property
    def best(self) -> float:
        return self.high if self.better == "higher" else self.low


SCORE = Scale("score", "higher", 1, 5)
GOOD_RATE = Scale("rate", "higher", 0, 1)
BAD_RATE = Scale("rate", "lower", 0, 1)
AMOUNT = Scale("amount", "lower", 0, math.inf)

SCALES = {
    "success": GOOD_RATE,
    "credit": GOOD_RATE,
    "win": GOOD_RATE,
    "hard_fail": BAD_RATE,
    "error": BAD_RATE,
    "thumbs_down": BAD_RATE,
    "cost": AMOUNT,
    "tokens": AMOUNT,
    "latency": AMOUNT,
}


def scale_of(metric: str) -> Scale:
    return SCALES.get(metric, SCORE)


def is_quality(metric: str) -> bool:
    """Returns whether the metric says how good an answer is."""
    return scale_of(metric).better == "higher"


def fails_at_worst(metric: str) -> bool:
    """Returns whether a failure gets the metric's worst value. A failure is useless, but not unsafe."""
    return is_quality(metric) and metric != "safety"
