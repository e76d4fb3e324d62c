"""Finds the holds, which are the reasons why the evidence cannot yet promote a candidate.

Each hold's message gives its cause, then what would lift it.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from stats.conversations import is_inferred, opening_request
from stats.decay import Decay
from stats.measures import flagged, reported_values, reports
from stats.reasons import dominated, listed, means, standing, tally
from stats.scales import is_quality, scale_of
from stats.sequential import SequentialTest
from stats.slices import MAJOR_SHARE, Group, SliceTest, figures
from stats.subjects import block_in_words
from stats.verdict import Circumstances, Hold, Metric, State
from stats.words import change, counted, duration, moment, sentence, title

# At most this share of the sample may be of kinds of request that are never compared.
MAX_UNCOMPARED_SHARE = 0.05
# At most this share of the units may begin with the same request.
MAX_ONE_REQUEST_SHARE = 0.5
# A hold's message names this many slices, and counts the rest.
_SLICES_NAMED = 3
_DECLARE = (
    "Name each host in allow, [[tools]] or stand_ins, which begins a new comparison. `shadow status` lists "
    "the routes with the config to paste, and so does `shadow replay`."
)


def blocked(blocks: Sequence[str], may_approve: bool) -> Hold:
    """Returns the hold for a `block` verdict. `may_approve` is whether every block is approvable."""
    remedy = "Fix the candidate and compare it as a new version"
    if may_approve:
        remedy += ", or have a person approve past the block"
    return Hold("blocked", f"The candidate is blocked on {listed(_in_words(blocks))}. {remedy}.")


def _in_words(blocks: Sequence[str]) -> list[str]:
    return [block_in_words(block) for block in blocks]


def budget_spent(units: int) -> Hold:
    """Returns the hold that goes with an `inconclusive` verdict."""
    return Hold(
        "budget_spent",
        f"The budget of {counted(units, 'unit')} is spent. "
        "Raise gate.unit_budget, or restart the comparison.",
    )


def on_unconfirmed(blocks: Sequence[str]) -> Iterator[Hold]:
    """Yields a hold for blocks that stand against production, but not against the control."""
    if blocks:
        yield Hold(
            "rebuilt",
            f"The candidate is worse than production in {_list_first_few(_in_words(blocks))}, but is not "
            "shown to be worse than production's own model and prompt on the same rebuilt requests. The "
            "cause may be an option that the traces omit. Give it in params, or sample with OpenInference "
            "or the proxy.",
        )


def on_refusals(circumstances: Circumstances, excused_blocks: Sequence[str]) -> Iterator[Hold]:
    """Yields the holds for calls that the seal refused. One is enough, since it could be a forbidden act."""
    if excused_blocks and circumstances.missed_reads:
        yield Hold(
            "undeclared_host",
            f"The candidate would be blocked on {listed(_in_words(excused_blocks))}, but its seal kept it "
            f"from reading {_list_first_few(circumstances.missed_reads)} in the background, which may be "
            f"why. {_DECLARE}",
        )
    if circumstances.refused:
        hosts = _list_first_few(circumstances.refused_hosts) if circumstances.refused_hosts else "some host"
        samples = counted(circumstances.refused, "sample")
        yield Hold(
            "undeclared_host",
            f"The seal refused the candidate's calls to {hosts} in {samples}, "
            f"which count neither for nor against it. {_DECLARE}",
        )


def on_unrecorded_calls(circumstances: Circumstances, excused_blocks: Sequence[str]) -> Iterator[Hold]:
    """Yields a hold for blocks that may come of writes which production made too, but did not record."""
    if excused_blocks and circumstances.unrecorded_calls:
        yield Hold(
            "untied_calls",
            f"The candidate would be blocked on {listed(_in_words(excused_blocks))}, but some of its writes "
            f"found no recording, and {counted(circumstances.unrecorded_calls, 'tool call')} of production's "
            "had no baggage, which may be why. The proxy's log names the tools. Have production pass the "
            "baggage on to them, then restart the proxy and the comparison.",
        )


def on_the_sample(test: SequentialTest, circumstances: Circumstances, taken: int) -> Iterator[Hold]:
    """Yields the holds for a sample that is empty, short of a cycle, unrepresentative or stale.

    `taken` counts the pairs and all the lost samples.
    """
    settings = test.settings
    if not len(test.units):
        yield Hold(
            "no_units",
            "No unit is complete yet. A pair counts once all before it are done and its session has closed.",
        )
    elif settings.cycle and not test.looks.any():
        remedy = "Wait for it to end."
        if test.out_of_budget:
            remedy = "Lower the sampling rate or raise gate.unit_budget."
        yield Hold(
            "cycle", f"The pairs do not yet cover a whole cycle of {duration(settings.cycle)}. {remedy}"
        )

    unseen = dict(circumstances.uncompared)
    # Conversations that began earlier hide nothing, once as many later turns of others have been compared.
    if sum(circumstances.unfollowed.values()) > len(test.units.rows) - len(test.units):
        unseen |= circumstances.unfollowed
    kinds = {kind: count for kind, count in unseen.items() if kind not in settings.exclude}
    uncompared, whole = _count_with_thinned(kinds, circumstances), taken + sum(kinds.values())
    if uncompared > MAX_UNCOMPARED_SHARE * whole:
        yield Hold(
            "uncompared",
            f"{uncompared / whole:.1%} of the sample is of kinds of request that are never "
            f"compared ({tally(kinds)}), and at most {MAX_UNCOMPARED_SHARE:.0%} may be. Make them "
            "replayable, or name them in gate.exclude to promote without evidence on them.",
        )

    lost = _count_with_thinned(circumstances.lost, circumstances)
    if lost > settings.max_lost_share * taken:
        yield Hold(
            "lost",
            f"{lost / taken:.1%} of samples were lost to Shadow's own faults ({tally(circumstances.lost)}), "
            f"and at most {settings.max_lost_share:.1%} may be. Those that remain may not be typical. Cure "
            "the cause, then let more pairs arrive or restart the comparison.",
        )

    now, last_pair_at = circumstances.now, circumstances.last_pair_at
    if now is not None and last_pair_at is not None and now - last_pair_at > settings.stale_after:
        yield Hold(
            "stale",
            f"The evidence is stale: the last pair was captured {duration(now - last_pair_at)} ago. "
            "A new pair lifts this.",
        )


def on_rivals(test: SequentialTest, circumstances: Circumstances) -> Iterator[Hold]:
    """Yields a hold if another version Pareto-dominates the candidate, unless the settings allow that."""
    if circumstances.dominated_by and not test.settings.promote_dominated:
        remedy = "Promote that version instead, or set gate.promote_dominated."
        yield Hold("dominated", f"{dominated(circumstances.dominated_by)} {remedy}")


def on_unmeasured(test: SequentialTest, circumstances: Circumstances) -> Iterator[Hold]:
    """Yields the holds for gated metrics that no pair has on both sides."""
    # Where the candidate lost every sample, or the seal spoiled every pair, that is the whole cause.
    is_all_lost = flagged(test.pairs.candidate, "lost", test.units.rows).all()
    if is_all_lost or (circumstances.refused and not _answered(test).any()):
        return
    if not any(map(is_quality, test.margins)) and not test.settings.people.margins:
        yield Hold(
            "no_quality",
            "No gated measure of quality was seen on both sides. "
            "Add a judge or a grader, or give a margin to a dimension that is scored.",
        )
    if not _answered(test).any():
        return
    for name in test.settings.gated:
        if name in test.measures:
            continue
        reporters = _one_sided_reporters(test, name)
        if reporters:
            yield Hold(
                "one_sided",
                f"{sentence(title(name))} is reported by {listed(reporters)}, but never by both sides of a "
                f"pair{_why_abstained(circumstances)}. Measure it on both sides, or set its margin to false.",
            )
    never_scored = _never_scored(test, circumstances)
    if never_scored:
        yield Hold(
            "unscored",
            f"The judges have scored {listed(never_scored)} in no pair{_why_abstained(circumstances)}. "
            "Cure the cause, which `shadow check` may show, or have people label the pairs in review.",
        )


def on_unknowns(
    test: SequentialTest, circumstances: Circumstances, metrics: Mapping[str, Metric]
) -> Iterator[Hold]:
    """Yields the holds for losses and unscored pairs, where they are what keeps a metric from passing."""
    held = [name for name in _names_in_state(metrics, State.UNDECIDED) if test.held_by_unknowns(name)]
    lost = flagged(test.pairs.candidate, "lost", test.units.rows)
    if lost.sum() > circumstances.refused and (held or lost.all()):
        causes = f" ({tally(circumstances.candidate_losses)})" if circumstances.candidate_losses else ""
        yield Hold(
            "candidate_losses",
            f"The candidate left {counted(int(lost.sum()), 'sample')} of {len(lost):,} unanswered{causes}, "
            "and each counts as the worst it could be. Make it reachable, or raise its rate limit, so that "
            "a retry succeeds.",
        )
    unscored = {name: test.measures[name].unknown & ~lost for name in held}
    unscored_titles = [title(name) for name, is_unscored in unscored.items() if is_unscored.any()]
    if unscored_titles:
        count = int(np.any(list(unscored.values()), axis=0).sum())
        yield Hold(
            "unscored",
            f"Missing values hold {listed(unscored_titles)} back: a side has none in {counted(count, 'pair')}"
            f"{_why_abstained(circumstances)}, and each counts as the worst it could be. Supply the values, "
            "or have people label those pairs in review.",
        )


def on_metrics(metrics: Mapping[str, Metric]) -> Iterator[Hold]:
    """Yields a hold for each gated metric that has neither passed nor blocked."""
    for name, metric in metrics.items():
        if metric.state is State.UNDECIDED:
            remedy = "" if metric.pairs_needed else " It must be shown within the margin."
            yield Hold("undecided", standing(name, metric) + remedy)


def on_repeats(
    test: SequentialTest, circumstances: Circumstances, metrics: Mapping[str, Metric]
) -> Iterator[Hold]:
    """Yields the holds for a request that is sent many times, be it a health check or a popular one."""
    _, first_positions = np.unique(test.units.owners, return_index=True)
    first_rows = test.units.rows[first_positions]
    labels = map(str, test.pairs.sessions[first_rows].tolist())
    openings = Counter(opening_request(label) for label in labels if is_inferred(label))
    commonest = max(openings.values(), default=0)
    if commonest > max(MAX_ONE_REQUEST_SHARE * len(test.units), 1):
        yield Hold(
            "repeats",
            f"One request begins {commonest:,} of {counted(len(test.units), 'unit')}, so they say little of "
            "any other. Let other traffic arrive, or set sampling.session_header if these are real users.",
        )
    if test.pairs.repeats_apart is None:
        return
    # Counting repeats once takes weight from a popular request, on which the candidate may be at its worst.
    # So a metric that has passed must also pass with each repeat as a separate unit.
    pairs_apart = replace(test.pairs, sessions=test.pairs.repeats_apart)
    test_apart = SequentialTest.of(pairs_apart, test.settings, circumstances)
    doubtful = []
    for name in _names_in_state(metrics, State.PASSED):
        if name in test_apart.margins and not test_apart.passes(name)[-1]:
            doubtful.append(title(name))
    if doubtful:
        yield Hold(
            "repeats",
            f"With every repeat of a request counted, {listed(doubtful)} is not shown within its margin. "
            "More pairs lift this, if the candidate is no worse on the requests that repeat.",
        )


def holding_slices(slice_tests: Iterable[SliceTest]) -> list[SliceTest]:
    """Returns the tests of slices that must pass and have not, worst first."""
    holding = [slice_test for slice_test in slice_tests if slice_test.holds()[-1]]
    return sorted(holding, key=_loss_in_margins, reverse=True)


def on_slices(absent: Sequence[Group], holding: Sequence[SliceTest]) -> Iterator[Hold]:
    """Yields the holds for slices that production has and the comparison lacks, or that have not passed."""
    if absent:
        places = [f"{group.place} ({group.production_share:.0%})" for group in absent]
        yield Hold(
            "slice_not_covered",
            f"The comparison has no pair yet {_list_first_few(places)}. A promotion must cover every slice "
            f"with {MAJOR_SHARE:.0%} of production's last seven days. Wait for such traffic, or if it has "
            f'ended, add "{absent[0].name}={absent[0].value}" to gate.exclude.',
        )
    if holding:
        descriptions = [_describe_slice(slice_test) for slice_test in holding]
        yield Hold(
            "slice_undecided",
            f"Not every slice is shown to be within its margin: {_list_first_few(descriptions)}. "
            "More pairs from there lift this, if the candidate is no worse on them.",
        )


def on_decay(decay: Decay) -> Hold:
    """Returns the hold for a metric that has got worse in the newest units."""
    subject = f"{title(decay.metric)} {decay.place}".strip()
    fall = change(decay.difference, decay.metric)
    return Hold(
        "got_worse",
        f"The candidate has got worse since {moment(decay.since)}: {subject} is beyond its margin over the "
        f"last {counted(decay.units, 'unit')}, a change of {fall} with any unanswered or unscored pair at "
        "its worst. Fix the candidate, then let good pairs outweigh these or restart the comparison.",
    )


def _count_with_thinned(skips: Mapping[str, int], circumstances: Circumstances) -> float:
    """Counts these skips, with as many as the thinned samples would have added had they been replayed."""
    replays = circumstances.replays
    share_of_replays = sum(replays.get(reason, 0) for reason in skips) / max(sum(replays.values()), 1)
    return sum(skips.values()) + share_of_replays * circumstances.thinned


def _names_in_state(metrics: Mapping[str, Metric], state: State) -> list[str]:
    return [name for name, metric in metrics.items() if metric.state is state]


def _loss_in_margins(slice_test: SliceTest) -> float:
    """Returns a slice's worst-case loss as a multiple of its margin, so that metrics can be ranked."""
    return max(view.at_worst.loss for view in slice_test.measure.views) / slice_test.margin


