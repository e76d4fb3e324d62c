"""Production's quality, issues and thumbs over time."""

from dataclasses import dataclass
from datetime import date, datetime

from shadow.storage.queries import sql
from stats.store import Store

# A young installation is drawn in finer steps than days, so that it has a line to show.
_STEPS = (86_400, 3600, 300, 30, 5)
_FEWEST_STEPS = 3


@dataclass(frozen=True, slots=True)
class Quality:
    """The mean and percentiles of production's quality over one step of time."""

    at: datetime
    answers: int
    mean: float
    p10: float
    p50: float
    p90: float
    p99: float


@dataclass(frozen=True, slots=True)
class IssueWeek:
    """One week's count of judged answers, and of each category of issue."""

    week: date
    answers: int
    issues: dict[str, int]


@dataclass(frozen=True, slots=True)
class Thumbs:
    """Users' thumbs on the answers whose judged preference rounds to `score`."""

    score: int
    up: int
    down: int


async def quality_trend(store: Store, since: datetime) -> tuple[int, list[Quality]]:
    """Returns the seconds that one entry covers, and the entries."""
    ((seconds,),) = await store.columns(sql("sample_span"), since=since)
    step = next((size for size in _STEPS if seconds >= _FEWEST_STEPS * size), _STEPS[-1])
    return step, await store.fetch(Quality, sql("quality_trend"), since=since, step=step)


async def issues_by_week(store: Store, since: datetime) -> list[IssueWeek]:
    return await store.fetch(IssueWeek, sql("issues_by_week"), since=since)


async def thumbs_by_score(store: Store, since: datetime) -> list[Thumbs]:
    return await store.fetch(Thumbs, sql("thumbs_by_score"), since=since)
