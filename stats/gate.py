"""Promote or block, at an error rate that holds however often anyone asks."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from stats import reasons
from stats.measures import reports, unscored_share
from stats.observations import Pairs
from stats.scales import is_quality
from stats.settings import GateSettings
from stats.slices import compare_slices
from stats.trial import Trial
from stats.verdict import Circumstances, Decision, Hold, Metric, Point, Span, State, Verdict

APPROVABLE = ("correctness", "completeness", "quality", "efficiency", "success", "cost", "latency")
_NOTHING_SPECIAL = Circumstances()


def approvable(metric: str) -> bool:
    """Whether a person may accept a block on this metric. One of a team's own may well be about safety."""
    return metric in APPROVABLE


def decide(pairs: Pairs, settings: GateSettings, circumstances: Circumstances = _NOTHING_SPECIAL) -> Verdict:
    """The verdict on raw pairs in order of capture.

    Where they are only the start of a comparison, the watermark must be no later than the first left out.
    """
    trial = Trial.of(pairs, settings, circumstances)
    metrics = {name: trial.metric(name) for name in trial.measures}
    blocks = _blocks(trial, metrics, circumstances)
    approvals = {a.metric: a for a in circumstances.approvals if a.metric in blocks and approvable(a.metric)}
    for name in blocks.keys() & metrics.keys():
        state = State.APPROVED if name in approvals else State.BLOCKED
        metrics[name] = replace(metrics[name], state=state, pairs_needed=None, seconds_needed=None)

    stored = len(pairs) if circumstances.stored is None else circumstances.stored
    lost = sum(circumstances.lost.values())
    unscored = unscored_share(trial.measures, pairs, trial.units, settings) * stored
    lost_share = (lost + unscored) / max(lost + stored, 1)

    holds: list[Hold] = []
    if refusals := [reason for name, reason in blocks.items() if name not in approvals]:
        decision, why = Decision.BLOCK, refusals
    elif holds := [
        *circumstances.holds,
        *_objections(trial, circumstances, lost_share),
        *_undecided(trial, metrics),
    ]:
        decision, why = Decision.COLLECTING, [hold.message for hold in holds]
        if trial.out_of_budget:
            decision = Decision.INCONCLUSIVE
            why.insert(0, f"The budget of {reasons.counted(settings.unit_budget, 'unit')} is spent.")
    else:
        decision = Decision.PROMOTE
        why = [reasons.standing(name, m) for name, m in metrics.items() if m.state is State.PASSED]

    slices = compare_slices(pairs, trial)
    return Verdict(
        verdict=decision,
        pairs=stored,
        units=len(trial.units),
        reasons=(*why, *map(reasons.approved, approvals.values())),
        holds=tuple(holds),
        warnings=(
            *reasons.warnings(metrics, slices, circumstances.control),
            *_cautions(pairs, trial, circumstances),
        ),
        metrics=metrics,
        not_measured=tuple(name for name in settings.gated if name not in metrics),
        slices=slices,
        skips=dict(circumstances.skips),
        lost=dict(circumstances.lost),
        lost_share=lost_share,
        span=None if circumstances.unordered else _span(pairs, trial),
        error_rate=settings.alpha,
        win_rate=_win_rate(pairs, trial),
        control=circumstances.control,
        blocks=blocks,
        approvals=tuple(approvals.values()),
    )


def history(
    pairs: Pairs, settings: GateSettings, circumstances: Circumstances, metric: str, points: int = 40
) -> list[Point]:
    """A metric's difference and interval at evenly spaced units, up to the last. Empty if not measured."""
    trial = Trial.of(pairs, settings, circumstances)
    if metric not in trial.measures:
        return []
    counts = np.ceil(np.arange(1, points + 1) * len(trial.units) / points).astype(int)
    return trial.points(metric, np.unique(counts).tolist())


def _blocks(trial: Trial, metrics: Mapping[str, Metric], circumstances: Circumstances) -> dict[str, str]:
    blocks = dict(circumstances.latched)
    for name, metric in metrics.items():
        if metric.state is State.BLOCKED:
            shown = trial.blocks(name)
            if shown[-1]:
                blocks[name] = reasons.standing(name, metric)
            else:
                blocks[name] = reasons.blocked_earlier(name, metric, int(shown.argmax()) + 1)
    for grader, trips in circumstances.zero_tolerance.items():
        if trips:
            blocks[f"grader:{grader}"] = reasons.zero_tolerance(grader, trips)
    return blocks


def _objections(trial: Trial, circumstances: Circumstances, lost_share: float) -> Iterator[Hold]:
    """What stands in the way of promotion, whatever the metrics show."""
    settings, now, last = trial.settings, circumstances.now, circumstances.last_pair_at
    if not len(trial.units):
        yield Hold(
            "no_units",
            "No unit is complete yet. A pair counts once all before it are done and its session has closed.",
        )
    elif not any(map(is_quality, trial.margins)):
        yield Hold(
            "no_quality",
            "No gated measure of quality was seen on both sides. "
            "Add a judge or a grader, or give a margin to a dimension that is scored.",
        )
    if len(trial.units) and settings.cycle and not trial.looks.any():
        advice = " Lower the sampling rate or raise gate.unit_budget." if trial.out_of_budget else ""
        yield Hold(
            "cycle",
            f"The pairs do not yet cover a whole cycle of {reasons.duration(settings.cycle)}.{advice}",
        )
    if lost_share > settings.max_lost_share:
        yield Hold(
            "lost",
            f"{lost_share:.1%} of samples were lost to faults or left unscored, and at most "
            f"{settings.max_lost_share:.1%} may be. Those that remain may not be typical.",
        )
    if now is not None and last is not None and now - last > settings.stale_after:
        yield Hold(
            "stale", f"The evidence is stale: the last pair was captured {reasons.duration(now - last)} ago."
        )
    if not settings.promote_dominated:
        yield from (Hold("dominated", text) for text in _dominated(circumstances))


def _undecided(trial: Trial, metrics: Mapping[str, Metric]) -> Iterator[Hold]:
    for name, metric in metrics.items():
        if metric.state is State.UNDECIDED:
            yield Hold("undecided", reasons.standing(name, metric))
            if metric.missing and trial.held_by_missing(name):
                yield Hold("unscored", reasons.missing_values(name, metric))


def _cautions(pairs: Pairs, trial: Trial, circumstances: Circumstances) -> Iterator[str]:
    for name in trial.settings.gated:
        if name not in trial.measures and reports(pairs.production, name, trial.units.rows):
            yield f"Production reports {name}, but there is nothing to compare it with, so it is not gated."
    if trial.settings.promote_dominated:
        yield from _dominated(circumstances)


def _dominated(circumstances: Circumstances) -> Iterator[str]:
    if rivals := ", ".join(circumstances.dominated_by):
        yield f"Dominated by {rivals}: the candidate is no better in quality, cost or latency."


def _span(pairs: Pairs, trial: Trial) -> Span | None:
    times = pairs.captured_at[trial.units.rows]
    return Span(float(times[0]), float(times[-1])) if len(times) else None


def _win_rate(pairs: Pairs, trial: Trial) -> float | None:
    if "win" not in pairs.candidate:
        return None
    wins = trial.units.means(pairs.candidate["win"][trial.units.rows])
    return None if np.isnan(wins).all() else float(np.nanmean(wins))
