"""From raw columns to what is tested: the rules for failures, unknown values, caps and weights."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from stats.conversations import is_inferred
from stats.observations import MARKERS, Flags, Floats, Pairs
from stats.scales import Scale, is_quality, scale_of
from stats.settings import GateSettings
from stats.units import Indices, Units
from stats.views import View

# With no cap in the settings, it is this many times production's mean over its first pairs.
CAP_MULTIPLE = 50
CAP_PAIRS = 50

Side = Mapping[str, Floats]


def flagged(side: Side, flag: str, rows: Indices) -> Flags:
    if flag not in side:
        return np.zeros(len(rows), dtype=bool)
    return np.asarray(side[flag][rows] == 1)


def own_values(side: Side, metric: str, rows: Indices) -> Floats:
    """What a side reported. After an error or a timeout there was no answer to judge."""
    values = _column(side, metric, rows)
    if is_quality(metric) or metric == "hard_fail":
        return np.where(flagged(side, "error", rows), np.nan, values)
    return values


def reports(side: Side, metric: str, rows: Indices) -> bool:
    return metric in side and not np.isnan(own_values(side, metric, rows)).all()


@dataclass(frozen=True, slots=True)
class Measure:
    """One metric over the pairs that are read. It must pass in every view, and any may block it.

    The first view has the pairs that both sides answered, so production's failures buy the candidate
    nothing. Where a side has failed, a second counts failures alike on both sides, so a candidate cannot
    hide bad answers by failing, and one that fails as often as production loses nothing.
    """

    source: str
    views: tuple[View, ...]
    clipped: int = 0
    # How many units it takes to fix the cap. Nothing is decided on fewer.
    settles: int = 0

    @property
    def scale(self) -> Scale:
        return scale_of(self.source)

    @property
    def blocking_views(self) -> list[View]:
        return [view for view in self.views if view.may_block]

    @property
    def has_figures(self) -> bool:
        return any(view.complete.any() for view in self.blocking_views)

    @property
    def unknown(self) -> Flags:
        return np.asarray(np.any([view.unknown for view in self.views], axis=0))

    def shown(self) -> View:
        """The view whose figures a verdict gives: that in which the candidate does worst."""
        with_figures = [view for view in self.blocking_views if view.complete.any()]
        return max(with_figures, key=lambda view: round(view.known.loss, 9))

    def only(self, positions: Indices, units: Units) -> "Measure":
        return replace(self, views=tuple(view.only(positions, units) for view in self.views))

    def passes(self, margin: float, alpha: float) -> Flags:
        """After each unit, whether the loss is shown to be within the margin."""
        wins = [view.at_worst.within(margin).wins(alpha) for view in self.views]
        return np.asarray(np.all(wins, axis=0))

    def exceeds(self, margin: float, alpha: float) -> Flags:
        """After each unit, whether the loss is shown to be beyond the margin. The views share `alpha`."""
        views = self.blocking_views
        wins = [view.at_best.beyond(margin).wins(alpha / len(views)) for view in views]
        return np.asarray(np.any(wins, axis=0))


def measure_all(
    pairs: Pairs, units: Units, settings: GateSettings, unordered: bool = False
) -> dict[str, Measure]:
    """Every metric that both sides report, the gated ones first."""
    reader = _Reader(pairs, units, settings, unordered)
    names = dict.fromkeys([*settings.gated, *pairs.production, "tokens", "cost"])
    found = {}
    for name in names:
        measure = None if name in MARKERS else reader.measure(name)
        if measure is not None:
            found[name] = measure
    if "cost" not in found and "tokens" in found:
        found["cost"] = found["tokens"] if "tokens" in settings.gated else found.pop("tokens")
    return {name: found[name] for name in names if name in found}


class _Reader:
    """Turns the columns of the pairs that are read into measures."""

    def __init__(self, pairs: Pairs, units: Units, settings: GateSettings, unordered: bool) -> None:
        self._pairs, self._units, self._rows = pairs, units, units.rows
        self._settings, self._unordered = settings, unordered
        self._production_failed = flagged(pairs.production, "error", units.rows)
        self._candidate_failed = flagged(pairs.candidate, "error", units.rows)
        self._lost = flagged(pairs.candidate, "lost", units.rows)
        by_request = settings.weighting == "requests" and _has_session_keys(pairs)
        self._full_weight = settings.session_cap if by_request else 1

    def measure(self, name: str) -> Measure | None:
        """The metric's measure, or None if no pair has a value on both sides."""
        pairs, rows = self._pairs, self._rows
        if not reports(pairs.production, name, rows):
            return None
        never_answered = (self._candidate_failed | self._lost).all()
        if not (reports(pairs.candidate, name, rows) or (never_answered and _fails_at_worst(name))):
            return None
        measure = Measure(name, self._views(name))
        if not measure.has_figures:
            return None
        return self._capped(measure) if measure.scale.kind == "amount" else measure

    def _views(self, name: str) -> tuple[View, ...]:
        pairs, rows, scale = self._pairs, self._rows, scale_of(name)
        production = own_values(pairs.production, name, rows)
        candidate = own_values(pairs.candidate, name, rows)
        counted = self._counted(name, production, candidate)
        # The same answer may have come at another price, or more slowly.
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
            views.append(self._with_failures(name, replace(every_pair, counted=counted & (failed | ~exempt))))
        if (exempt & ~failed).any():
            answered = replace(every_pair, counted=counted & ~failed, may_block=False)
            views += [_filled(answered, exempt, grade) for grade in (scale.best, scale.worst)]
        return tuple(views)

    def _counted(self, name: str, production: Floats, candidate: Floats) -> Flags:
        """The pairs that a metric answers for, whether or not their values are known."""
        kind = scale_of(name).kind
        if kind == "score":
            return np.ones(len(self._rows), dtype=bool)
        if kind == "amount":
            return np.asarray(~np.isnan(production))
        counted = ~np.isnan(production) | ~np.isnan(candidate) | self._lost
        # A grader need not apply to every pair, so long as something else examines the rest.
        return np.asarray(counted | self._unexamined() if is_quality(name) else counted)

    def _unexamined(self) -> Flags:
        """The pairs on which no gated grade was given, where there are no judges to answer for them."""
        pairs, rows = self._pairs, self._rows
        quality = [name for name in self._settings.gated if is_quality(name)]
        unexamined = np.ones(len(rows), dtype=bool)
        for name in quality:
            if scale_of(name).kind == "score" and reports(pairs.production, name, rows):
                return np.zeros(len(rows), dtype=bool)
            for side in (pairs.production, pairs.candidate):
                unexamined &= np.isnan(own_values(side, name, rows))
        return unexamined

    def _exempt(self, view: View) -> Flags:
        """The pairs in which a grader applies to one side's answer and not to the other's.

        They are read twice, as a pass and as a fail. A twin has as many on either side, so both even out.
        """
        if view.scale.kind != "rate":
            return np.zeros(len(self._rows), dtype=bool)
        production_missing, candidate_missing = np.isnan(view.production), np.isnan(view.candidate)
        production_exempt = production_missing & flagged(self._pairs.production, "graded", self._rows)
        candidate_exempt = candidate_missing & flagged(self._pairs.candidate, "graded", self._rows)
        return np.asarray((production_exempt & ~candidate_missing) | (candidate_exempt & ~production_missing))

    def _with_failures(self, name: str, view: View) -> View:
        """Gives each failure a value: the worst in quality, and otherwise production's usual one.

        A failure keeps its own value where that is worse, such as a hard fail on the way or a large bill.
        """
        stand_in = view.scale.worst if _fails_at_worst(name) else float(np.nanmean(view.production))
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
        """The failed pairs that count although they have no answer's value."""
        if view.scale.kind == "amount":
            return self._production_failed
        if name == "hard_fail":
            return flagged(self._pairs.production, name, self._rows) | flagged(
                self._pairs.candidate, name, self._rows
            )
        return view.counted

    def _capped(self, measure: Measure) -> Measure | None:
        """Gives an amount its cap. None if production spent nothing, so that no change can be relative."""
        widest, owners = measure.views[-1], self._units.owners
        spent = np.flatnonzero(own_values(self._pairs.production, measure.source, self._rows) > 0)
        if not len(spent):
            return None
        cap = {"cost": self._settings.cost_cap, "latency": self._settings.latency_cap}.get(measure.source)
        # A guessed cap only sizes the bets. Cutting values down to it would hide the rare, huge bills.
        clip, settles = cap or np.inf, 0
        if cap is None:
            if not self._unordered:
                spent = spent[np.argsort(owners[spent], kind="stable")[:CAP_PAIRS]]
                settles = 1 + (int(owners[spent[-1]]) if len(spent) == CAP_PAIRS else len(self._units))
            cap = CAP_MULTIPLE * float(widest.production[spent].mean())
        views = tuple(
            replace(
                view,
                production=np.minimum(view.production, clip),
                candidate=np.minimum(view.candidate, clip),
                bound=cap,
            )
            for view in measure.views
        )
        past_cap = widest.counted & (np.fmax(widest.production, widest.candidate) > cap)
        return Measure(measure.source, views, int(past_cap.sum()), settles)


def _has_session_keys(pairs: Pairs) -> bool:
    return any(session and not is_inferred(str(session)) for session in pairs.sessions.tolist())


def _column(side: Side, metric: str, rows: Indices) -> Floats:
    return side[metric][rows] if metric in side else np.full(len(rows), np.nan)


def _fails_at_worst(metric: str) -> bool:
    """Whether a failure is the worst that the metric can be. It is useless, but it is not unsafe."""
    return is_quality(metric) and metric != "safety"


def _filled(view: View, chosen: Flags, value: float) -> View:
    """The view with this value wherever one of the chosen pairs lacks one."""
    return replace(
        view,
        production=np.where(chosen & np.isnan(view.production), value, view.production),
        candidate=np.where(chosen & np.isnan(view.candidate), value, view.candidate),
    )
