"""Testing by betting (Waudby-Smith and Ramdas, 2024).

A gambler stakes a fixed fraction of their wealth on each unit. If the payoffs have a mean of zero or less,
the chance that the wealth ever reaches 1/alpha is at most alpha. The evidence is the logarithm of the
mean wealth of eight such gamblers.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import brentq

from stats.observations import Flags, Floats
from stats.verdict import Finding

FRACTIONS = np.array([[0.03], [0.06], [0.12], [0.25], [0.4], [0.6], [0.8], [0.95]])
_RUIN = 1e-300
_LARGEST_RATIO = 1e6


def log_growth(payoffs: Floats) -> Floats:
    """A row for each gambler. A payoff under -1 can ruin the bolder ones, who then stay out."""
    growth: Floats = FRACTIONS * payoffs
    growth += 1
    np.log(np.maximum(growth, _RUIN, out=growth), out=growth)
    return growth


def mix(log_wealth: Floats) -> Floats:
    """The logarithm of the gamblers' mean wealth."""
    top = log_wealth.max(axis=0)
    return np.asarray(top + np.log(np.exp(np.maximum(log_wealth - top, -50)).mean(axis=0)))


def reaches(log_wealth: Floats, goal: float) -> Flags:
    """After each unit, whether the mean wealth is at the goal. It cannot be unless somebody's is."""
    reached = np.asarray(log_wealth.max(axis=0) >= math.log(goal))
    reached[reached] = mix(log_wealth[:, reached]) >= math.log(goal)
    return reached


@dataclass(frozen=True, slots=True)
class Bet:
    """A claim's payoff on each unit."""

    payoffs: Floats

    def wins(self, alpha: float) -> Flags:
        """After each unit, whether the evidence is enough at this error rate."""
        return reaches(log_growth(self.payoffs).cumsum(axis=1), 1 / alpha)

    def has_won(self, alpha: float) -> bool:
        """Whether the evidence is enough after the last unit."""
        return bool(mix(log_growth(self.payoffs).sum(axis=1)) >= -math.log(alpha))

    def times_as_many(self, alpha: float) -> float:
        """How many times these units it takes to win at the present pace, or infinity."""
        wealth, needed = log_growth(self.payoffs).sum(axis=1), -math.log(alpha)
        if mix(wealth) >= needed:
            return 1.0
        if wealth.max() <= 1e-9:
            return math.inf
        enough = (needed + math.log(len(FRACTIONS)) + 1) / wealth.max()
        return float(brentq(lambda times: mix(times * wealth) - needed, 1, enough))

    def winning_streak(self, alpha: float) -> int:
        """How many of the last units win the bet by themselves, or 0 if no such run does.

        Each gambler may pick where their run starts, so `alpha` is spent once for every unit.
        """
        if not len(self.payoffs):
            return 0
        wealth_by_length = log_growth(self.payoffs[::-1]).cumsum(axis=1)
        best_wealth = wealth_by_length.max(axis=1)
        if mix(best_wealth) < -math.log(alpha):
            return 0
        return int(wealth_by_length[best_wealth.argmax()].argmax()) + 1


@dataclass(frozen=True, slots=True)
class Contrast:
    """How much worse the candidate is, unit by unit. A unit with nothing to say has zeros.

    The loss is `sum(losses) / sum(bases)`. For a score or a rate a base is the unit's weight, and `bound`
    the width of the scale. For an amount a base is what production spent, and `bound` the cap.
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
        """The bet that the loss is less than the margin."""
        stake = self.bound if self.relative else self.bound - margin
        return Bet((margin * self.bases - self.losses) / stake)

    def beyond(self, margin: float) -> Bet:
        """The bet that the loss is more than the margin."""
        stake = self.bound * (1 + margin) if self.relative else self.bound + margin
        return Bet((self.losses - margin * self.bases) / stake)

    def finding(self, alpha: float) -> Finding:
        if self.beyond(0).has_won(alpha):
            return Finding.WORSE
        return Finding.BETTER if self.within(0).has_won(alpha) else Finding.UNCLEAR

    def most_loss(self, alpha: float) -> float:
        """An upper bound on the loss that holds at all times together, but for a chance of alpha."""
        return self._edge(Contrast.within, _LARGEST_RATIO if self.relative else self.bound, alpha)

    def least_loss(self, alpha: float) -> float:
        return self._edge(Contrast.beyond, -1 if self.relative else -self.bound, alpha)

    def _edge(self, claim: Callable[["Contrast", float], Bet], end: float, alpha: float) -> float:
        """The margin nearest the estimate, on the way to `end`, at which the bet has won."""
        # Scores take few distinct values, which makes each step of the search nearly free.
        distinct, counts = np.unique(self.losses + 1j * self.bases, return_counts=True)
        brief = replace(self, losses=distinct.real, bases=distinct.imag)

        def surplus(margin: float) -> float:
            return float(mix(log_growth(claim(brief, margin).payoffs) @ counts)) + math.log(alpha)

        near, last = self.loss, end * (1 - 1e-9)
        if abs(end - near) < 1e-6:
            return end
        if surplus(near) >= 0:
            return near
        step = 0.05
        while near != last:
            far = last if step >= abs(last - near) else near + math.copysign(step, last - near)
            if surplus(far) >= 0:
                return float(brentq(surplus, near, far, xtol=1e-6))
            near, step = far, step * 4
        return end
