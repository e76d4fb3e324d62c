"""Tests claims about a mean by betting, and inverts those tests into confidence sequences.

The method is that of Waudby-Smith and Ramdas (2024). A gambler stakes a fixed fraction of their wealth on
each unit. If the payoffs have a mean of zero or less, the chance that the wealth ever reaches 1/alpha is at
most alpha (Ville's inequality). The evidence is the logarithm of the mean wealth of eight such gamblers, each
with a different fraction.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from statistics import NormalDist

import numpy as np
import scipy

from stats.observations import Flags, Floats
from stats.scales import UNBOUNDED
from stats.verdict import Finding

# The fraction of their wealth that each gambler stakes. It is a column, to broadcast over units.
FRACTIONS = np.array([[0.03], [0.06], [0.12], [0.25], [0.4], [0.6], [0.8], [0.95]])
# A ruined gambler's wealth is multiplied by this instead of zero, so that its logarithm is finite.
RUIN = 1e-300
# The growth of this many units fits the processor's cache.
_UNITS_AT_ONCE = 4096
# Evenly spaced quantiles of the standard normal distribution, which stand in for differences not yet seen.
NORMAL_QUANTILES = np.array([NormalDist().inv_cdf((rank + 0.5) / 200) for rank in range(200)])
NORMAL_QUANTILES /= NORMAL_QUANTILES.std()


def log_growth(payoffs: Floats) -> Floats:
    """Returns the logarithm of the factor by which each unit multiplies wealth, in a row for each gambler.

    A payoff under -1 can ruin the bolder gamblers, who then stay out.
    """
    growth: Floats = FRACTIONS * payoffs
    growth += 1
    np.log(np.maximum(growth, RUIN, out=growth), out=growth)
    return growth


def final_log_wealth(payoffs: Floats, counts: Floats | None = None) -> Floats:
    """Returns each gambler's log wealth after all units. `counts` says how many units have each payoff."""
    log_wealth = np.zeros(len(FRACTIONS))
    for start in range(0, len(payoffs), _UNITS_AT_ONCE):
        units = slice(start, start + _UNITS_AT_ONCE)
        growth = log_growth(payoffs[units])
        if counts is not None:
            growth *= counts[units]
        log_wealth += growth.sum(axis=1)
    return log_wealth


def log_mean_wealth(log_wealth: Floats) -> Floats:
    """Returns the logarithm of the gamblers' mean wealth, given a row of log wealth for each gambler."""
    # Working relative to the richest gambler keeps the exponentials from overflowing.
    richest = log_wealth.max(axis=0)
    relative_wealth = np.exp(np.maximum(log_wealth - richest, -50))
    return np.asarray(richest + np.log(relative_wealth.mean(axis=0)))


def reaches(log_wealth: Floats, goal: float) -> Flags:
    """Returns, after each unit, whether the gamblers' mean wealth is at least the goal."""
    # The mean cannot reach the goal unless some gambler has, so it is computed only for those units.
    reached = np.asarray(log_wealth.max(axis=0) >= math.log(goal))
    reached[reached] = log_mean_wealth(log_wealth[:, reached]) >= math.log(goal)
    return reached


@dataclass(frozen=True, slots=True)
class Bet:
    """A bet on one claim, given as its payoff on each unit. It is won at a mean wealth of 1/alpha."""

    payoffs: Floats

    def wins(self, alpha: float) -> Flags:
        """Returns, after each unit, whether the evidence is enough at this error rate."""
        return reaches(log_growth(self.payoffs).cumsum(axis=1), 1 / alpha)

    def has_won(self, alpha: float) -> bool:
        """Returns whether the evidence is enough after the last unit."""
        return bool(log_mean_wealth(final_log_wealth(self.payoffs)) >= -math.log(alpha))

    def sample_multiple_to_win(self, alpha: float) -> float:
        """Estimates the multiple of the present sample that wins the bet, if wealth keeps its pace.

        The result is 1 if the bet is already won, and infinity if no gambler is gaining.
        """
        log_wealth, log_goal = final_log_wealth(self.payoffs), -math.log(alpha)
        if log_mean_wealth(log_wealth) >= log_goal:
            return 1.0
        if log_wealth.max() <= 1e-9:
            return math.inf
        surely_enough = (log_goal + math.log(len(FRACTIONS)) + 1) / log_wealth.max()

        def surplus(multiple: float) -> float:
            return float(log_mean_wealth(multiple * log_wealth)) - log_goal

        return float(scipy.optimize.brentq(surplus, 1, surely_enough))

    def winning_streak(self, alpha: float) -> int:
        """Returns how many of the last units win the bet by themselves, or 0 if no such run does.

        Each gambler may pick where their run starts, so `alpha` is spent once for every unit.
        """
        if not len(self.payoffs):
            return 0
        wealth_by_length = log_growth(self.payoffs[::-1]).cumsum(axis=1)
        best_wealth = wealth_by_length.max(axis=1)
        if log_mean_wealth(best_wealth) < -math.log(alpha):
            return 0
        best_gambler = best_wealth.argmax()
        return int(wealth_by_length[best_gambler].argmax()) + 1