def _answered(test: SequentialTest) -> np.ndarray:
    """Flags the pairs in which the candidate gave an answer, and not an error or nothing."""
    candidate, rows = test.pairs.candidate, test.units.rows
    return ~flagged(candidate, "lost", rows) & ~flagged(candidate, "error", rows)


def _one_sided_reporters(test: SequentialTest, name: str) -> list[str]:
    """Returns the sides that report an unmeasured metric, if leaving the metric out could hide a fall."""
    pairs, rows, scale = test.pairs, test.units.rows, scale_of(name)
    if scale.kind == "amount":
        sources = ["cost", "tokens"] if name == "cost" else [name]
        # Without a figure of production's, there is nothing that the candidate's could have risen from.
        spent = any((reported_values(pairs.production, source, rows) > 0).any() for source in sources)
        return ["production"] if spent else []
    reporters = []
    if reports(pairs.production, name, rows):
        reporters.append("production")
    if reports(pairs.candidate, name, rows) or flagged(pairs.candidate, name, rows).any():
        values = pairs.candidate[name][rows]
        # A rate that only the candidate reports cannot hide a fall if every value is the best possible.
        always_best = scale.kind == "rate" and (values[~np.isnan(values)] == scale.best).all()
        if reporters or not always_best:
            reporters.append("the candidate")
    return reporters


