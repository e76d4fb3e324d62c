"""Finds stored samples: by id, by session, and by what users made of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from shadow.storage.queries import sql
from shadow.storage.times import END
from stats.store import SampleRow, Store


@dataclass(frozen=True, slots=True)
class Common:
    """A slice's value and its share of production's samples. With no `slice`, a category of issue."""

    slice: str
    value: str
    share: float


@dataclass(frozen=True, slots=True)
class _Id:
    id: str


@dataclass(frozen=True, slots=True)
class _Captured:
    id: str
    captured_at: datetime


@dataclass(frozen=True, slots=True)
class _Capture:
    captured_at: datetime


@dataclass(frozen=True, slots=True)
class _SampleId:
    sample: str


@dataclass(frozen=True, slots=True)
class _Panel:
    panel: str


async def read_samples(store: Store, ids: Sequence[str]) -> dict[str, SampleRow]:
    """Reads samples of live traffic, by id."""
    rows = await store.fetch(SampleRow, sql("suite_samples"), samples=list(ids))
    return {row.id: row for row in rows}


async def known_samples(store: Store, ids: Sequence[str]) -> set[str]:
    """Returns those of the ids that name a sample or a suite's trial."""
    return {row.id for row in await store.fetch(_Id, sql("known_samples"), ids=list(ids))}


async def finished_samples(
    store: Store, ids: Sequence[str], since: datetime, until: datetime
) -> dict[str, datetime]:
    """Returns when each of the ids was captured, if that was in this time and its results are stored."""
    rows = await store.fetch(_Captured, sql("finished_samples"), ids=list(ids), since=since, until=until)
    return {row.id: row.captured_at for row in rows}


async def samples_of_sessions(store: Store, digests: Sequence[str]) -> set[str]:
    """Returns the ids of the samples in the sessions whose keys have these digests."""
    return {row.id for row in await store.fetch(_Id, sql("session_samples"), sessions=list(digests))}


async def disliked_samples(store: Store, limit: int) -> list[str]:
    """Lists the latest samples that got a thumbs down, and still have their text."""
    rows = await store.fetch(_SampleId, sql("suite_thumbs"), days=store.settings.transcript_days, limit=limit)
    return [row.sample for row in rows]


async def worst_regressions(store: Store, comparison: str, limit: int) -> list[str]:
    """Lists the samples whose candidate's answer is least sound beside production's."""
    days = store.settings.transcript_days
    rows = await store.fetch(_SampleId, sql("suite_worst"), comparison=comparison, days=days, limit=limit)
    return [row.sample for row in rows]


async def common_in_production(store: Store, days: int, least_share: float) -> list[Common]:
    """Lists the slice values and issues that had at least `least_share` in the last `days` days."""
    return await store.fetch(Common, sql("suite_common"), days=days, least=least_share)


async def all_captured_before(store: Store, time: datetime) -> bool:
    """Returns True if the store is known to hold no sample or pair from this time on. It asks no server."""
    if not store.memory:
        return False
    (newest,) = await store.recall(_Capture, ("samples", "pairs"), sql("newest_capture"))
    # A query would cut `time` to the millisecond.
    return newest.captured_at + timedelta(milliseconds=1) <= time


async def steady_start(store: Store, since: datetime) -> datetime:
    """Returns a start that selects the same samples and pairs as `since`, and that seldom moves with it.

    A query over a sliding window can then be recalled until a sample enters or leaves that window.
    """
    if not store.memory:
        return since
    minute = since.replace(second=0, microsecond=0)
    (first,) = await store.recall(_Capture, ("samples", "pairs"), sql("first_capture"), since=minute, end=END)
    return max(since, first.captured_at)


async def steady_end(store: Store, until: datetime) -> datetime:
    """Does the same for a window's end."""
    return END if await all_captured_before(store, until) else until


async def recent_panels(store: Store, until: datetime, samples: int) -> list[str]:
    """Lists the panels that scored the latest `samples` samples, the newest panel first."""
    until = await steady_end(store, until)
    rows = await store.recall(_Panel, ("samples",), sql("recent_panels"), until=until, limit=samples)
    return [row.panel for row in rows]
