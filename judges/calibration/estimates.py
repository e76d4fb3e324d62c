"""Computes statistics with 95% intervals. An estimate is None where the data cannot give it."""

import math
from dataclasses import dataclass

import numpy as np
import scipy
from numpy.typing import NDArray

from judges.rubric import SCALE

Floats = NDArray[np.float64]

# The standard normal quantile for a two-sided 95% interval.
_Z = 1.959964
_FEWEST_ITEMS = 5


@dataclass(frozen=True, slots=True)
class Estimate:
    """A statistic with its 95% interval and the number of observations behind it."""

    value: float
    low: float
    high: float
    count: int

    def excludes(self, value: float) -> bool:
        """Says whether `value` lies outside the interval."""
        return not self.low <= value <= self.high


def share(hits: int, count: int) -> Estimate | None:
    """Estimates the proportion `hits / count`, with Wilson's interval."""
    if not count:
        return None
    low, high = scipy.stats.binomtest(int(hits), int(count)).proportion_ci(method="wilson")
    return Estimate(float(hits / count), float(low), float(high), int(count))


def spearman(judged: Floats, human: Floats) -> Estimate | None:
    """Estimates Spearman's rank correlation, with an interval from Bonett and Wright's variance."""
    if not _can_correlate(judged, human):
        return None
    rho = float(np.corrcoef(scipy.stats.rankdata(judged), scipy.stats.rankdata(human))[0, 1])
    return _with_fisher_interval(rho, (1 + rho**2 / 2) / (len(human) - 3), len(human))


def kendall(judged: Floats, human: Floats) -> Estimate | None:
    """Estimates Kendall's tau-b, with an interval from Fieller's variance."""
    if not _can_correlate(judged, human):
        return None
    return _with_fisher_interval(
        float(scipy.stats.kendalltau(judged, human).statistic), 0.437 / (len(human) - 4), len(human)
    )


def confusion(judged: Floats, human: Floats) -> NDArray[np.int64]:
    """Counts pairs of scores, rounded to the scale, with people's in rows and the judge's in columns."""
    table = np.zeros((len(SCALE), len(SCALE)), dtype=np.int64)
    np.add.at(table, (_scale_index(human), _scale_index(judged)), 1)
    return table


def kappa(table: NDArray[np.int64]) -> Estimate | None:
    """Estimates Cohen's kappa from a confusion table, with quadratic weights and a bootstrap interval."""
    count = int(table.sum())
    if count < _FEWEST_ITEMS or table.max() == count:
        return None
    resampled = np.random.default_rng(0).multinomial(count, table.ravel() / count, size=1000)
    # The observed table comes first and its resamples follow, so that one pass computes every kappa.
    shares = np.concatenate([table[None], resampled.reshape(-1, *table.shape)]) / count
    penalty = np.subtract.outer(SCALE, SCALE) ** 2
    chance_penalty = np.einsum("ni,nj,ij->n", shares.sum(axis=2), shares.sum(axis=1), penalty)
    defined = chance_penalty > 0
    observed_penalty = (shares * penalty).sum(axis=(1, 2))
    kappas = 1 - observed_penalty[defined] / chance_penalty[defined]
    low, high = np.quantile(kappas, [0.025, 0.975])
    return Estimate(float(kappas[0]), float(low), float(high), count)


def effect(cause: Floats, judged: Floats, human: Floats) -> Estimate | None:
    """Estimates the points that the judge adds for each unit of `cause`, holding people's scores fixed.

    Items whose `cause` is NaN are left out.
    """
    known = ~np.isnan(cause)
    count = int(known.sum())
    if count < _FEWEST_ITEMS:
        return None
    controls = np.column_stack([np.ones(count), human[known]])
    both = np.column_stack([cause[known], judged[known]])
    # x and y are what remains of the cause and of the judge's scores once people's are regressed out.
    x, y = (both - controls @ np.linalg.lstsq(controls, both)[0]).T
    if x @ x < 1e-9:
        return None
    # The slope is rounded so that floating-point error does not give a perfect judge a bias.
    slope = round(float(x @ y / (x @ x)), 9)
    standard_error = math.sqrt(((y - slope * x) ** 2).sum() / (count - 3) / (x @ x))
    half_width = float(scipy.special.stdtrit(count - 3, 0.975)) * standard_error
    return Estimate(slope, slope - half_width, slope + half_width, count)


def _scale_index(scores: Floats) -> NDArray[np.int64]:
    """Rounds scores to the scale, with halves going up, and returns their zero-based positions on it."""
    rounded = np.clip(np.floor(scores + 0.5), SCALE[0], SCALE[-1])
    return np.asarray(rounded - 1, dtype=np.int64)


def _can_correlate(judged: Floats, human: Floats) -> bool:
    """Says whether there are enough scores for a correlation, and neither series is constant."""
    return len(human) >= _FEWEST_ITEMS and bool(np.ptp(judged) and np.ptp(human))


def _with_fisher_interval(value: float, variance: float, count: int) -> Estimate:
    """Gives a correlation its interval, from its `variance` after Fisher's z-transformation."""
    # A perfect correlation is moved 1 / count towards zero, or its interval would have no width.
    bounded = min(max(value, 1 / count - 1), 1 - 1 / count)
    centre = math.atanh(bounded)
    half_width = _Z * math.sqrt(variance)
    low = min(math.tanh(centre - half_width), value)
    high = max(math.tanh(centre + half_width), value)
    return Estimate(value, low, high, count)
