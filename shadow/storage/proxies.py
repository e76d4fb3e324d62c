"""What the proxies have reported about themselves, in their heartbeats."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime

from shadow.core.skips import SkipReason
from shadow.storage.queries import sql
from shadow.storage.times import END
from stats.store import DropRow, HeartbeatRow, Store

# What expired on the queue is recorded like a proxy's drops, under this name.
_LEDGER = "ledger"
_HEARTBEATS = (HeartbeatRow.table,)


@dataclass(frozen=True, slots=True)
class ProxyAccount:
    """What one proxy has reported of its samples, to be reconciled with those that arrived."""

    last_heard: datetime
    stopped: bool
    # The samples that it queued before a heartbeat that has come out of every partition.
    vouched_for: int
    not_dropped: int


@dataclass(frozen=True, slots=True)
class Arrivals:
    arrived: int
    expired: int


@dataclass(frozen=True, slots=True)
class ProxyCounts:
    """The counts of all the proxies together."""

    seen: int
    sampled: int
    queued: int
    dropped: dict[str, int]


@dataclass(frozen=True, slots=True)
class RouteCount:
    route: str
    requests: int


@dataclass(frozen=True, slots=True)
class ProxyActivity:
    """When the proxies last showed signs of life."""

    # Whether any proxy ever saw a request, and whether the last to be heard from shut down cleanly.
    used: bool
    stopped: bool
    last_heartbeat: datetime
    last_sample: datetime | None


async def recent_heartbeats(store: Store, within: int, latest: datetime) -> list[HeartbeatRow]:
    """Reads each sender's last heartbeat on each partition, from `within` seconds of the queue's clock."""
    query = sql("heartbeats")
    # Without a limit in time the result can be remembered. Only a clock that ran fast makes one necessary.
    stored = await store.recall(HeartbeatRow, _HEARTBEATS, query, within=within, latest=END)
    if any(beat.sent_at > latest for beat in stored):
        stored = await store.fetch(HeartbeatRow, query, within=within, latest=latest)
    heard = [beat for beat in _heard(store) if beat.sent_at <= latest]
    return list({(beat.boot_id, beat.partition): beat for beat in (*stored, *heard)}.values())


def _heard(store: Store) -> list[HeartbeatRow]:
    return list(store.memory.heartbeats.values()) if store.memory else []


async def proxy_accounts(store: Store) -> list[ProxyAccount]:
    return await store.recall(ProxyAccount, _HEARTBEATS, sql("proxy_accounts"))


async def proxy_counts(store: Store) -> ProxyCounts:
    (counts,) = await store.recall(ProxyCounts, _HEARTBEATS, sql("proxy_counts"))
    return counts


async def proxy_activity(store: Store) -> ProxyActivity:
    (activity,) = await store.recall(ProxyActivity, (*_HEARTBEATS, "samples"), sql("proxy_activity"))
    for beat in _heard(store):
        if beat.role == "proxy" and beat.sent_at > activity.last_heartbeat:
            activity = replace(activity, last_heartbeat=beat.sent_at, stopped=beat.final)
    return activity


async def unsampled_counts(store: Store) -> list[RouteCount]:
    """Reads the routes that the latest proxies saw and did not sample, busiest first."""
    return await store.fetch(RouteCount, sql("unsampled_routes"))


async def count_arrivals(store: Store) -> Arrivals:
    """Counts the samples that have come out of the queue, and those on record as expired in it."""
    (arrivals,) = await store.recall(Arrivals, ("samples", "drops"), sql("arrived_count"), ledger=_LEDGER)
    return arrivals


async def record_expired(store: Store, total: int) -> None:
    """Records the running total of the samples that expired in the queue."""
    await store.insert([DropRow(_LEDGER, SkipReason.EXPIRED, datetime.now(UTC), total)])
