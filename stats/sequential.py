"""Runs the sequential test: picks the units to read and the times to look, and tests each metric."""

import math
from dataclasses import dataclass

import numpy as np

from stats.measures import Measure, flagged, measure_all
from stats.observations import Flags, Pairs
from stats.settings import GateSettings
from stats.units import Units, closed_units
from stats.verdict import Circumstances, Metric, Point, State

# Slices, where there are any, get this share of the error rate for blocks.
SLICES_SHARE = 0.2


@dataclass(frozen=True, slots=True)
class SequentialTest:
    """An anytime-valid non-inferiority test of each gated metric, over one comparison's closed units.

    A look is a point, after some unit, at which the test may decide. `passes` and `blocks` give a result for
    every unit, which is false wherever there is no look.
    """

    pairs: Pairs
    settings: GateSettings
    units: Units
    measures: dict[str, Measure]
    # Whether a decision may be taken after each unit.
    looks: Flags
    out_of_budget: bool
    unordered: bool
    # How many seconds the evaluators are behind the traffic.
    backlog: float

    @classmethod
    def of(cls, pairs: Pairs, settings: GateSettings, circumstances: Circumstances) -> "SequentialTest":
        """Builds the test on the closed units, up to the unit budget and the end of the last whole cycle.

        Unordered pairs are all read, with a single look after the last unit.
        """
        units = closed_units(pairs, settings, circumstances.watermark)
        out_of_budget = len(units) >= settings.unit_budget
        if circumstances.unordered:
            looks = np.arange(len(units)) == len(units) - 1
        else:
            units, looks = _whole_cycles(units.first(settings.unit_budget), settings.cycle)
        measures = measure_all(pairs, units, settings, circumstances.unordered)
        now, watermark = circumstances.now, circumstances.watermark
        backlog = 0.0 if now is None or watermark is None else max(now - watermark, 0.0)
        return cls(pairs, settings, units, measures, looks, out_of_budget, circumstances.unordered, backlog)

    @property
    def margins(self) -> dict[str, float]:
        """The margins of the metrics that are both gated and measured."""
        return {name: margin for name, margin in self.settings.gated.items() if name in self.measures}

    @property
    def block_alpha(self) -> float:
        """The error rate at which one metric blocks.

        Any one metric can block, so they share the error rate (a Bonferroni correction). Passing needs no
        correction, because a promotion needs every metric to pass (an intersection-union test).
        """
        has_slices = any(any(labels) for labels in self.pairs.slices.values())
        share = 1 - SLICES_SHARE if has_slices else 1
        metric_count = len(self.margins) + len(self.settings.people.margins)
        return share * self.settings.alpha / max(metric_count, 1)

    def passes(self, name: str) -> Flags:
        """Returns, after each unit, whether the metric is shown to be within its margin."""
        return self._may_decide(name) & self.measures[name].passes(self.margins[name], self.settings.alpha)

    def blocks(self, name: str) -> Flags:
        """Returns, after each unit, whether the metric is shown to be beyond its margin."""
        return self._may_decide(name) & self.measures[name].exceeds(self.margins[name], self.block_alpha)

    def held_by_unknowns(self, name: str) -> bool:
        """Returns whether unknown values keep the metric from passing, now or however many units follow."""
        margin, alpha = self.margins[name], self.settings.alpha
        for view in self.measures[name].views:
            if not view.unknown.any() or view.at_worst.within(margin).has_won(alpha):
                continue
            if view.at_worst.loss >= margin or view.known.within(margin).has_won(alpha):
                return True
        return False

    def metric(self, name: str) -> Metric:
        """Returns the metric's state and figures after the last unit, as a verdict gives them."""
        measure, margin = self.measures[name], self.margins.get(name)
        scale, shown = measure.scale, measure.shown()
        production, candidate = shown.means()
        state = self._state(name)
        pairs_needed, seconds_needed = None, None
        if margin is not None and state is State.UNDECIDED:
            pairs_needed, seconds_needed = self._needed(measure, margin)
        weights, _, _ = shown.unit_means()
        unit_losses = shown.known.losses[weights > 0] / weights[weights > 0]
        relative = scale.kind == "amount"
        noise = float(unit_losses.std())
        if relative and production:
            noise /= production
        # Findings share alpha between both directions, every metric and every blocking view.
        possible_findings = 2 * len(self.measures) * len(measure.blocking_views)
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
            finding=shown.known.finding(self.settings.alpha / possible_findings),
            units=len(unit_losses),
            noise=noise,
            missing=int(measure.unknown.sum()),
            cap=shown.bound if relative else None,
            clipped=measure.clipped,
            measured_in=None if measure.source == name else measure.source,
            with_failures=shown.with_failures,
            estimated=self._count_estimated() if name in ("cost", "tokens") else 0,
            pairs_needed=pairs_needed,
            seconds_needed=seconds_needed,
        )

    def points(self, name: str, counts: list[int]) -> list[Point]:
        """Returns the metric's difference and interval as they stood after each of these numbers of units."""
        measure = self.measures[name]
        points = []
        for count in counts:
            contrasts = [view.known.first(count) for view in measure.blocking_views]
            losses = [contrast.loss for contrast in contrasts if contrast.bases.any()]
            if losses:
                # Adding 0.0 turns a negative zero into zero.
                difference = measure.scale.worsening * max(losses) + 0.0
                at = float(self.units.started_at[count - 1])
                points.append(Point(at, count, difference, self._interval(measure, count)))
        return points

    def _may_decide(self, name: str) -> Flags:
        """Flags the looks that come after enough units to fix the metric's cap."""
        return self.looks & (np.arange(1, len(self.units) + 1) >= self.measures[name].min_units)

    def _state(self, name: str) -> State:
        if name not in self.margins:
            return State.UNGATED
        # Any look counts for a block, so the verdict does not depend on when somebody asked.
        if self.blocks(name).any():
            return State.BLOCKED
        if self.passes(name)[-1]:
            return State.PASSED
        return State.UNDECIDED

    def _interval(self, measure: Measure, count: int) -> tuple[float, float]:
        """Returns the confidence sequence's interval for the change after this many units.

        Each end comes from the view in which the candidate does worst.
        """
        blocking = measure.blocking_views
        block_alpha = self.block_alpha / len(blocking)
        least_loss = max(view.at_best.first(count).lower_bound(block_alpha) for view in blocking)
        most_loss = max(view.at_worst.first(count).upper_bound(self.settings.alpha) for view in measure.views)
        ends = measure.scale.worsening * least_loss, measure.scale.worsening * most_loss
        return min(ends), max(ends)

    def _needed(self, measure: Measure, margin: float) -> tuple[int | None, float | None]:
        """Estimates how many more pairs and seconds it takes to pass or to block, whichever comes first."""
        blocking = measure.blocking_views
        block_alpha = self.block_alpha / len(blocking)
        to_pass = [
            view.at_worst.within(margin).sample_multiple_to_win(self.settings.alpha) for view in measure.views
        ]
        to_block = [view.at_best.beyond(margin).sample_multiple_to_win(block_alpha) for view in blocking]
        # Every view must win to pass, and any one to block. The result is a multiple of the sample so far.
        extra_multiple = min(max(to_pass), *to_block) - 1
        if not 0 < extra_multiple < math.inf:
            return None, None
        # Evaluators that have fallen behind took longer over these units than the traffic did.
        elapsed = float(self.units.started_at[-1] - self.units.started_at[0]) + self.backlog
        return math.ceil(extra_multiple * len(self.units.rows)), (extra_multiple * elapsed) or None

    def _count_estimated(self) -> int:
        """Counts the pairs in which either side's tokens were estimated from its text."""
        production = flagged(self.pairs.production, "estimated", self.units.rows)
        candidate = flagged(self.pairs.candidate, "estimated", self.units.rows)
        return int((production | candidate).sum())


def _whole_cycles(units: Units, cycle: float | None) -> tuple[Units, Flags]:
    """Returns the units up to the end of the last whole cycle, with a look wherever a cycle ends.

    Until the first cycle ends, all units are kept so that their figures can be shown, but there is no look.
    Without a cycle, there is a look after every unit.
    """
    if cycle is None or not len(units):
        return units, np.ones(len(units), dtype=bool)
    horizon = units.horizon if math.isfinite(units.horizon) else units.started_at[-1]
    cycle_numbers = (np.append(units.started_at, horizon) - units.started_at[0]) // cycle
    looks = np.diff(cycle_numbers) > 0
    if not looks.any():
        return units, looks
    count = int(np.flatnonzero(looks)[-1]) + 1
    return units.first(count), looks[:count]
