"""Which answers a filtered list shows, a page at a time."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

import orjson
from pydantic import Field

from judges import Outcome
from shadow.core.inputs import Input
from shadow.storage.queries import sql
from shadow.storage.times import BEGINNING, END, Moment, kept_since, milliseconds
from stats.store import Store, moment

# Text has no index, so one request searches this many transcripts, and its cursor continues from there.
SEARCHED = 20_000


class Filters(Input):
    """In a comparison, outcome, score and category are the candidate's."""

    order: Literal["newest", "worst"] = Field(
        "newest", description="`worst` lists only answers that fall short of production's, or alone of 5."
    )
    outcome: Outcome | None = None
    score: float | None = Field(None, ge=1, le=5, description="The highest quality to list.")
    slice: str = Field("", pattern=r"^$|=", max_length=500, description="NAME=VALUE")
    category: str = Field("", max_length=200)
    since: Moment = Field(BEGINNING, description="UTC, unless it names a zone.")
    until: Moment = END
    text: str = Field("", max_length=500, description="Words in the task or either answer, in any case.")
    limit: int = Field(50, ge=1, le=10_000)
    cursor: str | None = Field(None, pattern=r"^\d{1,3}-[0-6]?\d{1,12}-.*$", max_length=300)


@dataclass(frozen=True, slots=True)
class Key:
    """A place in a list. `rank` is how far the answer falls short, in hundredths, where that is the order."""

    rank: int
    captured_at: datetime
    sample: str

    @property
    def cursor(self) -> str:
        return f"{self.rank}-{milliseconds(self.captured_at)}-{self.sample}"


@dataclass(frozen=True, slots=True)
class Found:
    """The keys on one page, the next page's cursor, and how far back a search for text reached."""

    keys: list[Key]
    next: str | None
    searched_to: datetime | None = None


@dataclass(frozen=True, slots=True)
class _Reach:
    at: datetime


async def find(store: Store, side: str, given: Filters) -> Found:
    """Finds one page of a side's answers that pass the filters. A search for text runs newest first."""
    worst = given.order == "worst" and not given.text
    last = Key(1000, END, "")
    if given.cursor:
        rank, at, sample = given.cursor.split("-", 2)
        last = Key(int(rank), moment(int(at) / 1000), sample)
    since, until, reach = given.since, given.until, None
    if not worst:
        until = min(until, last.captured_at)
    if given.text:
        since = max(since, kept_since(store))
        for row in await store.fetch(
            _Reach, sql("transcripts_reach"), since=since, until=until, count=SEARCHED
        ):
            since = reach = row.at
    name, _, value = given.slice.partition("=")
    keys = await store.fetch(
        Key,
        sql("answers_page"),
        side=side,
        worst=worst,
        since=since,
        until=until,
        rank=last.rank,
        before=last.captured_at,
        sample=last.sample,
        outcome=str(given.outcome or ""),
        score=given.score or 0,
        category=given.category,
        slice=name.strip(),
        value=value.strip(),
        text=given.text,
        escaped=orjson.dumps(given.text).decode()[1:-1],
        limit=given.limit + 1,
    )
    if len(keys) > given.limit:
        return Found(keys[:-1], keys[-2].cursor)
    return Found(keys, Key(0, reach, "").cursor if reach else None, reach)
