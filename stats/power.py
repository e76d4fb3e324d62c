"""How many samples it takes to see a difference."""

import math
from bisect import bisect_left
from collections.abc import Callable

import numpy as np
from scipy.special import nctdtr, ndtri, stdtrit

from stats.evidence import log_growth
from stats.observations import Floats

MOST_SAMPLES = 10**9


def unpaired_per_arm(effect_size: float, alpha: float, power: float) -> int:
    """For a two-sided t-test between two groups. The effect is in standard deviations."""
    return _least(lambda n: _t_power(effect_size * math.sqrt(n / 2), 2 * n - 2, alpha) >= power)


def paired(effect_size: float, alpha: float, power: float) -> int:
    """For a two-sided paired t-test. The effect is in standard deviations of the differences."""
    return _least(lambda n: _t_power(effect_size * math.sqrt(n), n - 1, alpha) >= power)


def sequential(payoffs: Floats, alpha: float, power: float) -> int | None:
    """The units by which the betting test has won with this power, on payoffs like these. None for never."""
    growth = log_growth(np.maximum(payoffs, -1))
    mean, spread = growth.mean(axis=1), ndtri(power) * growth.std(axis=1)
    mean, spread = mean[mean > 0], spread[mean > 0]
    # About three of the eight gamblers do well, so the best of them must win three times as much.
    goal = math.log(3 / alpha)
    units = ((spread + np.sqrt(spread**2 + 4 * mean * goal)) / (2 * mean)) ** 2
    return math.ceil(units.min()) if len(units) else None


def _t_power(shift: float, freedom: int, alpha: float) -> float:
    miss = nctdtr(freedom, shift, stdtrit(freedom, 1 - alpha / 2))
    # It is NaN far out in the tail, where nothing is missed.
    return 1 - float(np.nan_to_num(miss))


def _least(enough: Callable[[int], bool]) -> int:
    return 2 + bisect_left(range(2, MOST_SAMPLES), True, key=enough)
