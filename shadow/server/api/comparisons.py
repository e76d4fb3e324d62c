"""All that is shown of one comparison, on its page and in its report."""

import asyncio
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from shadow.core.errors import Refusal
from shadow.gate.gates import Report
from shadow.server.api import pairs
from shadow.server.backend import Backend
from shadow.server.endpoints import Endpoints, Input
from shadow.storage.comparisons import Comparison
from shadow.storage.listing import Filters
from stats.gate import approvable, history
from stats.verdict import Decision, Point, State

endpoints = Endpoints()

_WORST = 8
_POINTS = 24
_CATEGORIES = 8
_WEEK = timedelta(days=7)
_URGENCY = [State.BLOCKED, State.APPROVED, State.UNDECIDED, State.PASSED, State.UNGATED]


class Chosen(Input):
    id: str
    metric: str | None = None


@dataclass(frozen=True, slots=True)
class Tally:
    """Pairs, by whether the candidate's quality was above production's."""

    better: int
    same: int
    worse: int


@dataclass(frozen=True, slots=True)
class IssueShare:
    category: str
    production: float
    candidate: float


@dataclass(frozen=True, slots=True)
class ComparisonView:
    comparison: Comparison
    report: Report
    # Whether it is its candidate's running comparison, and whether a person may accept its block.
    current: bool
    approvable: bool
    # The metric that `history` follows: the one asked for, or else the one most in doubt.
    metric: str | None
    history: list[Point]
    tally: Tally
    # The commonest categories of the last seven days.
    issues: list[IssueShare]
    worst: list[pairs.Pair]


async def live(backend: Backend, comparison_id: str) -> Comparison:
    """A suite's run is stored as a comparison, but the live gate has nothing to say about it."""
    comparison = await backend.gates.by_id(comparison_id)
    if comparison.suite:
        raise Refusal(
            404, f"{comparison_id} is a run of the suite {comparison.suite}. See /suites/{comparison_id}."
        )
    return comparison


@endpoints.get("/comparisons/{id}")
async def read_comparison(backend: Backend, given: Chosen) -> ComparisonView:
    """A comparison's verdict with one metric's history, its issue categories and its worst regressions."""
    store, comparison = backend.store, await live(backend, given.id)
    assessment = await backend.gates.assess(comparison)
    report, evidence = assessment.report, assessment.evidence
    urgent = min(report.metrics, key=lambda name: _URGENCY.index(report.metrics[name].state), default=None)
    metric = given.metric if given.metric in report.metrics else urgent
    recently = max(evidence.since, datetime.now(UTC) - _WEEK)
    points, (tally,), issues, worst, running = await asyncio.gather(
        asyncio.to_thread(
            history, evidence.pairs, comparison.gate, evidence.circumstances, metric or "", _POINTS
        ),
        store.fetch(Tally, "pair_tally", comparison=comparison.id, since=evidence.since),
        store.fetch(IssueShare, "pair_issues", comparison=comparison.id, since=recently),
        pairs.page(backend, comparison, Filters(order="worst", since=evidence.since, limit=_WORST)),
        backend.gates.current(),
    )
    current = comparison in running.values()
    may_approve = current and report.verdict is Decision.BLOCK and all(map(approvable, report.blocks))
    return ComparisonView(
        comparison, report, current, may_approve, metric, points, tally, issues[:_CATEGORIES], worst.pairs
    )
