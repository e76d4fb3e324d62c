"""Decides whether to promote or block a candidate, at an error rate that holds however often it is asked."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from stats import holds, people, reasons
from stats.control import against_control
from stats.decay import Decay, find_decay
from stats.drawing import GROUP_SIZE
from stats.measures import flagged, reports
from stats.observations import Pairs
from stats.sequential import SequentialTest
from stats.settings import GateSettings
from stats.slices import SliceTest, compare_slices, figures, find_groups, metric_of, slice_tests
from stats.subjects import GRADER_PREFIX, subjects_of_holds
from stats.verdict import Circumstances, Decision, Hold, Metric, People, Point, Span, State, Subject, Verdict

# The metrics whose blocks a person may approve past.
APPROVABLE = ("correctness", "completeness", "quality", "efficiency", "success", "cost", "latency")
_DEFAULT_CIRCUMSTANCES = Circumstances()


def approvable(block: str) -> bool:
    """Returns whether a person may approve past this block.

    A team's custom metric is never approvable, because it may well be about safety.
    """
    return _blocked_metric(block) in APPROVABLE


def decide(
    pairs: Pairs, settings: GateSettings, circumstances: Circumstances = _DEFAULT_CIRCUMSTANCES
) -> Verdict:
    """Returns the verdict on raw pairs, which must be in order of capture.

    Any block that nobody has approved gives `block`. Otherwise any hold gives `collecting`, or `inconclusive`
    once the unit budget is spent. With neither, the verdict is `promote`.

    If the pairs are only the start of a comparison, the watermark must be no later than the first pair that
    was left out.
    """
    pairs = _with_every_loss(pairs, circumstances)
    test = SequentialTest.of(pairs, settings, circumstances)
    metrics = {name: test.metric(name) for name in test.measures}
    # A slice's margin is wide enough for any time of day, so its test does not wait for a cycle to end.
    without_cycle = test
    if settings.cycle:
        without_cycle = SequentialTest.of(pairs, settings.model_copy(update={"cycle": None}), circumstances)
    groups = find_groups(without_cycle, circumstances.production_slices)
    tests_of_slices = list(slice_tests(without_cycle, groups))

    by_people = None
    if circumstances.draws is not None:
        by_people = people.assess(circumstances.draws, settings, test.block_alpha)

    blocks = {
        **people.in_state(by_people, State.BLOCKED),
        **_blocks(test, metrics, tests_of_slices, circumstances),
    }
    unconfirmed = _unconfirmed_blocks(blocks, pairs, settings, circumstances)
    has_excuse = circumstances.missed_reads or circumstances.unrecorded_calls
    excused = [name for name in blocks if has_excuse and name not in circumstances.latched]
    for name in {*unconfirmed, *excused}:
        del blocks[name]
    approvals = {
        approval.metric: approval
        for approval in circumstances.approvals
        if approval.metric in blocks and approvable(approval.metric)
    }
    for name in blocks.keys() & metrics.keys():
        state = State.APPROVED if name in approvals else State.BLOCKED
        metrics[name] = replace(metrics[name], state=state, pairs_needed=None, seconds_needed=None)

    for name in metrics.keys() & {*unconfirmed, *excused}:
        metrics[name] = replace(metrics[name], state=State.UNDECIDED)

    if by_people:
        by_people = people.with_blocks(by_people, blocks, approvals)

    stored, taken = _count_samples(pairs, circumstances)
    unapproved_blocks = [name for name in blocks if name not in approvals]
    subjects: list[Subject] = []
    if unapproved_blocks:
        decision, explanations = Decision.BLOCK, [blocks[name] for name in unapproved_blocks]
        found_holds = [holds.blocked(unapproved_blocks, all(map(approvable, unapproved_blocks)))]
    else:
        unapproved_slices = [
            slice_test
            for slice_test in tests_of_slices
            if slice_test.metric not in approvals and slice_test.key not in approvals
        ]
        holding_slices = holds.holding_slices(unapproved_slices)
        absent_slices = [group for group in groups if len(without_cycle.units) and not len(group.positions)]
        decays = _decays(test, circumstances, metrics, approvals)
        subjects += subjects_of_holds(decays, holding_slices, absent_slices)
        found_holds = [
            *circumstances.holds,
            *(circumstances.probes.holds if circumstances.probes else ()),
            *holds.on_refusals(circumstances, excused),
            *holds.on_unrecorded_calls(circumstances, excused),
            *holds.on_unconfirmed(unconfirmed),
            *holds.on_the_sample(test, circumstances, taken),
            *holds.on_unmeasured(test, circumstances),
            *holds.on_unknowns(test, circumstances, metrics),
            *map(holds.on_decay, decays),
            *holds.on_metrics(metrics),
            *people.holds(by_people, settings),
            *holds.on_repeats(test, circumstances, metrics),
            *holds.on_slices(absent_slices, holding_slices),
            *holds.on_rivals(test, circumstances),
        ]
        if not found_holds:
            decision = Decision.PROMOTE
        elif test.out_of_budget and not _awaits_only_labels(found_holds, test, circumstances):
            decision = Decision.INCONCLUSIVE
            found_holds.insert(0, holds.budget_spent(settings.unit_budget))
        else:
            decision = Decision.COLLECTING
        explanations = [hold.message for hold in found_holds] or _reasons_to_promote(metrics, by_people)

    blocked_by_people = any(name.startswith(people.PEOPLE_PREFIX) for name in unapproved_blocks)
    rests_on_people = by_people is not None and (blocked_by_people or not unapproved_blocks)
    slices = compare_slices(without_cycle, groups)
    return Verdict(
        verdict=decision,
        pairs=stored,
        units=len(test.units),
        reasons=(*explanations, *map(reasons.approved, approvals.values())),
        holds=tuple(found_holds),
        subjects=tuple(subjects),
        warnings=(
            *reasons.warnings(metrics, slices, circumstances.control),
            *_cautions(test, circumstances),
        ),
        metrics=metrics,
        not_measured=tuple(name for name in settings.gated if name not in metrics),
        slices=slices,
        skips=dict(circumstances.skips),
        lost={**circumstances.lost, **circumstances.candidate_losses},
        lost_share=sum(circumstances.lost.values()) / max(taken, 1),
        span=None if circumstances.unordered else _span(test),
        error_rate=settings.alpha,
        win_rate=_win_rate(test),
        control=circumstances.control,
        blocks=blocks,
        approvals=tuple(approvals.values()),
        probes=circumstances.probes,
        rests_on="people" if rests_on_people else "judges",
        people=by_people,
        spent=circumstances.spent and circumstances.spent.with_probes(circumstances.probes),
    )


def history(
    pairs: Pairs, settings: GateSettings, circumstances: Circumstances, metric: str, points: int = 40
) -> list[Point]:
    """Returns a metric's difference and interval after evenly spaced numbers of units, up to the last.

    The list is empty if the metric is not measured.
    """
    test = SequentialTest.of(pairs, settings, circumstances)
    if metric not in test.measures:
        return []
    counts = np.ceil(np.arange(1, points + 1) * len(test.units) / points).astype(int)
    return test.points(metric, np.unique(counts).tolist())


def _blocked_metric(block: str) -> str:
    """Returns the metric that a block is on, whether overall, in a slice or by people's labels."""
    return metric_of(block).removeprefix(people.PEOPLE_PREFIX)