@dataclass(frozen=True, slots=True)
class Contrast:
    """The paired differences of one metric: how much worse the candidate is in each unit.

    The loss is `sum(losses) / sum(bases)`. For a score or a rate, a base is the unit's weight and `bound` is
    the width of the scale. For an amount, which is `relative`, a base is what production spent and `bound` is
    the cap. A unit with no counted pair has zeros.
    """

    losses: Floats
    bases: Floats
    bound: float
    relative: bool

    @property
    def loss(self) -> float:
        total = self.bases.sum()
        return float(self.losses.sum() / total) if total else 0.0

    def first(self, count: int) -> "Contrast":
        return replace(self, losses=self.losses[:count], bases=self.bases[:count])

    def last(self, count: int) -> "Contrast":
        return replace(self, losses=self.losses[-count:], bases=self.bases[-count:])

    def within(self, margin: float) -> Bet:
        """Returns the bet that the loss is less than the margin."""
        payoff_scale = self.bound if self.relative else self.bound - margin
        return Bet((margin * self.bases - self.losses) / payoff_scale)

    def beyond(self, margin: float) -> Bet:
        """Returns the bet that the loss is more than the margin."""
        payoff_scale = self.bound * (1 + margin) if self.relative else self.bound + margin
        return Bet((self.losses - margin * self.bases) / payoff_scale)

    def finding(self, alpha: float) -> Finding:
        """Tests whether the candidate is worse or better at all, at an error rate of `alpha` each way."""
        if self.beyond(0).has_won(alpha):
            return Finding.WORSE
        if self.within(0).has_won(alpha):
            return Finding.BETTER
        return Finding.UNCLEAR

    def upper_bound(self, alpha: float) -> float:
        """Returns an upper confidence bound on the loss. It holds at all times but for a chance of alpha."""
        return self._confidence_bound(Contrast.within, UNBOUNDED if self.relative else self.bound, alpha)

    def lower_bound(self, alpha: float) -> float:
        """Returns a lower confidence bound on the loss. It holds at all times but for a chance of alpha."""
        return self._confidence_bound(Contrast.beyond, -1 if self.relative else -self.bound, alpha)

    def _confidence_bound(self, claim: Callable[["Contrast", float], Bet], end: float, alpha: float) -> float:
        """Finds the margin nearest the estimate, on the way to `end`, at which the claim's bet has won."""
        # Scores take few distinct values, so merging equal units makes each step of the search nearly free.
        # A complex number packs a unit's loss and base into one value for `np.unique`.
        distinct, counts = np.unique(self.losses + 1j * self.bases, return_counts=True)
        merged = replace(self, losses=distinct.real.copy(), bases=distinct.imag.copy())
        weights = counts.astype(float)

        @cache
        def surplus(margin: float) -> float:
            """Returns the log wealth less the log goal, which is zero or more where the bet has won."""
            log_wealth = final_log_wealth(claim(merged, margin).payoffs, weights)
            return float(log_mean_wealth(log_wealth)) + math.log(alpha)

        near, last = self.loss, end * (1 - 1e-9)
        if abs(end - near) < 1e-6:
            return end
        if surplus(near) >= 0:
            return near
        # Growing steps away from the estimate bracket the root, and Brent's method then finds it.
        step = 0.05
        while near != last:
            far = last if step >= abs(last - near) else near + math.copysign(step, last - near)
            if surplus(far) >= 0:
                return float(scipy.optimize.brentq(surplus, near, far, xtol=1e-6))
            near, step = far, step * 4
        return end
