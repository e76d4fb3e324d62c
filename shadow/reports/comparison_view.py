"""Gathers all that is shown of one comparison, on its page and in its report."""

import asyncio
from dataclasses import dataclass, field
from datetime import datetime
from itertools import takewhile

from shadow.core.skips import SkipReason
from shadow.gate.gates import Gates
from shadow.gate.refusals import unsettled_routes
from shadow.gate.report import Report
from shadow.reports.leads import filters_of
from shadow.reports.refused import refused_advice
from shadow.reports.skip_view import Skipped, skipped_samples
from shadow.reports.verdict_view import blocks_by_cause
from shadow.storage.comparisons import Comparison
from shadow.storage.filters import Filters
from shadow.storage.listing import find
from shadow.storage.pair_summaries import IssueShare, Tally, issue_shares, tally_wins
from shadow.storage.pairs import Pair, read_pairs_at
from stats import Decision, Finding, Point, State, Subject, approvable, history, subject_of_block
from stats.store import Store

_WORST = 8
_POINTS = 24
_URGENCY = [State.BLOCKED, State.APPROVED, State.UNDECIDED, State.PASSED, State.UNGATED]


@dataclass(frozen=True, slots=True)
class ComparisonView:
    """A comparison with its verdict, one metric's history, and its commonest issues and worst pairs."""

    comparison: Comparison
    report: Report
    # Whether it is its candidate's running comparison, and whether a person may accept its block.
    current: bool
    approvable: bool
    # The metric that `history` follows: the one asked for, or else the one most in doubt.
    metric: str | None
    history: list[Point]
    tally: Tally
    # Every category that the judges found, the commonest first.
    issues: list[IssueShare]
    worst: list[Pair]
    # What the candidate's prompt takes the place of: its passage, or the newest pair's system prompt.
    replaced_prompt: str | None = None
    # The filters that `worst` was listed by.
    worst_by: dict[str, str] = field(default_factory=dict)
    skips: list[Skipped] = field(default_factory=list)
    # The calls that the candidate's seal refused, with the config that would settle each.
    refused: str = ""


async def view_comparison(
    store: Store, gates: Gates, comparison: Comparison, metric: str | None
) -> ComparisonView:
    """Reads a comparison's view, with the history and worst pairs of `metric` or of the prime suspect."""
    assessment = await gates.assess(comparison)
    report, evidence = assessment.report, assessment.evidence
    suspect = _prime_suspect(report)
    if metric:
        # A name that the verdict has no figures for, such as `score`, stands for overall quality.
        suspect = Subject("", metric if metric in report.metrics else "")
    worst_by, metric = filters_of(report, suspect), suspect.metric
    if metric not in report.metrics:
        metric = min(
            report.metrics, key=lambda name: _URGENCY.index(report.metrics[name].state), default=None
        )
    points, tally, issues, worst, running = await asyncio.gather(
        asyncio.to_thread(
            history, evidence.pairs, comparison.gate, evidence.circumstances, metric or "", _POINTS
        ),
        tally_wins(store, comparison.id, evidence.since),
        issue_shares(store, comparison.id, evidence.since),
        _worst_pairs(store, comparison, evidence.since, worst_by),
        gates.current(),
    )
    current = comparison in running.values()
    may_approve = current and report.verdict is Decision.BLOCK and all(map(approvable, report.blocks))
    replaced = await _replaced_prompt(store, comparison, evidence.since)
    return ComparisonView(
        comparison,
        report,
        current,
        may_approve,
        metric,
        points,
        tally,
        issues,
        worst,
        replaced,
        worst_by,
        skips=skipped_samples(report, [*evidence.circumstances.replays, SkipReason.THINNED]),
        refused=await _refused_calls(store, gates, comparison) if current else "",
    )


def _prime_suspect(report: Report) -> Subject:
    """Returns what blocks the verdict, else what holds it, else what is worse, else overall quality."""
    approved = {approval.metric for approval in report.approvals}
    blocks = sorted(blocks_by_cause(report), key=lambda block: block in approved)
    suspects = [*map(subject_of_block, blocks), *(subject for subject in report.subjects if subject.metric)]
    for name, metric in report.metrics.items():
        if metric.gated and metric.finding is Finding.WORSE:
            suspects.append(Subject("", name))
    return suspects[0] if suspects else Subject("")


async def _refused_calls(store: Store, gates: Gates, comparison: Comparison) -> str:
    routes = await unsettled_routes(store, gates.config)
    return refused_advice(
        [tried for tried in routes if tried.candidate == comparison.candidate], gates.config
    )


async def _replaced_prompt(store: Store, comparison: Comparison, since: datetime) -> str | None:
    if comparison.prompt is None:
        return None
    if comparison.prompt.replaces:
        return comparison.prompt.replaces
    found = await find(store, comparison.id, Filters(since=since, limit=1))
    for pair in await read_pairs_at(store, comparison, found.keys, comparison.dimensions):
        if pair.task:
            instructions = takewhile(lambda turn: turn.role == "system", pair.task.turns)
            return "\n\n".join(turn.text for turn in instructions)
    return None


async def _worst_pairs(
    store: Store, comparison: Comparison, since: datetime, worst_by: dict[str, str]
) -> list[Pair]:
    filters = Filters.model_validate({"since": since, "limit": _WORST, **worst_by})
    found = await find(store, comparison.id, filters)
    return await read_pairs_at(store, comparison, found.keys, comparison.dimensions)
