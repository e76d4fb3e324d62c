"""A measured figure beside its target."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import pi, sqrt
from statistics import median, stdev


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    unit: str = ""
    at_most: float | None = None
    at_least: float | None = None
    # Two standard errors, where the figure comes from many rounds.
    noise: float = 0

    @property
    def missed(self) -> bool:
        too_high = self.at_most is not None and self.value > self.at_most
        return too_high or (self.at_least is not None and self.value < self.at_least)

    @property
    def is_within_noise(self) -> bool:
        bounds = [bound for bound in (self.at_most, self.at_least) if bound is not None]
        return any(abs(self.value - bound) < self.noise for bound in bounds)


def ratio(name: str, these: Sequence[float], those: Sequence[float], **target: float) -> Figure:
    """Returns the median of each round's ratio, with its noise."""
    ratios = [this / that for this, that in zip(these, those, strict=True)]
    error_of_median = sqrt(pi / 2) * stdev(ratios) / sqrt(len(ratios))
    return Figure(name, median(ratios), "x", noise=2 * error_of_median, **target)


def show(figure: Figure) -> None:
    bounds = {"at most": figure.at_most, "at least": figure.at_least}
    target = "".join(f"{word} {bound:g}" for word, bound in bounds.items() if bound is not None)
    value = f"{figure.value:,.0f}" if figure.value >= 100 else f"{figure.value:.3g}"
    noise = f"±{figure.noise:.2g}" if figure.noise else ""
    marks = "  MISSED" * figure.missed + "  (within the noise)" * figure.is_within_noise
    print(f"{figure.name:52}{value:>9} {figure.unit:3} {noise:8}{target}{marks}", flush=True)