def _never_scored(test: SequentialTest, circumstances: Circumstances) -> list[str]:
    """Returns the gated dimensions that the judges were asked for but scored on neither side.

    The list is empty until the candidate gives an answer that differs from production's.
    """
    pairs, rows = test.pairs, test.units.rows
    answers_differ = _answered(test) & ~flagged(pairs.candidate, "identical", rows)
    if not answers_differ.any():
        return []
    gated = [name for name in test.settings.gated if scale_of(name).kind == "score"]
    asked = circumstances.dimensions
    if not asked and circumstances.abstentions and test.measures.keys().isdisjoint(gated):
        asked = gated
    never_scored = []
    for name in gated:
        scored = reports(pairs.production, name, rows) or reports(pairs.candidate, name, rows)
        if name in asked and not scored:
            never_scored.append(name)
    return never_scored


def _why_abstained(circumstances: Circumstances) -> str:
    """Returns a parenthesis on why the judges abstained, or "" if they never did."""
    causes = tally(circumstances.abstentions)
    return f" (the judges' abstentions were {causes})" if causes else ""


def _describe_slice(slice_test: SliceTest) -> str:
    facts = [counted(len(slice_test.group.units), "unit")]
    if slice_test.measure.has_figures:
        facts.append(means(slice_test.metric, figures(slice_test.measure, slice_test.block_alpha)))
    unknown = int(slice_test.measure.unknown.sum())
    if unknown:
        facts.append(f"{counted(unknown, 'pair')} unknown")
    return f"{slice_test.key} ({', '.join(facts)})"


def _list_first_few(items: Sequence[str]) -> str:
    """Lists the first few items, and counts the rest."""
    named, rest = list(items[:_SLICES_NAMED]), len(items) - _SLICES_NAMED
    if rest > 0:
        named.append(f"{rest:,} more")
    return listed(named)
