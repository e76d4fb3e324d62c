"""The sequential test: which units are read, when it may look, and what each metric's evidence shows."""

import math
from dataclasses import dataclass

import numpy as np

from stats.measures import Measure, flagged, measure_all
from stats.observations import Flags, Pairs
from stats.settings import GateSettings
from stats.units import Units, closed_units
from stats.verdict import Circumstances, Metric, Point, State

# The part of a block's error rate that goes to slices, where there are any.
SLICES_SHARE = 0.2


@dataclass(frozen=True, slots=True)
class SequentialTest:
    pairs: Pairs
    settings: GateSettings
    units: Units
    measures: dict[str, Measure]
    # Whether a decision may be taken after each unit.
    looks: Flags
    out_of_budget: bool
    unordered: bool

    @classmethod
    def of(cls, pairs: Pairs, settings: GateSettings, circumstances: Circumstances) -> "SequentialTest":
        units = closed_units(pairs, settings, circumstances.watermark)
        out_of_budget = len(units) >= settings.unit_budget
        if circumstances.unordered:
            looks = np.arange(len(units)) == len(units) - 1
        else:
            units, looks = _whole_cycles(units.first(settings.unit_budget), settings.cycle)
        measures = measure_all(pairs, units, settings, circumstances.unordered)
        return cls(pairs, settings, units, measures, looks, out_of_budget, circumstances.unordered)

    @property
    def margins(self) -> dict[str, float]:
        """The margins of the metrics that are both gated and measured."""
        return {name: margin for name, margin in self.settings.gated.items() if name in self.measures}

    @property
    def block_alpha(self) -> float:
        """Any one metric can block, so they share the error rate. To promote, each must pass: no sharing."""
        sliced = any(any(labels) for labels in self.pairs.slices.values())
        share = 1 - SLICES_SHARE if sliced else 1
        return share * self.settings.alpha / max(len(self.margins), 1)

    def passes(self, name: str) -> Flags:
        """After each unit, whether the metric is shown to be within its margin."""
        return self._may_decide(name) & self.measures[name].passes(self.margins[name], self.settings.alpha)

    def blocks(self, name: str) -> Flags:
        """After each unit, whether the metric is shown to be beyond its margin."""
        return self._may_decide(name) & self.measures[name].exceeds(self.margins[name], self.block_alpha)

    def held_by_unknowns(self, name: str) -> bool:
        """Whether the unknown values keep the metric from passing, now or however many units follow."""
        margin, alpha = self.margins[name], self.settings.alpha
        for view in self.measures[name].views:
            if not view.unknown.any() or view.at_worst.within(margin).has_won(alpha):
                continue
            if view.at_worst.loss >= margin or view.known.within(margin).has_won(alpha):
                return True
        return False

    def metric(self, name: str) -> Metric:
        measure, margin = self.measures[name], self.margins.get(name)
        scale, shown = measure.scale, measure.shown()
        production, candidate = shown.means()
        state = self._state(name)
        pairs_needed, seconds_needed = None, None
        if margin is not None and state is State.UNDECIDED:
            pairs_needed, seconds_needed = self._needed(measure, margin)
        weights = shown.sides()[0]
        losses = shown.known.losses[weights > 0] / weights[weights > 0]
        relative = scale.kind == "amount"
        findings = 2 * len(self.measures) * len(measure.blocking_views)
        return Metric(
            production=production,
            candidate=candidate,
            difference=shown.difference,
            interval=self._interval(measure, len(self.units)),
            margin=margin,
            limit=None if margin is None else scale.worsening * margin,
            kind=scale.kind,
            better=scale.better,
            state=state,
            gated=margin is not None,
            finding=shown.known.finding(self.settings.alpha / findings),
            units=len(losses),
            noise=float(losses.std()) / (production if relative and production else 1),
            missing=int(measure.unknown.sum()),
            cap=shown.bound if relative else None,
            clipped=measure.clipped,
            measured_in=None if measure.source == name else measure.source,
            with_failures=shown.with_failures,
            estimated=self._estimates() if name in ("cost", "tokens") else 0,
            pairs_needed=pairs_needed,
            seconds_needed=seconds_needed,
        )

    def points(self, name: str, counts: list[int]) -> list[Point]:
        """The metric as it stood after each of these numbers of units."""
        measure = self.measures[name]
        points = []
        for count in counts:
            contrasts = [view.known.first(count) for view in measure.blocking_views]
            losses = [contrast.loss for contrast in contrasts if contrast.bases.any()]
            if losses:
                difference = measure.scale.worsening * max(losses) + 0.0
                at = float(self.units.started_at[count - 1])
                points.append(Point(at, count, difference, self._interval(measure, count)))
        return points

    def _may_decide(self, name: str) -> Flags:
        return self.looks & (np.arange(1, len(self.units) + 1) >= self.measures[name].settles)

    def _state(self, name: str) -> State:
        if name not in self.margins:
            return State.UNGATED
        # Any look counts for a block, so the verdict does not depend on when somebody asked.
        if self.blocks(name).any():
            return State.BLOCKED
        return State.PASSED if self.passes(name)[-1] else State.UNDECIDED

    def _interval(self, measure: Measure, count: int) -> tuple[float, float]:
        """The interval of the change after this many units, in the view where the candidate does worst."""
        blocking = measure.blocking_views
        block_alpha = self.block_alpha / len(blocking)
        least = max(view.at_best.first(count).least_loss(block_alpha) for view in blocking)
        most = max(view.at_worst.first(count).most_loss(self.settings.alpha) for view in measure.views)
        ends = measure.scale.worsening * least, measure.scale.worsening * most
        return min(ends), max(ends)

    def _needed(self, measure: Measure, margin: float) -> tuple[int | None, float | None]:
        """About how many more pairs and seconds it takes to pass or to block, whichever comes first."""
        blocking = measure.blocking_views
        block_alpha = self.block_alpha / len(blocking)
        to_pass = [view.at_worst.within(margin).times_as_many(self.settings.alpha) for view in measure.views]
        to_block = [view.at_best.beyond(margin).times_as_many(block_alpha) for view in blocking]
        more = min(max(to_pass), *to_block) - 1
        if not 0 < more < math.inf:
            return None, None
        elapsed = float(self.units.started_at[-1] - self.units.started_at[0])
        return math.ceil(more * len(self.units.rows)), more * elapsed or None

    def _estimates(self) -> int:
        production = flagged(self.pairs.production, "estimated", self.units.rows)
        candidate = flagged(self.pairs.candidate, "estimated", self.units.rows)
        return int((production | candidate).sum())


def _whole_cycles(units: Units, cycle: float | None) -> tuple[Units, Flags]:
    """With a cycle, look only where one ends. Until the first has, show everything and decide nothing."""
    if cycle is None or not len(units):
        return units, np.ones(len(units), dtype=bool)
    horizon = units.horizon if math.isfinite(units.horizon) else units.started_at[-1]
    cycles = (np.append(units.started_at, horizon) - units.started_at[0]) // cycle
    looks = np.diff(cycles) > 0
    count = int(np.flatnonzero(looks)[-1]) + 1 if looks.any() else len(units)
    return units.first(count), looks[:count]
