"""Estimates pass@k and pass^k: the chance that one of k trials of a task passes, and that all k do."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import comb

import numpy as np

MAX_K = 100
_DRAWS = 10_000

Interval = tuple[float, float]


@dataclass(frozen=True, slots=True)
class PassRates:
    """A suite's pass@k and pass^k with their intervals, keyed by k.

    Each rate is a mean over the `tasks_at_k` tasks that have k trials or more.
    """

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
    """Estimates pass@k as the share of all sets of k trials that hold a pass.

    The estimate is unbiased for any k up to `trials`.
    """
    return 1 - comb(trials - passes, k) / comb(trials, k)


def pass_hat(k: int, trials: int, passes: int) -> float:
    """Estimates pass^k as the share of all sets of k trials that hold only passes."""
    return comb(passes, k) / comb(trials, k)


def pass_rates(tasks: Iterable[Sequence[bool | None]], alpha: float = 0.05) -> PassRates:
    """Computes the pass rates from the outcomes of each task's trials, where None is no result.

    Every task weighs the same, and counts once in the intervals.
    """
    results = list(tasks)
    # Each task's tally is its number of trials with a result, and its number of passes.
    tallies = [(len(outcomes) - outcomes.count(None), outcomes.count(True)) for outcomes in results]
    most_trials = max((trials for trials, _ in tallies), default=0)
    any_of, all_of = {}, {}
    for k in range(1, min(most_trials, MAX_K) + 1):
        eligible = [(trials, passes) for trials, passes in tallies if trials >= k]
        any_of[k] = [pass_at(k, trials, passes) for trials, passes in eligible]
        all_of[k] = [pass_hat(k, trials, passes) for trials, passes in eligible]
    return PassRates(
        tasks=len(results),
        trials=sum(map(len, results)),
        unknown=sum(outcomes.count(None) for outcomes in results),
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
    """Returns Gaffke's bounds, as in `stats.paired`. On 0s and 1s they are the exact binomial bounds."""
    distinct, counts = np.unique(np.round(values, 4), return_counts=True)
    weights = np.random.default_rng(0).dirichlet([*counts, 1], _DRAWS)
    # The last weight is a pseudo-observation's, which is 0 for the lower bound and 1 for the upper.
    observed, pseudo_weight = weights[:, :-1] @ distinct, weights[:, -1]
    low, high = np.quantile(observed, alpha / 2), np.quantile(observed + pseudo_weight, 1 - alpha / 2)
    return round(float(low), 4), round(float(high), 4)
