"""Turns raw columns into measures to test, by the rules for failures, unknown values, caps and weights."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from stats.conversations import is_inferred
from stats.observations import MARKERS, Flags, Floats, Pairs
from stats.scales import Scale, fails_at_worst, is_quality, scale_of
from stats.settings import GateSettings
from stats.units import Indices, Units
from stats.views import View

# An amount with no cap in the settings gets CAP_MULTIPLE times production's mean over its first CAP_PAIRS.
CAP_MULTIPLE = 50
CAP_PAIRS = 50

# One side's columns, by the name of the metric or flag.
Side = Mapping[str, Floats]


def flagged(side: Side, flag: str, rows: Indices) -> Flags:
    """Returns whether a side's flag is 1 in each of these rows. A flag with no column is never set."""
    if flag not in side:
        return np.zeros(len(rows), dtype=bool)
    return np.asarray(side[flag][rows] == 1)


def reported_values(side: Side, metric: str, rows: Indices) -> Floats:
    """Returns a side's values of a metric in these rows, with NaN where it has none.

    Quality and `hard_fail` are NaN after an error or a timeout, because there was no answer to judge.
    """
    values = _column(side, metric, rows)
    if is_quality(metric) or metric == "hard_fail":
        return np.where(flagged(side, "error", rows), np.nan, values)
    return values


def reports(side: Side, metric: str, rows: Indices) -> bool:
    """Returns whether a side has a value of the metric in any of these rows."""
    return metric in side and not np.isnan(reported_values(side, metric, rows)).all()


@dataclass(frozen=True, slots=True)
class Measure:
    """One metric over the pairs that are read, as one or more views of those pairs.

    The metric must pass in every view, and any blocking view may block it.

    The first view has the pairs that both sides answered, so the candidate gains nothing from production's
    failures. Where a side has failed, a second view counts failures alike on both sides. A candidate then
    cannot hide bad answers by failing, and one that fails as often as production loses nothing.
    """

    # The column that was read. It is "tokens" for a cost without prices.
    source: str
    views: tuple[View, ...]
    # How many pairs went past the cap.
    clipped: int = 0
    # How many units it takes to fix the cap. Nothing is decided on fewer.
    min_units: int = 0

    @property
    def scale(self) -> Scale:
        return scale_of(self.source)

    @property
    def blocking_views(self) -> list[View]:
        return [view for view in self.views if view.may_block]

    @property
    def has_figures(self) -> bool:
        """Whether a blocking view has a pair with both values, so that there are means to show."""
        return any(view.complete.any() for view in self.blocking_views)

    @property
    def unknown(self) -> Flags:
        """Whether each pair is unknown in any view."""
        return np.asarray(np.any([view.unknown for view in self.views], axis=0))

    def shown(self) -> View:
        """Returns the view whose figures a verdict gives, which is the one where the candidate does worst."""
        with_figures = [view for view in self.blocking_views if view.complete.any()]
        return max(with_figures, key=lambda view: round(view.known.loss, 9))

    def only(self, positions: Indices, units: Units) -> "Measure":
        """Returns the measure over only the pairs at these positions, which make up these units."""
        return replace(self, views=tuple(view.only(positions, units) for view in self.views))

    def passes(self, margin: float, alpha: float) -> Flags:
        """Returns, after each unit, whether every view shows the loss to be within the margin."""
        wins = [view.at_worst.within(margin).wins(alpha) for view in self.views]
        return np.asarray(np.all(wins, axis=0))

    def exceeds(self, margin: float, alpha: float) -> Flags:
        """Returns, after each unit, whether any blocking view shows the loss to be beyond the margin.

        The views share `alpha` equally (a Bonferroni correction).
        """
        views = self.blocking_views
        wins = [view.at_best.beyond(margin).wins(alpha / len(views)) for view in views]
        return np.asarray(np.any(wins, axis=0))


