"""Promote or block, at an error rate that holds however often anyone asks."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from stats import holds, reasons
from stats.decay import find_decay
from stats.measures import flagged, reports
from stats.observations import Pairs
from stats.sequential import SequentialTest
from stats.settings import GateSettings
from stats.slices import SliceTest, compare_slices, figures, find_groups, metric_of, slice_tests
from stats.verdict import Circumstances, Decision, Hold, Metric, Point, Span, State, Verdict

APPROVABLE = ("correctness", "completeness", "quality", "efficiency", "success", "cost", "latency")
_NOTHING_SPECIAL = Circumstances()


def approvable(block: str) -> bool:
    """Whether a person may accept this block. A metric of a team's own may well be about safety."""
    return metric_of(block) in APPROVABLE


def decide(pairs: Pairs, settings: GateSettings, circumstances: Circumstances = _NOTHING_SPECIAL) -> Verdict:
    """Gives the verdict on raw pairs in order of capture.

    Where they are only the start of a comparison, the watermark must be no later than the first left out.
    """
    pairs = _with_every_loss(pairs, circumstances)
    trial = SequentialTest.of(pairs, settings, circumstances)
    metrics = {name: trial.metric(name) for name in trial.measures}
    # A slice's margin is wide enough for any time of day, so its test does not wait for a cycle to end.
    uncut = trial
    if settings.cycle:
        uncut = SequentialTest.of(pairs, settings.model_copy(update={"cycle": None}), circumstances)
    groups = find_groups(uncut, circumstances.production_slices)
    tests = list(slice_tests(uncut, groups))

    blocks = _blocks(trial, metrics, tests, circumstances)
    approvals = {
        approval.metric: approval
        for approval in circumstances.approvals
        if approval.metric in blocks and approvable(approval.metric)
    }
    for name in blocks.keys() & metrics.keys():
        state = State.APPROVED if name in approvals else State.BLOCKED
        metrics[name] = replace(metrics[name], state=state, pairs_needed=None, seconds_needed=None)

    stored, taken = _count_samples(pairs, circumstances)
    if refusals := [name for name in blocks if name not in approvals]:
        decision, why = Decision.BLOCK, [blocks[name] for name in refusals]
        found = [holds.blocked(refusals, all(map(approvable, refusals)))]
    else:
        unapproved = [test for test in tests if approvals.keys().isdisjoint([test.metric, test.key])]
        found = [
            *circumstances.holds,
            *holds.on_the_sample(trial, circumstances, taken),
            *holds.on_unmeasured(trial, circumstances),
            *holds.on_unknowns(trial, circumstances, metrics),
            *_decay_holds(trial, circumstances, metrics, approvals),
            *holds.on_metrics(metrics),
            *holds.on_repeats(trial, circumstances, metrics),
            *holds.on_slices(groups if len(uncut.units) else [], unapproved),
            *holds.on_rivals(trial, circumstances),
        ]
        decision = Decision.COLLECTING if found else Decision.PROMOTE
        if found and trial.out_of_budget:
            decision = Decision.INCONCLUSIVE
            found.insert(0, holds.budget_spent(settings.unit_budget))
        why = [hold.message for hold in found] or _passes(metrics)

    slices = compare_slices(uncut, groups)
    return Verdict(
        verdict=decision,
        pairs=stored,
        units=len(trial.units),
        reasons=(*why, *map(reasons.approved, approvals.values())),
        holds=tuple(found),
        warnings=(
            *reasons.warnings(metrics, slices, circumstances.control),
            *_cautions(trial, circumstances),
        ),
        metrics=metrics,
        not_measured=tuple(name for name in settings.gated if name not in metrics),
        slices=slices,
        skips=dict(circumstances.skips),
        lost={**circumstances.lost, **circumstances.candidate_losses},
        lost_share=sum(circumstances.lost.values()) / max(taken, 1),
        span=None if circumstances.unordered else _span(trial),
        error_rate=settings.alpha,
        win_rate=_win_rate(trial),
        control=circumstances.control,
        blocks=blocks,
        approvals=tuple(approvals.values()),
    )


def history(
    pairs: Pairs, settings: GateSettings, circumstances: Circumstances, metric: str, points: int = 40
) -> list[Point]:
    """A metric's difference and interval at evenly spaced units, up to the last. Empty if not measured."""
    trial = SequentialTest.of(pairs, settings, circumstances)
    if metric not in trial.measures:
        return []
    counts = np.ceil(np.arange(1, points + 1) * len(trial.units) / points).astype(int)
    return trial.points(metric, np.unique(counts).tolist())


