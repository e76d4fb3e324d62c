"""pass@k and pass^k: the chance that one of k trials of a task passes, and that all k do."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import comb

import numpy as np

MAX_K = 100
_DRAWS = 10_000

Interval = tuple[float, float]


@dataclass(frozen=True, slots=True)
class PassRates:
    """Keyed by k. Each is a mean over the `tasks_at_k` tasks that have k trials or more."""

    tasks: int
    trials: int
    # Trials with no result, which count neither way.
    unknown: int
    pass_at_k: Mapping[int, float]
    pass_hat_k: Mapping[int, float]
    pass_at_k_interval: Mapping[int, Interval]
    pass_hat_k_interval: Mapping[int, Interval]
    tasks_at_k: Mapping[int, int]
    confidence: float


def pass_at(k: int, trials: int, passes: int) -> float:
    """The share of all sets of k trials that hold a pass, which is unbiased for any k up to `trials`."""
    return 1 - comb(trials - passes, k) / comb(trials, k)


def pass_hat(k: int, trials: int, passes: int) -> float:
    """The share of all sets of k trials that hold only passes."""
    return comb(passes, k) / comb(trials, k)


def pass_rates(tasks: Iterable[Sequence[bool | None]], alpha: float = 0.05) -> PassRates:
    """From each task's trials. Every task weighs the same, and counts once in the intervals."""
    results = list(tasks)
    tallies = [(len(each) - each.count(None), each.count(True)) for each in results]
    ks = range(1, min(max((trials for trials, _ in tallies), default=0), MAX_K) + 1)
    any_of, all_of = (
        {k: [estimate(k, *tally) for tally in tallies if tally[0] >= k] for k in ks}
        for estimate in (pass_at, pass_hat)
    )
    return PassRates(
        tasks=len(results),
        trials=sum(map(len, results)),
        unknown=sum(each.count(None) for each in results),
        pass_at_k={k: _mean(values) for k, values in any_of.items()},
        pass_hat_k={k: _mean(values) for k, values in all_of.items()},
        pass_at_k_interval={k: _interval(values, alpha) for k, values in any_of.items()},
        pass_hat_k_interval={k: _interval(values, alpha) for k, values in all_of.items()},
        tasks_at_k={k: len(values) for k, values in any_of.items()},
        confidence=1 - alpha,
    )


def _mean(values: Sequence[float]) -> float:
    return round(float(np.mean(values)), 12)


def _interval(values: Sequence[float], alpha: float) -> Interval:
    """Gaffke's bounds, as in `stats.paired`. On values of 0 and 1 they are the exact binomial bounds."""
    distinct, counts = np.unique(np.round(values, 4), return_counts=True)
    weights = np.random.default_rng(0).dirichlet([*counts, 1], _DRAWS)
    seen, imagined = weights[:, :-1] @ distinct, weights[:, -1]
    low, high = np.quantile(seen, alpha / 2), np.quantile(seen + imagined, 1 - alpha / 2)
    return round(float(low), 4), round(float(high), 4)