def measure_all(
    pairs: Pairs, units: Units, settings: GateSettings, unordered: bool = False
) -> dict[str, Measure]:
    """Returns a measure of every metric that both sides report, the gated ones first."""
    reader = _Reader(pairs, units, settings, unordered)
    names = dict.fromkeys([*settings.gated, *pairs.production, "tokens", "cost"])
    measures = {}
    for name in names:
        if name in MARKERS:
            continue
        measure = reader.measure(name)
        if measure is not None:
            measures[name] = measure
    if "cost" not in measures and "tokens" in measures:
        # Without prices, tokens stand in for cost. They also keep their own name only if they are gated.
        measures["cost"] = measures["tokens"]
        if "tokens" not in settings.gated:
            del measures["tokens"]
    return {name: measures[name] for name in names if name in measures}


class _Reader:
    """Turns the columns of the pairs that are read into measures."""

    def __init__(self, pairs: Pairs, units: Units, settings: GateSettings, unordered: bool) -> None:
        self._pairs, self._units, self._rows = pairs, units, units.rows
        self._settings, self._unordered = settings, unordered
        self._production_failed = flagged(pairs.production, "error", units.rows)
        self._candidate_failed = flagged(pairs.candidate, "error", units.rows)
        self._lost = flagged(pairs.candidate, "lost", units.rows)
        self._full_weight = full_weight(pairs, settings)

    def measure(self, name: str) -> Measure | None:
        """Returns the metric's measure, or None if no pair has a value on both sides."""
        pairs, rows = self._pairs, self._rows
        if not reports(pairs.production, name, rows):
            return None
        never_answered = (self._candidate_failed | self._lost).all()
        measured_by_failures = never_answered and fails_at_worst(name)
        if not reports(pairs.candidate, name, rows) and not measured_by_failures:
            return None
        measure = Measure(name, self._views(name))
        if not measure.has_figures:
            return None
        if measure.scale.kind == "amount":
            return self._capped(measure)
        return measure

    def _views(self, name: str) -> tuple[View, ...]:
        """Builds the view of answered pairs, then views with failures and with exempt pairs if any exist."""
        pairs, rows, scale = self._pairs, self._rows, scale_of(name)
        production = reported_values(pairs.production, name, rows)
        candidate = reported_values(pairs.candidate, name, rows)
        counted = self._counted(name, production, candidate)
        # Identical answers need not have equal amounts: one may have cost more, or come more slowly.
        identical = flagged(pairs.candidate, "identical", rows) & (scale.kind != "amount")
        every_pair = View(
            scale, self._units, production, candidate, counted, identical, scale.width, self._full_weight
        )
        if name == "error":
            return (every_pair,)

        failed = self._production_failed | self._candidate_failed
        exempt = self._exempt(every_pair)
        views = [replace(every_pair, counted=counted & ~failed & ~exempt)]
        if failed.any():
            answered_or_failed = replace(every_pair, counted=counted & (failed | ~exempt))
            views.append(self._with_failures(name, answered_or_failed))
        if (exempt & ~failed).any():
            answered = replace(every_pair, counted=counted & ~failed, may_block=False)
            views += [_filled(answered, exempt, grade) for grade in (scale.best, scale.worst)]
        return tuple(views)

    def _counted(self, name: str, production: Floats, candidate: Floats) -> Flags:
        """Flags the pairs that count toward a metric, whether or not their values are known."""
        kind = scale_of(name).kind
        if kind == "score":
            return ~flagged(self._pairs.candidate, "unjudged", self._rows)
        if kind == "amount":
            return np.asarray(~np.isnan(production))
        counted = ~np.isnan(production) | ~np.isnan(candidate) | self._lost
        if is_quality(name):
            # A grader need not apply to every pair, so long as something else examines the rest.
            counted = counted | self._unexamined()
        return np.asarray(counted)

    def _unexamined(self) -> Flags:
        """Flags the pairs that have no gated grade on either side. None is flagged if judges score pairs."""
        pairs, rows = self._pairs, self._rows
        quality = [name for name in self._settings.gated if is_quality(name)]
        unexamined = np.ones(len(rows), dtype=bool)
        for name in quality:
            if scale_of(name).kind == "score" and reports(pairs.production, name, rows):
                return np.zeros(len(rows), dtype=bool)
            for side in (pairs.production, pairs.candidate):
                unexamined &= np.isnan(reported_values(side, name, rows))
        return unexamined

    def _exempt(self, view: View) -> Flags:
        """Flags the pairs in which a grader applies to one side's answer and not to the other's.

        The missing grades are read twice, once as passes and once as fails. A candidate that equals
        production has as many on either side, so both readings even out.
        """
        if view.scale.kind != "rate":
            return np.zeros(len(self._rows), dtype=bool)
        production_missing, candidate_missing = np.isnan(view.production), np.isnan(view.candidate)
        production_exempt = production_missing & flagged(self._pairs.production, "graded", self._rows)
        candidate_exempt = candidate_missing & flagged(self._pairs.candidate, "graded", self._rows)
        return np.asarray((production_exempt & ~candidate_missing) | (candidate_exempt & ~production_missing))

    def _with_failures(self, name: str, view: View) -> View:
        """Gives each failure a value: the worst on the scale for quality, and otherwise production's mean.

        A failure keeps its reported value where that is worse, such as a hard fail on the way or a large
        bill.
        """
        stand_in = view.scale.worst if fails_at_worst(name) else float(np.nanmean(view.production))
        worse = np.fmin if view.scale.better == "higher" else np.fmax

        def values(side: Side, failed: Flags) -> Floats:
            reported = _column(side, name, self._rows)
            return np.where(failed, worse(reported, stand_in), reported)

        return replace(
            view,
            production=values(self._pairs.production, self._production_failed),
            candidate=values(self._pairs.candidate, self._candidate_failed),
            counted=view.counted | self._failure_counts(name, view),
            with_failures=True,
        )

    def _failure_counts(self, name: str, view: View) -> Flags:
        """Flags the pairs that count in the view with failures, even if they have no answer's value."""
        if view.scale.kind == "amount":
            return self._production_failed
        if name == "hard_fail":
            in_production = flagged(self._pairs.production, name, self._rows)
            in_candidate = flagged(self._pairs.candidate, name, self._rows)
            return in_production | in_candidate
        return view.counted

    def _capped(self, measure: Measure) -> Measure | None:
        """Gives an amount its cap, from the settings or else guessed from production's mean.

        Returns None if production spent nothing, because no change can be relative to zero.
        """
        widest_view, owners = measure.views[-1], self._units.owners
        production = reported_values(self._pairs.production, measure.source, self._rows)
        spending_positions = np.flatnonzero(production > 0)
        if not len(spending_positions):
            return None
        cap = {"cost": self._settings.cost_cap, "latency": self._settings.latency_cap}.get(measure.source)
        # A guessed cap only sizes the bets. Cutting values down to it would hide the rare, huge bills.
        clip_at, min_units = cap or np.inf, 0
        if cap is None:
            if not self._unordered:
                spending_positions = spending_positions[
                    np.argsort(owners[spending_positions], kind="stable")[:CAP_PAIRS]
                ]
                if len(spending_positions) == CAP_PAIRS:
                    min_units = int(owners[spending_positions[-1]]) + 1
                else:
                    # The cap will still move, so it takes more units than there are.
                    min_units = len(self._units) + 1
            cap = CAP_MULTIPLE * float(widest_view.production[spending_positions].mean())
        views = tuple(
            replace(
                view,
                production=np.minimum(view.production, clip_at),
                candidate=np.minimum(view.candidate, clip_at),
                bound=cap,
            )
            for view in measure.views
        )
        past_cap = widest_view.counted & (np.fmax(widest_view.production, widest_view.candidate) > cap)
        return Measure(measure.source, views, int(past_cap.sum()), min_units)


def full_weight(pairs: Pairs, settings: GateSettings) -> int:
    """Returns how many pairs give a unit its full weight."""
    by_request = settings.weighting == "requests" and _has_session_keys(pairs)
    return settings.session_cap if by_request else 1


def _has_session_keys(pairs: Pairs) -> bool:
    """Returns whether any pair's session came with the traffic, and was not inferred."""
    return any(session and not is_inferred(str(session)) for session in pairs.sessions.tolist())


def _column(side: Side, metric: str, rows: Indices) -> Floats:
    if metric not in side:
        return np.full(len(rows), np.nan)
    return side[metric][rows]


def _filled(view: View, chosen: Flags, value: float) -> View:
    """Returns the view with this value wherever one of the chosen pairs lacks one."""
    return replace(
        view,
        production=np.where(chosen & np.isnan(view.production), value, view.production),
        candidate=np.where(chosen & np.isnan(view.candidate), value, view.candidate),
    )
