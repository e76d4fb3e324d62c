"""Statistics with 95% intervals. Each is None where the data cannot give it."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from judges.rubric import SCALE

Floats = NDArray[np.float64]

_Z = 1.959964
_FEWEST = 5


@dataclass(frozen=True, slots=True)
class Estimate:
    value: float
    low: float
    high: float
    count: int

    def excludes(self, value: float) -> bool:
        return not self.low <= value <= self.high


def share(hits: int, count: int) -> Estimate | None:
    """With Wilson's interval."""
    if not count:
        return None
    low, high = stats.binomtest(int(hits), int(count)).proportion_ci(method="wilson")
    return Estimate(float(hits / count), float(low), float(high), int(count))


def spearman(judged: Floats, human: Floats) -> Estimate | None:
    """With Bonett and Wright's variance."""
    if not _vary(judged, human):
        return None
    rho = float(np.corrcoef(stats.rankdata(judged), stats.rankdata(human))[0, 1])
    return _fisher(rho, (1 + rho**2 / 2) / (len(human) - 3), len(human))


def kendall(judged: Floats, human: Floats) -> Estimate | None:
    """Tau-b, with Fieller's variance."""
    if not _vary(judged, human):
        return None
    return _fisher(float(stats.kendalltau(judged, human).statistic), 0.437 / (len(human) - 4), len(human))


def confusion(judged: Floats, human: Floats) -> NDArray[np.int64]:
    """Counts with people's scores down and the judge's across, each rounded to the scale."""
    rows, columns = (
        np.clip(np.floor(each + 0.5), SCALE[0], SCALE[-1]).astype(int) - 1 for each in (human, judged)
    )
    table = np.zeros((len(SCALE), len(SCALE)), dtype=np.int64)
    np.add.at(table, (rows, columns), 1)
    return table


def kappa(table: NDArray[np.int64]) -> Estimate | None:
    """Cohen's kappa with quadratic weights, and a bootstrap interval."""
    count = int(table.sum())
    if count < _FEWEST or table.max() == count:
        return None
    resampled = np.random.default_rng(0).multinomial(count, table.ravel() / count, size=1000)
    shares = np.concatenate([table[None], resampled.reshape(-1, *table.shape)]) / count
    penalty = np.subtract.outer(SCALE, SCALE) ** 2
    by_chance = np.einsum("ni,nj,ij->n", shares.sum(axis=2), shares.sum(axis=1), penalty)
    possible = by_chance > 0
    values = 1 - (shares * penalty).sum(axis=(1, 2))[possible] / by_chance[possible]
    low, high = np.quantile(values, [0.025, 0.975])
    return Estimate(float(values[0]), float(low), float(high), count)


def effect(cause: Floats, judged: Floats, human: Floats) -> Estimate | None:
    """The judge's points for each unit of `cause`, among answers that people score alike."""
    known = ~np.isnan(cause)
    count = int(known.sum())
    if count < _FEWEST:
        return None
    controls = np.column_stack([np.ones(count), human[known]])
    both = np.column_stack([cause[known], judged[known]])
    x, y = (both - controls @ np.linalg.lstsq(controls, both)[0]).T
    if x @ x < 1e-9:
        return None
    # Rounded, so that a perfect judge's floating-point dust is not taken for a bias.
    slope = round(float(x @ y / (x @ x)), 9)
    error = math.sqrt(((y - slope * x) ** 2).sum() / (count - 3) / (x @ x))
    reach = float(stats.t.ppf(0.975, count - 3)) * error
    return Estimate(slope, slope - reach, slope + reach, count)


def _vary(judged: Floats, human: Floats) -> bool:
    return len(human) >= _FEWEST and bool(np.ptp(judged) and np.ptp(human))


def _fisher(value: float, variance: float, count: int) -> Estimate:
    # A perfect correlation is treated as one near miss from perfect, or its interval would have no width.
    centre = math.atanh(min(max(value, 1 / count - 1), 1 - 1 / count))
    reach = _Z * math.sqrt(variance)
    return Estimate(
        value, min(math.tanh(centre - reach), value), max(math.tanh(centre + reach), value), count
    )
