"""The sequential test: which units are read, when it may look, and what each metric's evidence shows."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from stats.evidence import Contrast, evidence, times_as_many, wins
from stats.measures import Measure, measure_all
from stats.observations import Pairs
from stats.settings import GateSettings
from stats.units import Units, closed_units
from stats.verdict import Circumstances, Metric, Point, State

Flags = NDArray[np.bool_]


@dataclass(frozen=True, slots=True)
class Trial:
    settings: GateSettings
    units: Units
    measures: dict[str, Measure]
    # Whether a decision may be taken after each unit.
    looks: Flags
    out_of_budget: bool

    @classmethod
    def of(cls, pairs: Pairs, settings: GateSettings, circumstances: Circumstances) -> "Trial":
        units = closed_units(pairs, settings, circumstances.watermark)
        out_of_budget = len(units) >= settings.unit_budget
        if circumstances.unordered:
            looks = np.arange(len(units)) == len(units) - 1
        else:
            units, looks = _whole_cycles(units.first(settings.unit_budget), settings.cycle)
        measures = measure_all(pairs, units, settings, circumstances.unordered)
        return cls(settings, units, measures, looks, out_of_budget)

    @property
    def margins(self) -> dict[str, float]:
        """The margins of the metrics that are both gated and measured."""
        return {name: margin for name, margin in self.settings.gated.items() if name in self.measures}

    @property
    def block_alpha(self) -> float:
        """Any one metric can block, so they share the error rate. To promote, each must pass: no sharing."""
        return self.settings.alpha / max(len(self.margins), 1)

    def passes(self, name: str) -> Flags:
        """After each unit, whether the metric is shown to be within its margin."""
        payoffs = self.measures[name].at_worst().contrast().within(self.margins[name])
        return self._may_decide(name) & wins(payoffs, self.settings.alpha)

    def blocks(self, name: str) -> Flags:
        """After each unit, whether the metric is shown to be beyond its margin."""
        payoffs = self.measures[name].contrast().beyond(self.margins[name])
        return self._may_decide(name) & wins(payoffs, self.block_alpha)

    def held_by_missing(self, name: str) -> bool:
        """Whether the values that are known would pass, or are on their way to, but not with the gaps."""
        measure, margin = self.measures[name], self.margins[name]
        known, worst = measure.contrast(), measure.at_worst().contrast()
        enough = evidence(known.within(margin)) >= -math.log(self.settings.alpha)
        return bool(measure.missing.any()) and (enough or known.loss < margin <= worst.loss)

    def metric(self, name: str) -> Metric:
        measure, margin = self.measures[name], self.margins.get(name)
        scale, known, worst = measure.scale, measure.contrast(), measure.at_worst().contrast()
        production, candidate = measure.means()
        state = self._state(name)
        pairs_needed, seconds_needed = None, None
        if margin is not None and state is State.UNDECIDED:
            pairs_needed, seconds_needed = self._needed(known, worst, margin)
        weights = measure.sides()[0]
        losses = known.losses[weights > 0] / weights[weights > 0]
        return Metric(
            production=production,
            candidate=candidate,
            difference=scale.worsening * known.loss + 0.0,
            interval=self._interval(known, worst, scale.worsening),
            margin=margin,
            limit=None if margin is None else scale.worsening * margin,
            kind=scale.kind,
            better=scale.better,
            state=state,
            gated=margin is not None,
            finding=known.finding(self.settings.alpha / (2 * len(self.measures))),
            units=len(losses),
            noise=float(losses.std()) / (production if known.relative and production else 1),
            missing=int(measure.missing.sum()),
            cap=measure.bound if known.relative else None,
            clipped=measure.clipped,
            measured_in=None if measure.source == name else measure.source,
            pairs_needed=pairs_needed,
            seconds_needed=seconds_needed,
        )

    def points(self, name: str, counts: list[int]) -> list[Point]:
        """The metric as it stood after each of these numbers of units."""
        measure = self.measures[name]
        known, worst, sign = measure.contrast(), measure.at_worst().contrast(), measure.scale.worsening
        return [
            Point(
                at=float(self.units.started_at[count - 1]),
                units=count,
                difference=sign * known.first(count).loss + 0.0,
                interval=self._interval(known.first(count), worst.first(count), sign),
            )
            for count in counts
            if known.bases[:count].any()
        ]

    def _may_decide(self, name: str) -> Flags:
        return self.looks & (np.arange(1, len(self.units) + 1) >= self.measures[name].settles)

    def _state(self, name: str) -> State:
        if name not in self.margins:
            return State.UNGATED
        # Any look counts for a block, so the verdict does not depend on when somebody asked.
        if self.blocks(name).any():
            return State.BLOCKED
        return State.PASSED if self.passes(name)[-1] else State.UNDECIDED

    def _interval(self, known: Contrast, worst: Contrast, sign: int) -> tuple[float, float]:
        ends = sign * known.least_loss(self.block_alpha), sign * worst.most_loss(self.settings.alpha)
        return min(ends), max(ends)

    def _needed(self, known: Contrast, worst: Contrast, margin: float) -> tuple[int | None, float | None]:
        more = -1 + min(
            times_as_many(worst.within(margin), -math.log(self.settings.alpha)),
            times_as_many(known.beyond(margin), -math.log(self.block_alpha)),
        )
        if not 0 < more < math.inf:
            return None, None
        elapsed = float(self.units.started_at[-1] - self.units.started_at[0])
        return math.ceil(more * len(self.units.rows)), more * elapsed or None


def _whole_cycles(units: Units, cycle: float | None) -> tuple[Units, Flags]:
    """With a cycle, look only where one ends. Until the first has, show everything and decide nothing."""
    if cycle is None or not len(units):
        return units, np.ones(len(units), dtype=bool)
    horizon = units.horizon if math.isfinite(units.horizon) else units.started_at[-1]
    cycles = (np.append(units.started_at, horizon) - units.started_at[0]) // cycle
    looks = np.diff(cycles) > 0
    count = int(np.flatnonzero(looks)[-1]) + 1 if looks.any() else len(units)
    return units.first(count), looks[:count]
