"""Computes the sample sizes at which t-tests and the sequential test reach a given power."""

import math
from bisect import bisect_left
from collections.abc import Callable

import numpy as np
import scipy

from stats.evidence import log_growth
from stats.observations import Floats

MOST_SAMPLES = 10**9


def unpaired_per_arm(effect_size: float, alpha: float, power: float) -> int:
    """Returns the size of each group for a two-sided two-sample t-test.

    The effect size is in standard deviations.
    """
    return _smallest_size(lambda n: _t_power(effect_size * math.sqrt(n / 2), 2 * n - 2, alpha) >= power)


def paired(effect_size: float, alpha: float, power: float) -> int:
    """Returns the number of pairs for a two-sided paired t-test.

    The effect size is in standard deviations of the differences.
    """
    return _smallest_size(lambda n: _t_power(effect_size * math.sqrt(n), n - 1, alpha) >= power)


def sequential(payoffs: Floats, alpha: float, power: float, shares: Floats | None = None) -> int | None:
    """Returns the number of units by which the betting test has won with this power, or None if never.

    Each unit's payoff is drawn from `payoffs`, with `shares` as their weights. A gambler's log wealth is
    taken as a random walk with a drift, so the time to reach a goal is inverse Gaussian.
    """
    growth = log_growth(np.maximum(payoffs, -1))
    drift = np.average(growth, axis=1, weights=shares)
    variance = np.average((growth - drift[:, None]) ** 2, axis=1, weights=shares)
    # About three of the eight gamblers do well, so the best of them must win three times as much.
    goal = math.log(3 / alpha)
    drift, variance = drift[drift > 0], np.maximum(variance[drift > 0], 1e-12)

    def enough(units: int) -> bool:
        spread = np.sqrt(variance * units)
        # A walk has reached the goal if it is above it now, or if it was and has fallen back.
        above_goal = scipy.special.ndtr((drift * units - goal) / spread)
        fell_back = np.exp(
            2 * drift * goal / variance + scipy.special.log_ndtr(-(drift * units + goal) / spread)
        )
        return bool((above_goal + fell_back >= power).any())

    return _smallest_size(enough) if enough(MOST_SAMPLES) else None


def _t_power(noncentrality: float, degrees_of_freedom: int, alpha: float) -> float:
    """Returns the power of a two-sided t-test, from the noncentral t distribution."""
    miss = scipy.special.nctdtr(
        degrees_of_freedom, noncentrality, scipy.special.stdtrit(degrees_of_freedom, 1 - alpha / 2)
    )
    # The chance of a miss comes out as NaN far out in the tail, where it is really zero.
    return 1 - float(np.nan_to_num(miss))


def _smallest_size(enough: Callable[[int], bool]) -> int:
    """Finds by bisection the smallest sample size, from 2 up, that is enough."""
    return 2 + bisect_left(range(2, MOST_SAMPLES), True, key=enough)
