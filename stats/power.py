"""How many samples it takes to see a difference."""

import math
from bisect import bisect_left
from collections.abc import Callable

import numpy as np
from scipy.special import log_ndtr, nctdtr, ndtr, stdtrit

from stats.evidence import log_growth
from stats.observations import Floats

MOST_SAMPLES = 10**9


def unpaired_per_arm(effect_size: float, alpha: float, power: float) -> int:
    """For a two-sided t-test between two groups. The effect is in standard deviations."""
    return _least(lambda n: _t_power(effect_size * math.sqrt(n / 2), 2 * n - 2, alpha) >= power)


def paired(effect_size: float, alpha: float, power: float) -> int:
    """For a two-sided paired t-test. The effect is in standard deviations of the differences."""
    return _least(lambda n: _t_power(effect_size * math.sqrt(n), n - 1, alpha) >= power)


def sequential(payoffs: Floats, alpha: float, power: float, shares: Floats | None = None) -> int | None:
    """The units by which the betting test has won with this power, on payoffs like these. None for never.

    A gambler's log wealth is a random walk with a drift, so the time to a goal is inverse Gaussian.
    """
    growth = log_growth(np.maximum(payoffs, -1))
    drift = np.average(growth, axis=1, weights=shares)
    variance = np.average((growth - drift[:, None]) ** 2, axis=1, weights=shares)
    # About three of the eight gamblers do well, so the best of them must win three times as much.
    goal = math.log(3 / alpha)
    drift, variance = drift[drift > 0], np.maximum(variance[drift > 0], 1e-12)

    def enough(units: int) -> bool:
        spread = np.sqrt(variance * units)
        fell_back = np.exp(2 * drift * goal / variance + log_ndtr(-(drift * units + goal) / spread))
        return bool((ndtr((drift * units - goal) / spread) + fell_back >= power).any())

    return _least(enough) if enough(MOST_SAMPLES) else None


def _t_power(shift: float, freedom: int, alpha: float) -> float:
    miss = nctdtr(freedom, shift, stdtrit(freedom, 1 - alpha / 2))
    # It is NaN far out in the tail, where nothing is missed.
    return 1 - float(np.nan_to_num(miss))


def _least(enough: Callable[[int], bool]) -> int:
    return 2 + bisect_left(range(2, MOST_SAMPLES), True, key=enough)
