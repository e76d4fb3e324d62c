"""Reads a metric's pairs as a contrast, with worst-case and best-case imputation of unknown values."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from stats.evidence import Contrast
from stats.observations import Flags, Floats
from stats.scales import Scale
from stats.units import Units


@dataclass(frozen=True)
class View:
    """One way to read a metric: both sides' values, and which of the pairs count.

    A counted pair with a NaN on either side is unknown.
    """

    scale: Scale
    units: Units
    production: Floats
    candidate: Floats
    # Pairs that count toward the metric, whether or not their values are known.
    counted: Flags
    # Pairs that differ by zero even where their values are unknown.
    identical: Flags
    # The width of the scale, or an amount's cap.
    bound: float
    # How many pairs give a unit its full weight.
    full_weight: int
    # Whether failed requests are counted, with a stand-in value.
    with_failures: bool = False
    # False for a view that can only hold a promotion back.
    may_block: bool = True

    @cached_property
    def complete(self) -> Flags:
        """The counted pairs that have both values."""
        return np.asarray(self.counted & ~np.isnan(self.production + self.candidate))

    @property
    def unknown(self) -> Flags:
        """The counted pairs that lack a value, apart from those whose answers are identical."""
        return self.counted & ~self.complete & ~self.identical

    @cached_property
    def known(self) -> Contrast:
        """The contrast over the complete pairs. It is shown to people, and decides nothing."""
        return self._contrast(self.production, self.candidate, self.complete)

    @cached_property
    def at_worst(self) -> Contrast:
        """The contrast with unknown values at their worst for the candidate. A promotion rests on it."""
        return self._assuming(production=self.scale.best, candidate=self._worst_value)

    @cached_property
    def at_best(self) -> Contrast:
        """The contrast with unknown values at their best for the candidate. A block rests on it."""
        return self._assuming(production=self._worst_value, candidate=self.scale.best)

    @property
    def difference(self) -> float:
        """The candidate's mean minus production's, or for an amount the relative change."""
        # Adding 0.0 turns a negative zero into zero.
        return self.scale.worsening * self.known.loss + 0.0

    def unit_means(self) -> tuple[Floats, Floats, Floats]:
        """Returns each unit's weight, then each side's unit means times that weight, over complete pairs."""
        return self._by_unit(self.production, self.candidate, self.complete)

    def means(self) -> tuple[float, float]:
        """Returns production's mean and the candidate's, over the complete pairs."""
        weights, production, candidate = self.unit_means()
        total_weight = float(weights.sum())
        return float(production.sum()) / total_weight, float(candidate.sum()) / total_weight

    def only(self, positions: np.ndarray, units: Units) -> "View":
        """Returns the view of the pairs at these positions, which make up these units."""
        return replace(
            self,
            units=units,
            production=self.production[positions],
            candidate=self.candidate[positions],
            counted=self.counted[positions],
            identical=self.identical[positions],
        )

    @property
    def _worst_value(self) -> float:
        """The worst that an unknown value is taken to be. An amount has no worst, so its cap stands in."""
        return self.bound if self.scale.kind == "amount" else self.scale.worst

    def _assuming(self, production: float, candidate: float) -> Contrast:
        """Returns the contrast with each side's unknown values set to the one given."""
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
        """Does what `unit_means` does, for these values and over the chosen pairs."""
        owners, sizes = self.units.owners[chosen], self.units.sizes(chosen)
        divisors = np.maximum(sizes, self.full_weight)
        production_sums = np.bincount(owners, production[chosen], len(sizes))
        candidate_sums = np.bincount(owners, candidate[chosen], len(sizes))
        return sizes / divisors, production_sums / divisors, candidate_sums / divisors
