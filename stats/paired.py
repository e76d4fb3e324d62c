"""One look at a sample whose size was fixed beforehand, such as an offline suite.

The bounds are Gaffke's: quantiles of the mean under random Dirichlet weights, with one imagined unit at the
end of the scale. On a flag that production never raises, that is the exact binomial bound.
"""

from dataclasses import dataclass

import numpy as np

from stats.evidence import Contrast
from stats.measures import Measure, measure_all
from stats.observations import Pairs
from stats.settings import GateSettings
from stats.units import closed_units
from stats.verdict import State

_BATCHES, _DRAWS = 40, 250


@dataclass(frozen=True, slots=True)
class PairedResult:
    """On the scale of `stats.verdict.Metric`."""

    production: float
    candidate: float
    difference: float
    interval: tuple[float, float]
    margin: float | None
    state: State


def paired_test(pairs: Pairs, settings: GateSettings) -> dict[str, PairedResult]:
    """Each metric against its margin, under the gate's rules. Give a task's trials one session."""
    measures = measure_all(pairs, closed_units(pairs, settings), settings, unordered=True)
    block_alpha = settings.alpha / max(len(measures.keys() & settings.gated.keys()), 1)
    return {
        name: _test(measure, settings.gated.get(name), settings.alpha, block_alpha)
        for name, measure in measures.items()
    }


def _test(measure: Measure, margin: float | None, alpha: float, block_alpha: float) -> PairedResult:
    shown, sign = measure.shown(), measure.scale.worsening
    best, worst = (-shown.bound, 1.0), (shown.bound, 1.0)
    if shown.known.relative:
        # An amount has no end to its scale, so the largest seen stands in.
        largest = float(np.nanmax([shown.production, shown.candidate]))
        best, worst = (-largest, largest), (largest, 0.0)
    blocking = measure.blocking_views
    least = max(_quantile(view.at_best, best, block_alpha / len(blocking)) for view in blocking)
    most = max(_quantile(view.at_worst, worst, 1 - alpha) for view in measure.views if view.counted.any())
    if margin is None:
        state = State.UNGATED
    elif least > margin:
        state = State.BLOCKED
    else:
        state = State.PASSED if most < margin else State.UNDECIDED
    low, high = sorted((sign * least, sign * most))
    return PairedResult(*shown.means(), shown.difference, (low, high), margin, state)


def _quantile(contrast: Contrast, imagined: tuple[float, float], level: float) -> float:
    """A quantile of the loss. Units that are alike share one draw, and the seed is fixed."""
    units = np.vstack([np.column_stack([contrast.losses, contrast.bases]), imagined])
    distinct, counts = np.unique(units, axis=0, return_counts=True)
    random = np.random.default_rng(0)
    sums = np.vstack(
        [random.standard_gamma(counts, (_DRAWS, len(counts))) @ distinct for _ in range(_BATCHES)]
    )
    return float(np.quantile(sums[:, 0] / sums[:, 1], level))
