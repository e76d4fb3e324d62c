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
    trial = SequentialTest.of(pairs, unlimited, Circumstances())
    settled = set(ignored)
    for metric, margin in trial.margins.items():
        decay = (
            None
            if metric in settled
            else _decay(metric, "", trial.measures[metric], margin, trial.block_alpha)
        )
        if decay is not None:
            settled.add(metric)
            yield decay
    for test in slice_tests(trial, find_groups(trial, {})):
        if test.metric in settled or test.key in settled:
            continue
        decay = _decay(test.metric, test.group.place, test.measure, test.margin, test.block_alpha)
        if decay is not None:
            settled.add(test.metric)
            yield decay


def _decay(metric: str, place: str, measure: Measure, margin: float, alpha: float) -> Decay | None:
    for view in measure.views:
        count = view.at_worst.beyond(margin).winning_streak(alpha / (len(measure.views) * QUIET_UNITS))
        if count:
            difference = measure.scale.worsening * view.at_worst.last(count).loss
            return Decay(metric, place, float(view.units.started_at[-count]), count, difference)
    return None