def _losses_among(pairs: Pairs) -> int:
    return int(flagged(pairs.candidate, "lost", np.arange(len(pairs))).sum())


def _with_every_loss(pairs: Pairs, circumstances: Circumstances) -> Pairs:
    """Adds a pair for each of the candidate's losses that a batch counted and has no row for."""
    absent = sum(circumstances.candidate_losses.values()) - _losses_among(pairs)
    if absent <= 0 or not circumstances.unordered:
        return pairs
    times = np.full(absent, pairs.captured_at.max(initial=0))
    return pairs.followed_by(Pairs(times, np.full(absent, "", dtype=object), {}, {"lost": np.ones(absent)}))


def _count_samples(pairs: Pairs, circumstances: Circumstances) -> tuple[int, int]:
    """How many pairs have both answers, and how many samples were taken for a pair, the lost ones too."""
    losses = _losses_among(pairs)
    stored = len(pairs) - losses if circumstances.stored is None else circumstances.stored
    losses = max(losses, sum(circumstances.candidate_losses.values()))
    return stored, stored + losses + sum(circumstances.lost.values())


def _blocks(
    trial: SequentialTest,
    metrics: Mapping[str, Metric],
    tests: Sequence[SliceTest],
    circumstances: Circumstances,
) -> dict[str, str]:
    """Why each metric, slice and zero-tolerance grader blocks, now or by an earlier verdict."""
    blocks = dict(circumstances.latched)
    for name, metric in metrics.items():
        if metric.state is State.BLOCKED:
            shown = trial.blocks(name)
            if shown[-1]:
                blocks[name] = reasons.standing(name, metric)
            else:
                blocks[name] = reasons.blocked_earlier(name, metric, int(shown.argmax()) + 1)
    for test in tests:
        # A block on the whole metric already speaks for its slices.
        if test.metric not in blocks and test.blocks().any():
            shown_in_slice = figures(test.measure, test.block_alpha)
            blocks[test.key] = reasons.slice_blocked(
                test.metric, test.group.place, shown_in_slice, test.margin
            )
    for grader, trips in circumstances.zero_tolerance.items():
        if trips:
            blocks[f"grader:{grader}"] = reasons.zero_tolerance(grader, trips)
    return blocks


def _decay_holds(
    trial: SequentialTest,
    circumstances: Circumstances,
    metrics: Mapping[str, Metric],
    approved: Collection[str],
) -> list[Hold]:
    """The holds on metrics that have passed, and have since got worse."""
    if circumstances.unordered or not any(metric.state is State.PASSED for metric in metrics.values()):
        return []
    pairs = trial.pairs
    if circumstances.later_pairs is not None:
        pairs = pairs.followed_by(circumstances.later_pairs)
    not_passed = [name for name, metric in metrics.items() if metric.state is not State.PASSED]
    return [holds.on_decay(decay) for decay in find_decay(pairs, trial.settings, [*approved, *not_passed])]


def _passes(metrics: Mapping[str, Metric]) -> list[str]:
    return [
        reasons.standing(name, metric) for name, metric in metrics.items() if metric.state is State.PASSED
    ]


def _cautions(trial: SequentialTest, circumstances: Circumstances) -> Iterator[str]:
    """Yields what a promotion would not cover, though it holds nothing back."""
    pairs, settings, rows = trial.pairs, trial.settings, trial.units.rows
    for name in settings.gated:
        only_candidate = reports(pairs.candidate, name, rows) and not reports(pairs.production, name, rows)
        if name not in trial.measures and only_candidate:
            yield f"The candidate reports {name}, but there is nothing to compare it with."
    excluded = {kind: count for kind, count in circumstances.uncompared.items() if kind in settings.exclude}
    if any(excluded.values()):
        yield f"This verdict does not cover what gate.exclude names ({reasons.tally(excluded)})."
    if circumstances.dominated_by and settings.promote_dominated:
        yield reasons.dominated(circumstances.dominated_by)


def _span(trial: SequentialTest) -> Span | None:
    times = trial.pairs.captured_at[trial.units.rows]
    return Span(float(times[0]), float(times[-1])) if len(times) else None


def _win_rate(trial: SequentialTest) -> float | None:
    if "win" not in trial.pairs.candidate:
        return None
    wins = trial.units.means(trial.pairs.candidate["win"][trial.units.rows])
    return None if np.isnan(wins).all() else float(np.nanmean(wins))
