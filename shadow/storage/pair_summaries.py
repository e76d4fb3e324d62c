"""A comparison's pairs in sum: who was better, and what the judges found wrong."""

from dataclasses import dataclass
from datetime import datetime

from shadow.storage.queries import sql
from stats.store import Store


@dataclass(frozen=True, slots=True)
class Tally:
    """The counts of pairs where the candidate's quality was above, equal to and below production's."""

    better: int
    same: int
    worse: int


@dataclass(frozen=True, slots=True)
class IssueShare:
    """The share of each side's answers that had one category of issue."""

    category: str
    production: float
    candidate: float


async def tally_wins(store: Store, comparison: str, since: datetime) -> Tally:
    (tally,) = await store.fetch(Tally, sql("pair_tally"), comparison=comparison, since=since)
    return tally


async def issue_shares(store: Store, comparison: str, since: datetime) -> list[IssueShare]:
    """Lists each category of issue with its share of either side's answers, the commonest first."""
    return await store.fetch(IssueShare, sql("pair_issues"), comparison=comparison, since=since)