def _awaits_only_labels(found: Sequence[Hold], test: SequentialTest, circumstances: Circumstances) -> bool:
    """Returns whether labels are all that is missing, and the units have more pairs to draw for them."""
    draws = circumstances.draws
    if draws is None or any(hold.code != "labels" for hold in found):
        return False
    return len(draws.pairs) + draws.void < len(test.units) // GROUP_SIZE


def _count_lost_pairs(pairs: Pairs) -> int:
    return int(flagged(pairs.candidate, "lost", np.arange(len(pairs))).sum())


def _with_every_loss(pairs: Pairs, circumstances: Circumstances) -> Pairs:
    """Adds a lost pair for each candidate loss that an unordered batch counted but has no row for."""
    absent = sum(circumstances.candidate_losses.values()) - _count_lost_pairs(pairs)
    if absent <= 0 or not circumstances.unordered:
        return pairs
    times = np.full(absent, pairs.captured_at.max(initial=0))
    no_sessions = np.full(absent, "", dtype=object)
    lost_pairs = Pairs(times, no_sessions, production={}, candidate={"lost": np.ones(absent)})
    return pairs.followed_by(lost_pairs)


def _count_samples(pairs: Pairs, circumstances: Circumstances) -> tuple[int, int]:
    """Counts the pairs that have both answers, and the samples taken, lost and thinned ones included."""
    losses = _count_lost_pairs(pairs)
    stored = circumstances.stored
    if stored is None:
        stored = len(pairs) - losses
    losses = max(losses, sum(circumstances.candidate_losses.values()))
    return stored, stored + losses + circumstances.thinned + sum(circumstances.lost.values())


