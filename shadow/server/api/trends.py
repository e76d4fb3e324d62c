"""The route for production's trends over the weeks, and every version's cost against its quality."""

import asyncio
from dataclasses import dataclass
from datetime import datetime, timedelta
from statistics import fmean

from pydantic import Field

from shadow.core.inputs import Input
from shadow.core.metrics import success_as_quality
from shadow.gate.versions import Version
from shadow.server.backend import Backend
from shadow.server.endpoints import Endpoints
from shadow.storage.comparisons import stored_comparisons
from shadow.storage.spend import today
from shadow.storage.trends import (
    IssueWeek,
    Quality,
    Thumbs,
    issues_by_week,
    quality_trend,
    thumbs_by_score,
)

endpoints = Endpoints()


class Weeks(Input):
    weeks: int = Field(8, ge=1, le=53, description="Counting this one, which began on Monday.")

    @property
    def since(self) -> datetime:
        return today() - timedelta(days=today().weekday(), weeks=self.weeks - 1)


@dataclass(frozen=True, slots=True)
class Trends:
    scripted: bool
    # The seconds that one entry of `quality` covers.
    step: int
    quality: list[Quality]
    # The mean quality that drift is measured from, once it is pinned.
    baseline: float | None
    versions: list[Version]
    issues: list[IssueWeek]
    thumbs: list[Thumbs]


@endpoints.get("/trends")
async def read_trends(backend: Backend, given: Weeks) -> Trends:
    """Production's quality, issue categories and thumbs over time, and the versions' cost and quality."""
    store, since = backend.store, given.since
    (step, quality), versions, issues, thumbs, stored = await asyncio.gather(
        quality_trend(store, since),
        backend.gates.all_versions(),
        issues_by_week(store, since),
        thumbs_by_score(store, since),
        stored_comparisons(store),
    )
    panels = {version.panel for version in versions}
    scripted_before = any(comparison.scripted for comparison in stored if comparison.panel in panels)
    any_scripted = await backend.gates.is_scripted() or scripted_before
    return Trends(any_scripted, step, quality, await _baseline(backend), versions, issues, thumbs)


async def _baseline(backend: Backend) -> float | None:
    """Return the baseline of quality, or None if none is pinned.

    Like quality itself, it is the mean of the rubric's dimensions, or else `success` put on their scale.
    """
    baselines = await backend.alerts.baselines()
    means = {baseline.metric: baseline.mean for baseline in baselines.metrics if baseline.mean is not None}
    pinned = [means[name] for name in backend.panel.rubric.names if name in means]
    if pinned:
        return fmean(pinned)
    if "success" in means:
        return success_as_quality(means["success"])
    return None
