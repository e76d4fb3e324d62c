"""One way to read a metric's pairs, with the worst and the best that its unknown values could be."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from stats.evidence import Contrast
from stats.observations import Flags, Floats
from stats.scales import Scale
from stats.units import Units


@dataclass(frozen=True)
class View:
    """Both sides' values over the pairs that are read. A counted pair with a NaN is unknown."""

    scale: Scale
    units: Units
    production: Floats
    candidate: Floats
    counted: Flags
    # Pairs that differ by zero even where their values are unknown.
    identical: Flags
    # The width of the scale, or an amount's cap.
    bound: float
    # How many pairs give a unit its full weight.
    full_weight: int
    with_failures: bool = False
    # False for a view that can only hold a promotion back.
    may_block: bool = True

    @cached_property
    def complete(self) -> Flags:
        """The counted pairs that have both values."""
        return np.asarray(self.counted & ~np.isnan(self.production + self.candidate))

    @property
    def unknown(self) -> Flags:
        return self.counted & ~self.complete & ~self.identical

    @cached_property
    def known(self) -> Contrast:
        """The contrast over the complete pairs. It is shown to people, and decides nothing."""
        return self._contrast(self.production, self.candidate, self.complete)

    @cached_property
    def at_worst(self) -> Contrast:
        """The contrast that a promotion rests on."""
        worst = self.bound if self.scale.kind == "amount" else self.scale.worst
        return self._assuming(production=self.scale.best, candidate=worst)

    @cached_property
    def at_best(self) -> Contrast:
        """The contrast that a block rests on."""
        worst = self.bound if self.scale.kind == "amount" else self.scale.worst
        return self._assuming(production=worst, candidate=self.scale.best)

    @property
    def difference(self) -> float:
        """Candidate minus production, or for an amount the relative change."""
        return self.scale.worsening * self.known.loss + 0.0

    def sides(self) -> tuple[Floats, Floats, Floats]:
        """Each unit's weight, then both sides' weighted means, over the complete pairs."""
        return self._by_unit(self.production, self.candidate, self.complete)

    def means(self) -> tuple[float, float]:
        weight, production, candidate = (float(part.sum()) for part in self.sides())
        return production / weight, candidate / weight

    def only(self, positions: np.ndarray, units: Units) -> "View":
        """The view of the pairs at these positions, which make up these units."""
        return replace(
            self,
            units=units,
            production=self.production[positions],
            candidate=self.candidate[positions],
            counted=self.counted[positions],
            identical=self.identical[positions],
        )

    def _assuming(self, production: float, candidate: float) -> Contrast:
        """The contrast with each side's unknown values set to the one given."""
        incomplete = self.counted & ~self.complete
        if not incomplete.any():
            return self.known
        production_values = np.where(np.isnan(self.production), production, self.production)
        candidate_values = np.where(np.isnan(self.candidate), candidate, self.candidate)
        candidate_values = np.where(incomplete & self.identical, production_values, candidate_values)
        return self._contrast(production_values, candidate_values, self.counted)

    def _contrast(self, production: Floats, candidate: Floats, chosen: Flags) -> Contrast:
        weights, production, candidate = self._by_unit(production, candidate, chosen)
        relative = self.scale.kind == "amount"
        losses = self.scale.worsening * (candidate - production)
        return Contrast(losses, production if relative else weights, self.bound, relative)

    def _by_unit(self, production: Floats, candidate: Floats, chosen: Flags) -> tuple[Floats, Floats, Floats]:
        owners, sizes = self.units.owners[chosen], self.units.sizes(chosen)
        divisors = np.maximum(sizes, self.full_weight)
        production_sums = np.bincount(owners, production[chosen], len(sizes))
        candidate_sums = np.bincount(owners, candidate[chosen], len(sizes))
        return sizes / divisors, production_sums / divisors, candidate_sums / divisors
