"""Finds a candidate that has got worse lately, which a long good record would otherwise outweigh."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from stats.measures import Measure
from stats.observations import Pairs
from stats.sequential import SequentialTest
from stats.settings import GateSettings
from stats.slices import find_groups, slice_tests
from stats.verdict import Circumstances

# A candidate within its margins is found to be worse with a chance of at most alpha in this many units.
QUIET_UNITS = 10_000


@dataclass(frozen=True, slots=True)
class Decay:
    """A run of units, up to the newest, on which a metric is shown to be beyond its margin."""

    metric: str
    # The slice, or "" for all the traffic.
    place: str
    since: float
    units: int
    # On the scale of `Metric.difference`, with unknown values at their worst.
    difference: float


def find_decay(pairs: Pairs, settings: GateSettings, ignored: Collection[str]) -> Iterator[Decay]:
    """Yields each gated metric that has got worse, overall or else in a slice.

    It reads every pair, whatever the budget, the cycle and the open sessions. `ignored` names the metrics
    and the slices' keys to pass over.
    """
    unlimited = settings.model_copy(update={"unit_budget": len(pairs) + 1, "cycle": None})
    test = SequentialTest.of(pairs, unlimited, Circumstances())
    skipped = set(ignored)
    for metric, margin in test.margins.items():
        if metric in skipped:
            continue
        decay = _decay_in(metric, "", test.measures[metric], margin, test.block_alpha)
        if decay is not None:
            skipped.add(metric)
            yield decay
    for slice_test in slice_tests(test, find_groups(test, {})):
        if slice_test.metric in skipped or slice_test.key in skipped:
            continue
        decay = _decay_in(
            slice_test.metric,
            slice_test.group.place,
            slice_test.measure,
            slice_test.margin,
            slice_test.block_alpha,
        )
        if decay is not None:
            skipped.add(slice_test.metric)
            yield decay


def _decay_in(metric: str, place: str, measure: Measure, margin: float, alpha: float) -> Decay | None:
    """Returns the run of newest units on which some view is shown beyond the margin, or None."""
    alpha_per_start = alpha / (len(measure.views) * QUIET_UNITS)
    for view in measure.views:
        count = view.at_worst.beyond(margin).winning_streak(alpha_per_start)
        if count:
            difference = measure.scale.worsening * view.at_worst.last(count).loss
            return Decay(metric, place, float(view.units.started_at[-count]), count, difference)
    return None
