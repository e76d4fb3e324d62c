"""Counts the samples at each stage of the pipeline, from seen to stored."""

from collections import Counter
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from sampler import Policy
from shadow.config import Config
from shadow.gate import watermark
from shadow.gate.losses import reconcile
from shadow.gate.refusals import unsettled_routes
from shadow.gate.stalls import RECENT_SAMPLES, Stall, find_stalls
from shadow.storage.counts import count_samples, newest_samples
from shadow.storage.proxies import proxy_counts, unsampled_counts
from shadow.storage.refused_routes import Tried
from shadow.storage.spend import Spend, spend_since, today, total
from shadow.storage.times import BEGINNING
from stats.store import Store

_MAX_ROUTES = 5
# This is several heartbeats, so a backlog that is any longer holds back counts.
_COUNTS_FRESH_SECONDS = 30


@dataclass(frozen=True, slots=True)
class Stages:
    """How many requests or samples have reached each stage."""

    seen: int
    sampled: int
    queued: int
    replayed: int
    judged: int
    stored: int


@dataclass(frozen=True, slots=True)
class Status:
    """The pipeline's progress, losses and spending at one moment."""

    stages: Stages
    dropped: dict[str, int]
    # These were sampled, and are neither stored nor dropped.
    on_the_way: int
    watermark: datetime | None
    watermark_held_by: str
    backlog_seconds: float | None
    proxies: int
    spend_today: list[Spend]
    # The share of the tightest daily limit that is spent.
    budget_used: float | None
    # The busiest routes that the proxies saw and did not sample, with the requests on each.
    unsampled_routes: dict[str, int] = field(default_factory=dict)
    # The calls that sealed candidates were refused in the last week, and that the config still would refuse.
    refused_routes: list[Tried] = field(default_factory=list)
    # The stages that nothing is getting through, each with its fix.
    stalls: list[Stall] = field(default_factory=list)
    # Whether the proxies' latest counts are still in the queue. If so, `seen`, `sampled`, `queued` and
    # `on_the_way` may be too low.
    counts_lag: bool = False


async def read(store: Store, config: Config) -> Status:
    mark = await watermark.read(store, config.server.proxy_expiry)
    unreported = await reconcile(store, mark, config.server.proxy_expiry)
    proxies = await proxy_counts(store)
    counts = await count_samples(store, BEGINNING)
    spends = await spend_since(store, today())

    arrived = Counter({row.reason: row.count for row in counts})
    # A sample can arrive before the heartbeat that counts it, so the proxies' counts may be too low.
    queued = max(proxies.queued, arrived.total())
    sampled = max(proxies.sampled, queued + sum(proxies.dropped.values()))
    stored = arrived.pop("", 0)
    dropped = arrived + Counter(proxies.dropped) + unreported.counts()
    sampled = max(sampled, stored + dropped.total())
    replayed = sum(row.replayed for row in counts)
    judged = stored - sum(row.unjudged for row in counts if not row.reason)
    status = Status(
        stages=Stages(max(proxies.seen, sampled), sampled, queued, replayed, judged, stored),
        dropped=dict(dropped.most_common()),
        on_the_way=sampled - stored - dropped.total(),
        watermark=mark.at if mark.clock else None,
        watermark_held_by=mark.held_by,
        backlog_seconds=max(0.0, (datetime.now(UTC) - mark.clock).total_seconds()) if mark.clock else None,
        proxies=mark.proxies,
        spend_today=spends,
        budget_used=total(spends).share_of(config.budget),
        unsampled_routes=await unsampled_routes(store, config),
        refused_routes=await unsettled_routes(store, config),
    )
    newest = await newest_samples(store, RECENT_SAMPLES)
    stalls = await find_stalls(store, config, status, mark, newest)
    # Heartbeats carry the proxies' counts, and come out of the queue only after the samples before them.
    is_past_heartbeats = any(mark.clock is None or captured_at > mark.clock for captured_at, _ in newest)
    has_uncounted = is_past_heartbeats and queued > proxies.queued
    is_late = (status.backlog_seconds or 0) > _COUNTS_FRESH_SECONDS
    counts_lag = has_uncounted or is_late or any(stall.holds_queue for stall in stalls)
    return replace(status, stalls=stalls, counts_lag=counts_lag)


async def unsampled_routes(store: Store, config: Config) -> dict[str, int]:
    """Returns the busiest routes that the proxies did not sample, and that this config would not either."""
    policy = Policy(config.sampling)
    uncovered = []
    for count in await unsampled_counts(store):
        method, _, path = count.route.partition(" ")
        if not policy.routes.takes_any_body(method, path.encode()):
            uncovered.append((count.route, count.requests))
    return dict(uncovered[:_MAX_ROUTES])
