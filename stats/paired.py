"""Tests a paired sample whose size was fixed beforehand, such as an offline suite, with a single look.

The bounds are Gaffke's: quantiles of the mean under random Dirichlet weights, with one pseudo-unit at the end
of the scale. On a flag that production never raises, that is the exact binomial bound.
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
    """One metric's result in a fixed-size paired test, on the scale of `stats.verdict.Metric`."""

    production: float
    candidate: float
    difference: float
    interval: tuple[float, float]
    margin: float | None
    state: State


def paired_test(pairs: Pairs, settings: GateSettings) -> dict[str, PairedResult]:
    """Tests each metric against its margin, under the gate's rules.

    Give all the trials of a task the same session, so that they count as one unit.
    """
    measures = measure_all(pairs, closed_units(pairs, settings), settings, unordered=True)
    block_alpha = settings.alpha / max(len(measures.keys() & settings.gated.keys()), 1)
    return {
        name: _test(measure, settings.gated.get(name), settings.alpha, block_alpha)
        for name, measure in measures.items()
    }


def _test(measure: Measure, margin: float | None, alpha: float, block_alpha: float) -> PairedResult:
    shown, sign = measure.shown(), measure.scale.worsening
    # A pseudo-unit is a loss and a base, at the best or the worst end of the scale.
    best_unit, worst_unit = (-shown.bound, 1.0), (shown.bound, 1.0)
    if shown.known.relative:
        # An amount has no end to its scale, so the largest seen stands in.
        largest = float(np.nanmax([shown.production, shown.candidate]))
        best_unit, worst_unit = (-largest, largest), (largest, 0.0)
    blocking = measure.blocking_views
    least_loss = max(_quantile(view.at_best, best_unit, block_alpha / len(blocking)) for view in blocking)
    most_loss = max(
        _quantile(view.at_worst, worst_unit, 1 - alpha) for view in measure.views if view.counted.any()
    )
    if margin is None:
        state = State.UNGATED
    elif least_loss > margin:
        state = State.BLOCKED
    elif most_loss < margin:
        state = State.PASSED
    else:
        state = State.UNDECIDED
    low, high = sorted((sign * least_loss, sign * most_loss))
    return PairedResult(*shown.means(), shown.difference, (low, high), margin, state)


def _quantile(contrast: Contrast, pseudo_unit: tuple[float, float], level: float) -> float:
    """Returns a quantile of the loss under random weights.

    Equal units share one draw, and the seed is fixed.
    """
    units = np.vstack([np.column_stack([contrast.losses, contrast.bases]), pseudo_unit])
    distinct, counts = np.unique(units, axis=0, return_counts=True)
    random = np.random.default_rng(0)
    # Gamma draws are Dirichlet weights but for their total, which cancels in the ratio.
    batches = [random.standard_gamma(counts, (_DRAWS, len(counts))) @ distinct for _ in range(_BATCHES)]
    losses, bases = np.vstack(batches).T
    return float(np.quantile(losses / bases, level))
