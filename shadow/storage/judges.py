"""How the judges have scored: against each other, and week by week."""

from dataclasses import dataclass
from datetime import date, datetime

from shadow.storage.queries import sql
from stats.store import Store


@dataclass(frozen=True, slots=True)
class Between:
    """The shares of answers that two judges scored the same and within a point, and the first one's lead."""

    judge: str
    other_judge: str
    answers: int
    same: float
    close: float
    lead: float


@dataclass(frozen=True, slots=True)
class JudgeWeek:
    """One judge's answers in a week, and the shares where it had low confidence or abstained."""

    week: date
    judge: str
    answers: int
    low_confidence: float
    abstention: float


async def judges_between(store: Store, dimension: str, since: datetime) -> list[Between]:
    """Measures how closely each two judges agree on one dimension."""
    return await store.fetch(Between, sql("judges_between"), dimension=dimension, since=since)


async def judges_by_week(store: Store, since: datetime) -> list[JudgeWeek]:
    return await store.fetch(JudgeWeek, sql("judges_by_week"), since=since)
