"""Production over the weeks, and every version's cost against its quality."""

import asyncio
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from statistics import fmean

from pydantic import Field

from shadow.gate.versions import Version
from shadow.server.api.pairs import scripted
from shadow.server.backend import Backend
from shadow.server.endpoints import Endpoints, Input
from shadow.storage import comparisons
from shadow.storage.spend import today

endpoints = Endpoints()

# A young installation is drawn in finer steps than days, so that it has a line to show.
_STEPS = (86_400, 3600, 300, 30, 5)
_FEWEST_STEPS = 3


class Weeks(Input):
    weeks: int = Field(8, ge=1, le=53, description="Counting this one, which began on Monday.")

    @property
    def since(self) -> datetime:
        return today() - timedelta(days=today().weekday(), weeks=self.weeks - 1)


@dataclass(frozen=True, slots=True)
class Quality:
    at: datetime
    answers: int
    mean: float
    p10: float
    p50: float
    p90: float
    p99: float


@dataclass(frozen=True, slots=True)
class IssueWeek:
    week: date
    answers: int
    issues: dict[str, int]


@dataclass(frozen=True, slots=True)
class Thumbs:
    """Users' thumbs on the answers whose judged preference rounds to `score`."""

    score: int
    up: int
    down: int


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
    ((seconds,),) = await store.columns("sample_span", since=since)
    step = next((each for each in _STEPS if seconds >= _FEWEST_STEPS * each), _STEPS[-1])
    quality, versions, issues, thumbs, stored = await asyncio.gather(
        store.fetch(Quality, "quality_trend", since=since, step=step),
        backend.gates.versions.all(),
        store.fetch(IssueWeek, "issues_by_week", since=since),
        store.fetch(Thumbs, "thumbs_by_score", since=since),
        comparisons.stored(store),
    )
    panels = {each.panel for each in versions}
    any_scripted = await scripted(backend) or any(each.scripted for each in stored if each.panel in panels)
    return Trends(any_scripted, step, quality, await _baseline(backend), versions, issues, thumbs)


async def _baseline(backend: Backend) -> float | None:
    """Quality is the mean of the dimensions, or else `success` on their scale, and so is its baseline."""
    means = {each.metric: each.mean for each in (await backend.alerts.baselines()).metrics}
    if pinned := [mean for name in backend.panel.rubric.names if (mean := means.get(name)) is not None]:
        return fmean(pinned)
    return None if (success := means.get("success")) is None else 1 + 4 * success
