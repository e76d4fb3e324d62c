"""How many pairs and samples there are, by what became of them."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from shadow.storage.comparisons import Comparison
from shadow.storage.queries import sql
from shadow.storage.samples import steady_start
from stats.store import Store


@dataclass(frozen=True, slots=True)
class PairCount:
    """The pairs that were skipped for one reason, and their first and last capture. "" is for the scored."""

    reason: str
    count: int
    first: datetime
    last: datetime
    # How many of them had a request that was rebuilt from a trace.
    rebuilt: int
    # How many of them had been read, and so were skipped by the thinning or after it.
    read: int


@dataclass(frozen=True, slots=True)
class SampleCount:
    """The samples that were skipped for one reason. "" is for the stored."""

    reason: str
    count: int
    replayed: int
    # How many of them the judges were asked about, and gave no score.
    unjudged: int


@dataclass(frozen=True, slots=True)
class _Key:
    captured_at: datetime
    id: str


@dataclass(frozen=True, slots=True)
class _Count:
    reason: str
    count: int


@dataclass(frozen=True, slots=True)
class _SliceCount:
    slice: str
    value: str
    count: int


async def count_pairs(store: Store, comparison: str, since: datetime) -> list[PairCount]:
    return await store.fetch(PairCount, sql("pair_counts"), comparison=comparison, since=since)


async def count_recent_pairs(store: Store, comparison: str, since: datetime) -> list[PairCount]:
    """Does the same for a sliding window, which is read again only when its pairs have changed."""
    since = await steady_start(store, since)
    return await store.recall(PairCount, ("pairs",), sql("pair_counts"), comparison=comparison, since=since)


async def count_samples(store: Store, since: datetime) -> list[SampleCount]:
    return await store.fetch(SampleCount, sql("sample_counts"), since=since)


async def newest_samples(store: Store, count: int) -> list[tuple[datetime, str]]:
    """Lists the capture time and the id of each of the newest samples."""
    return [(row.captured_at, row.id) for row in await store.fetch(_Key, sql("newest_samples"), count=count)]


async def count_abstentions(store: Store, comparison: str, since: datetime) -> Counter[str]:
    """Counts a comparison's unscored pairs, by why the judges gave no score."""
    return await _by_reason(store, "abstention_counts", comparison=comparison, since=since)


async def count_hard_fails(store: Store, comparison: str, since: datetime) -> Counter[str]:
    """Counts the candidate's hard fails, by grader."""
    return await _by_reason(store, "hard_fail_counts", comparison=comparison, since=since)


async def count_unscored(store: Store, since: datetime) -> Counter[str]:
    """Counts the samples that reached an evaluator, by why they have no score. "" is for the scored."""
    since = await steady_start(store, since)
    rows = await store.recall(_Count, ("samples",), sql("unscored_counts"), since=since)
    return Counter({row.reason: row.count for row in rows})


async def count_drops(store: Store, since: datetime, until: datetime) -> Counter[str]:
    """Counts the samples that were dropped before any evaluator saw them, by reason."""
    return await _by_reason(store, "drops_since", since=since, until=until)


async def count_untied_calls(store: Store, since: datetime) -> int:
    """Counts production's tool calls that named no sample."""
    return (await _by_reason(store, "untied_calls", since=since)).total()


async def count_production_slices(
    store: Store, comparison: Comparison, never_replayed: Sequence[str], since: datetime, until: datetime
) -> tuple[int, dict[str, dict[str, int]]]:
    """Counts the samples that the candidate could have been asked: all, and by slice and value."""
    rows = await store.fetch(
        _SliceCount,
        sql("production_slices"),
        comparison=comparison.id,
        production_version=comparison.production_version,
        never_replayed=list(map(str, never_replayed)),
        since=since,
        until=until,
    )
    counts: dict[str, dict[str, int]] = defaultdict(dict)
    for row in rows:
        counts[row.slice][row.value] = row.count
    # The row that names no slice counts every sample.
    total = sum(counts.pop("", {}).values())
    return total, dict(counts)


async def _by_reason(store: Store, query: str, **parameters: object) -> Counter[str]:
    counts: Counter[str] = Counter()
    for row in await store.fetch(_Count, sql(query), **parameters):
        counts[row.reason] += row.count
    return counts
