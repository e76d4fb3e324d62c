"""The pace that the server has set for each comparison, and the pace at which stored pairs were taken."""

from dataclasses import dataclass
from datetime import datetime

from shadow.storage.events import Journal
from shadow.storage.queries import sql
from stats import Pace
from stats.store import Store


@dataclass(frozen=True, slots=True)
class PaceSet:
    pace: Pace
    format: int = 1


PACES = Journal("pace", PaceSet)


@dataclass(frozen=True, slots=True)
class _Taken:
    pace: str


async def pace_taken(
    store: Store, comparison: str, since: datetime, until: datetime, *, session: str = "", sample: str = ""
) -> Pace | None:
    """Returns the pace of the last pair in this time that has the session or the sample, if there is one."""
    rows = await store.fetch(
        _Taken,
        sql("pace_taken"),
        comparison=comparison,
        since=since,
        until=until,
        session=session,
        sample=sample,
    )
    return Pace(rows[0].pace) if rows else None