def _blocks(
    test: SequentialTest,
    metrics: Mapping[str, Metric],
    tests_of_slices: Sequence[SliceTest],
    circumstances: Circumstances,
) -> dict[str, str]:
    """Returns the reason for each block on a metric, slice or zero-tolerance grader, new or latched."""
    blocks = dict(circumstances.latched)
    for name, metric in metrics.items():
        if metric.state is State.BLOCKED:
            blocked_after_unit = test.blocks(name)
            if blocked_after_unit[-1]:
                blocks[name] = reasons.standing(name, metric)
            else:
                units_at_first_block = int(blocked_after_unit.argmax()) + 1
                blocks[name] = reasons.blocked_earlier(name, metric, units_at_first_block)
    for slice_test in tests_of_slices:
        # A block on the whole metric already covers its slices.
        if slice_test.metric not in blocks and slice_test.blocks().any():
            slice_figures = figures(slice_test.measure, slice_test.block_alpha)
            blocks[slice_test.key] = reasons.slice_blocked(
                slice_test.metric, slice_test.group.place, slice_figures, slice_test.margin
            )
    for grader, trips in circumstances.zero_tolerance.items():
        if trips:
            blocks[GRADER_PREFIX + grader] = reasons.zero_tolerance(grader, trips)
    return blocks


def _unconfirmed_blocks(
    blocks: Collection[str], pairs: Pairs, settings: GateSettings, circumstances: Circumstances
) -> list[str]:
    """Returns the new blocks on metrics in which the candidate is not also shown worse than its control."""
    new_blocks = [name for name in blocks if name not in circumstances.latched]
    beside_control = against_control(pairs) if new_blocks else None
    if beside_control is None:
        return []
    # People do not label the control's answers, so only the judges can confirm their block.
    confirmed = set(
        map(metric_of, decide(beside_control, settings, replace(circumstances, draws=None)).blocks)
    )
    return [name for name in new_blocks if _blocked_metric(name) not in confirmed]


def _decays(
    test: SequentialTest,
    circumstances: Circumstances,
    metrics: Mapping[str, Metric],
    approved: Collection[str],
) -> list[Decay]:
    """Returns the metrics that pass overall but have got worse in the newest units."""
    if circumstances.unordered or not any(metric.state is State.PASSED for metric in metrics.values()):
        return []
    pairs = test.pairs
    if circumstances.later_pairs is not None:
        pairs = pairs.followed_by(circumstances.later_pairs)
    not_passed = [name for name, metric in metrics.items() if metric.state is not State.PASSED]
    return list(find_decay(pairs, test.settings, [*approved, *not_passed]))


def _reasons_to_promote(metrics: Mapping[str, Metric], by_people: People | None) -> list[str]:
    passed = [
        reasons.standing(name, metric) for name, metric in metrics.items() if metric.state is State.PASSED
    ]
    return [*people.in_state(by_people, State.PASSED).values(), *passed]


def _cautions(test: SequentialTest, circumstances: Circumstances) -> Iterator[str]:
    """Yields warnings about what a promotion would not cover. None of them holds it back."""
    pairs, settings, rows = test.pairs, test.settings, test.units.rows
    for name in settings.gated:
        only_candidate = reports(pairs.candidate, name, rows) and not reports(pairs.production, name, rows)
        if name not in test.measures and only_candidate:
            yield f"The candidate reports {name}, but there is nothing to compare it with."
    excluded = {kind: count for kind, count in circumstances.uncompared.items() if kind in settings.exclude}
    if any(excluded.values()):
        yield f"This verdict does not cover what gate.exclude names ({reasons.tally(excluded)})."
    if circumstances.dominated_by and settings.promote_dominated:
        yield reasons.dominated(circumstances.dominated_by)


def _span(test: SequentialTest) -> Span | None:
    times = test.pairs.captured_at[test.units.rows]
    if not len(times):
        return None
    return Span(start=float(times[0]), end=float(times[-1]))


def _win_rate(test: SequentialTest) -> float | None:
    """Returns the candidate's win rate with each unit counted once, or None if no pair has a `win`."""
    if "win" not in test.pairs.candidate:
        return None
    wins = test.units.means(test.pairs.candidate["win"][test.units.rows])
    if np.isnan(wins).all():
        return None
    return float(np.nanmean(wins))
