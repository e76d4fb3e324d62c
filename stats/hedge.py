"""Bets on people's labels, and hedges each bet with the judges' scores so that good judges save labels.

A labelled pair is drawn uniformly from a group of five. How far the judges' difference on it lies from their
mean over the group therefore has a mean of exactly zero, whatever the judges do. A gambler may add any
multiple of it to a payoff and the bet stays fair. Where the judges follow people, it cancels noise.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stats.evidence import FRACTIONS, RUIN
from stats.observations import Flags, Floats

# Each gambler's share of the starting wealth. Labels are dear, so the bold, who win soonest, get most.
_SHARES = FRACTIONS / FRACTIONS.sum()
# Before any label, the slope of payoffs on the judges' deviations is taken to be the ratio of these.
_PRIOR_PRODUCT, _PRIOR_SQUARE = 0.1, 0.2
# An estimate of the labels still needed counts its assumed pace as this many draws, and looks this far.
_ASSUMED_DRAWS, _FURTHEST = 30, 5000


@dataclass(frozen=True)
class HedgedBet:
    """A bet on one claim about people's labels. It is won at a wealth of 1/alpha."""

    # One for each draw, and at least -1.
    payoffs: Floats
    # The judges' differences on the payoffs' scale: a row for each draw's group, with the drawn pair first.
    judged: Floats
    # The draws from which the hedge learns how far the judges follow people.
    learns_from: Flags

    @cached_property
    def log_wealth(self) -> Floats:
        """The logarithm of each gambler's wealth after each draw, in a row for each gambler."""
        deviations = self.judged - self.judged.mean(axis=1, keepdims=True)
        drawn, largest = deviations[:, 0], deviations.max(axis=1)
        products = _sums_before(self.learns_from * self.payoffs * drawn)
        squares = _sums_before(self.learns_from * drawn**2)
        slope = np.clip((_PRIOR_PRODUCT + products) / (_PRIOR_SQUARE + squares), 0, 1)
        # The hedge risks only the wealth that is not staked, whichever of the group is drawn.
        affordable = (1 - FRACTIONS) / np.maximum(largest, 1e-9)
        hedge = np.minimum(FRACTIONS * slope, affordable)
        growth = 1 + FRACTIONS * self.payoffs - hedge * drawn
        return np.asarray(np.log(np.maximum(growth, RUIN)).cumsum(axis=1))

    def wins(self, alpha: float) -> Flags:
        """Returns, after each draw, whether the evidence is enough at this error rate."""
        return _is_enough(self.log_wealth, alpha)

    def draws_to_win(self, alpha: float, after: int, assumed_pace: Floats) -> float:
        """Estimates the draws in all that win the bet, from the first `after`. It is infinite if none do.

        `assumed_pace` is each gambler's growth in log wealth for one draw. It steadies an early estimate.
        """
        so_far = self.log_wealth[:, after - 1 : after] if after else np.zeros_like(FRACTIONS)
        pace = (so_far + _ASSUMED_DRAWS * assumed_pace) / (after + _ASSUMED_DRAWS)
        return after + draws_at_pace(pace, alpha, so_far)


def draws_at_pace(pace: Floats, alpha: float, log_wealth: Floats | float = 0.0) -> float:
    """Returns the draws that win a bet if each gambler's log wealth grows at this pace, or infinity."""
    wins = _is_enough(log_wealth + pace * np.arange(_FURTHEST), alpha)
    return int(wins.argmax()) if wins.any() else math.inf


def _is_enough(log_wealth: Floats, alpha: float) -> Flags:
    # The limits keep the exponentials finite. Beyond them a gambler has won alone, or adds nothing.
    wealth = _SHARES * np.exp(np.clip(log_wealth, -50, 50))
    return np.asarray(wealth.sum(axis=0) >= 1 / alpha)


def _sums_before(values: Floats) -> Floats:
    """Returns, for each value, the sum of those before it."""
    return np.asarray(values.cumsum() - values)
