"""What stands between the evidence and a promotion. Each hold gives its cause, then what lifts it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from stats.conversations import is_inferred, opening_request
from stats.decay import Decay
from stats.measures import flagged, own_values, reports
from stats.reasons import (
    counted,
    dominated,
    duration,
    listed,
    means,
    moment,
    sentence,
    standing,
    tally,
    title,
)
from stats.scales import is_quality, scale_of
from stats.sequential import SequentialTest
from stats.slices import MAJOR_SHARE, Group, SliceTest, figures
from stats.verdict import Circumstances, Hold, Metric, State

# The share of the sample that may be of kinds of request that are never compared.
MAX_UNCOMPARED_SHARE = 0.05
# The share of the units that may begin with one and the same request.
MAX_ONE_REQUEST_SHARE = 0.5
_SLICES_NAMED = 3


def blocked(blocks: Sequence[str], may_approve: bool) -> Hold:
    remedy = "Fix the candidate and compare it as a new version"
    if may_approve:
        remedy += ", or have a person approve past the block"
    return Hold("blocked", f"The candidate is blocked on {listed(blocks)}. {remedy}.")


def budget_spent(units: int) -> Hold:
    return Hold(
        "budget_spent",
        f"The budget of {counted(units, 'unit')} is spent. "
        "Raise gate.unit_budget, or restart the comparison.",
    )


def on_the_sample(trial: SequentialTest, circumstances: Circumstances, taken: int) -> Iterator[Hold]:
    """Yields the holds for traffic that was not seen. `taken` counts the pairs and all the losses."""
    settings = trial.settings
    if not len(trial.units):
        yield Hold(
            "no_units",
            "No unit is complete yet. A pair counts once all before it are done and its session has closed.",
        )
    elif settings.cycle and not trial.looks.any():
        remedy = "Wait for it to end."
        if trial.out_of_budget:
            remedy = "Lower the sampling rate or raise gate.unit_budget."
        yield Hold(
            "cycle", f"The pairs do not yet cover a whole cycle of {duration(settings.cycle)}. {remedy}"
        )

    kinds = {kind: count for kind, count in circumstances.uncompared.items() if kind not in settings.exclude}
    uncompared = sum(kinds.values())
    if uncompared > MAX_UNCOMPARED_SHARE * (taken + uncompared):
        yield Hold(
            "uncompared",
            f"{uncompared / (taken + uncompared):.1%} of the sample is of kinds of request that are never "
            f"compared ({tally(kinds)}), and at most {MAX_UNCOMPARED_SHARE:.0%} may be. Make them "
            "replayable, or name them in gate.exclude to promote without evidence on them.",
        )

    lost = sum(circumstances.lost.values())
    if lost > settings.max_lost_share * taken:
        yield Hold(
            "lost",
            f"{lost / taken:.1%} of samples were lost to Shadow's own faults ({tally(circumstances.lost)}), "
            f"and at most {settings.max_lost_share:.1%} may be. Those that remain may not be typical. Cure "
            "the cause, then let more pairs arrive or restart the comparison.",
        )

    now, last = circumstances.now, circumstances.last_pair_at
    if now is not None and last is not None and now - last > settings.stale_after:
        yield Hold(
            "stale",
            f"The evidence is stale: the last pair was captured {duration(now - last)} ago. "
            "A new pair lifts this.",
        )


def on_rivals(trial: SequentialTest, circumstances: Circumstances) -> Iterator[Hold]:
    if circumstances.dominated_by and not trial.settings.promote_dominated:
        remedy = "Promote that version instead, or set gate.promote_dominated."
        yield Hold("dominated", f"{dominated(circumstances.dominated_by)} {remedy}")


def on_unmeasured(trial: SequentialTest, circumstances: Circumstances) -> Iterator[Hold]:
    """Yields the holds for gated metrics that no pair has on both sides."""
    if not len(trial.units):
        return
    if not any(map(is_quality, trial.margins)):
        yield Hold(
            "no_quality",
            "No gated measure of quality was seen on both sides. "
            "Add a judge or a grader, or give a margin to a dimension that is scored.",
        )
    if not _answered(trial).any():
        return
    for name in trial.settings.gated:
        reporters = [] if name in trial.measures else _hiding_reporters(trial, name)
        if reporters:
            yield Hold(
                "one_sided",
                f"{sentence(title(name))} is reported by {listed(reporters)}, but never by both sides of a "
                f"pair{_abstentions(circumstances)}. Measure it on both sides, or set its margin to false.",
            )
    if never_scored := _never_scored(trial, circumstances):
        yield Hold(
            "unscored",
            f"The judges have scored {listed(never_scored)} in no pair{_abstentions(circumstances)}. "
            "Cure the cause, which `shadow check` may show, or have people label the pairs in review.",
        )


def on_unknowns(
    trial: SequentialTest, circumstances: Circumstances, metrics: Mapping[str, Metric]
) -> Iterator[Hold]:
    """Yields the holds for losses and unscored pairs, where they are what keeps a metric from passing."""
    undecided = [name for name, metric in metrics.items() if metric.state is State.UNDECIDED]
    held = [name for name in undecided if trial.held_by_unknowns(name)]
    lost = flagged(trial.pairs.candidate, "lost", trial.units.rows)
    if lost.any() and (held or lost.all()):
        causes = f" ({tally(circumstances.candidate_losses)})" if circumstances.candidate_losses else ""
        yield Hold(
            "candidate_losses",
            f"The candidate left {counted(int(lost.sum()), 'sample')} of {len(lost):,} unanswered{causes}, "
            "and each counts as the worst it could be. Make it reachable, or raise its rate limit, so that "
            "a retry succeeds.",
        )
    unscored = {name: trial.measures[name].unknown & ~lost for name in held}
    names = [title(name) for name, pairs in unscored.items() if pairs.any()]
    if names:
        count = int(np.any(list(unscored.values()), axis=0).sum())
        yield Hold(
            "unscored",
            f"Missing values hold {listed(names)} back: a side has none in {counted(count, 'pair')}"
            f"{_abstentions(circumstances)}, and each counts as the worst it could be. Supply the values, "
            "or have people label those pairs in review.",
        )


def on_metrics(metrics: Mapping[str, Metric]) -> Iterator[Hold]:
    for name, metric in metrics.items():
        if metric.state is State.UNDECIDED:
            remedy = "" if metric.pairs_needed else " It must be shown within the margin."
            yield Hold("undecided", standing(name, metric) + remedy)


def on_repeats(
    trial: SequentialTest, circumstances: Circumstances, metrics: Mapping[str, Metric]
) -> Iterator[Hold]:
    """Yields the holds for a request that is sent again and again, be it a health check or a popular one."""
    first_rows = trial.units.rows[np.unique(trial.units.owners, return_index=True)[1]]
    labels = map(str, trial.pairs.sessions[first_rows].tolist())
    openings = Counter(opening_request(label) for label in labels if is_inferred(label))
    commonest = max(openings.values(), default=0)
    if commonest > max(MAX_ONE_REQUEST_SHARE * len(trial.units), 1):
        yield Hold(
            "repeats",
            f"One request begins {commonest:,} of {counted(len(trial.units), 'unit')}, so they say little of "
            "any other. Let other traffic arrive, or set sampling.session_header if these are real users.",
        )
    if trial.pairs.repeats_apart is None:
        return
    # Counting repeats once takes weight from a popular request, on which the candidate may be at its worst.
    apart = SequentialTest.of(
        replace(trial.pairs, sessions=trial.pairs.repeats_apart), trial.settings, circumstances
    )
    passed = [name for name, metric in metrics.items() if metric.state is State.PASSED]
    if doubtful := [title(name) for name in passed if name in apart.margins and not apart.passes(name)[-1]]:
        yield Hold(
            "repeats",
            f"With every repeat of a request counted, {listed(doubtful)} is not shown within its margin. "
            "More pairs lift this, if the candidate is no worse on the requests that repeat.",
        )


def on_slices(groups: Sequence[Group], tests: Iterable[SliceTest]) -> Iterator[Hold]:
    """Yields the holds for slices that production has and the comparison lacks, or that have not passed."""
    absent = [group for group in groups if not len(group.positions)]
    if absent:
        places = [f"{group.place} ({group.production_share:.0%})" for group in absent]
        yield Hold(
            "slice_not_covered",
            f"The comparison has no pair yet {_some(places)}. A promotion must cover every slice with "
            f"{MAJOR_SHARE:.0%} of production's last seven days. Wait for such traffic, or if it has "
            f'ended, add "{absent[0].name}={absent[0].value}" to gate.exclude.',
        )
    holding = [test for test in tests if test.holds()[-1]]
    holding.sort(key=lambda test: -max(view.at_worst.loss for view in test.measure.views) / test.margin)
    if holding:
        yield Hold(
            "slice_undecided",
            f"Not every slice is shown to be within its margin: {_some(list(map(_standing, holding)))}. "
            "More pairs from there lift this, if the candidate is no worse on them.",
        )


def on_decay(decay: Decay) -> Hold:
    subject = f"{title(decay.metric)} {decay.place}".strip()
    change = scale_of(decay.metric).show_change(decay.difference)
    return Hold(
        "got_worse",
        f"The candidate has got worse since {moment(decay.since)}: {subject} is beyond its margin over the "
        f"last {counted(decay.units, 'unit')}, a change of {change} with any unanswered or unscored pair at "
        "its worst. Fix the candidate, then let good pairs outweigh these or restart the comparison.",
    )


def _answered(trial: SequentialTest) -> np.ndarray:
    candidate, rows = trial.pairs.candidate, trial.units.rows
    return ~flagged(candidate, "lost", rows) & ~flagged(candidate, "error", rows)


def _hiding_reporters(trial: SequentialTest, name: str) -> list[str]:
    """The sides that report a metric that is not measured, if leaving it out could hide a fall."""
    pairs, rows, scale = trial.pairs, trial.units.rows, scale_of(name)
    sources = ["cost", "tokens"] if name == "cost" else [name]
    if scale.kind == "amount":
        # Without a figure of production's, there is nothing that the candidate's could have risen from.
        spent = any((own_values(pairs.production, source, rows) > 0).any() for source in sources)
        return ["production"] if spent else []
    reporters = []
    if reports(pairs.production, name, rows):
        reporters.append("production")
    if reports(pairs.candidate, name, rows) or flagged(pairs.candidate, name, rows).any():
        values = pairs.candidate[name][rows]
        spotless = scale.kind == "rate" and (values[~np.isnan(values)] == scale.best).all()
        if reporters or not spotless:
            reporters.append("the candidate")
    return reporters


def _never_scored(trial: SequentialTest, circumstances: Circumstances) -> list[str]:
    """The gated dimensions that judges were asked for, and gave on neither side of answers that differ."""
    pairs, rows = trial.pairs, trial.units.rows
    if not (_answered(trial) & ~flagged(pairs.candidate, "identical", rows)).any():
        return []
    gated = [name for name in trial.settings.gated if scale_of(name).kind == "score"]
    asked = circumstances.dimensions
    if not asked and circumstances.abstentions and trial.measures.keys().isdisjoint(gated):
        asked = gated
    return [
        name
        for name in gated
        if name in asked
        and not reports(pairs.production, name, rows)
        and not reports(pairs.candidate, name, rows)
    ]


def _abstentions(circumstances: Circumstances) -> str:
    causes = tally(circumstances.abstentions)
    return f" (the judges' abstentions were {causes})" if causes else ""


def _standing(test: SliceTest) -> str:
    facts = [counted(len(test.group.units), "unit")]
    if test.measure.has_figures:
        facts.append(means(test.metric, figures(test.measure, test.block_alpha)))
    if unknown := int(test.measure.unknown.sum()):
        facts.append(f"{counted(unknown, 'pair')} unknown")
    return f"{test.key} ({', '.join(facts)})"


def _some(items: Sequence[str]) -> str:
    """Lists the first few items, and counts the rest."""
    named, rest = list(items[:_SLICES_NAMED]), len(items) - _SLICES_NAMED
    return listed([*named, f"{rest:,} more"] if rest > 0 else named)
