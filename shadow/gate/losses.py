"""Counts the samples that never reached an evaluator, those that nobody could report included."""

from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from shadow.core.skips import SkipReason
from shadow.gate.watermark import Watermark
from stats.store.client import Store
from stats.store.rows import DropRow

# What expired on the queue is recorded like a proxy's drops, under this name.
_LEDGER = "ledger"


@dataclass(frozen=True, slots=True)
class _Account:
    last_heard: datetime
    stopped: bool
    # The samples that it queued before a heartbeat that has come out of every partition.
    vouched_for: int
    not_dropped: int


@dataclass(frozen=True, slots=True)
class _Totals:
    arrived: int
    expired: int


@dataclass(frozen=True, slots=True)
class _Count:
    reason: str
    count: int


@dataclass(frozen=True, slots=True)
class Unreported:
    """The samples that the proxies counted, and that will never arrive."""

    expired: int
    # When each killed proxy was last heard from, and how many samples it had open or unsent.
    killed: list[tuple[datetime, int]]

    def counts(self) -> Counter[str]:
        killed = sum(count for _, count in self.killed)
        return +Counter({SkipReason.EXPIRED.value: self.expired, SkipReason.PROXY_KILLED.value: killed})


async def reconcile(store: Store, mark: Watermark, expiry: float) -> Unreported:
    """Holds the proxies' counts against what has arrived, and records any rise in what has expired."""
    # In this order, so that everything that the accounts vouch for has been counted as arrived.
    accounts = await store.fetch(_Account, "proxy_accounts")
    (totals,) = await store.fetch(_Totals, "arrived_count", ledger=_LEDGER)
    vouched_for = sum(account.vouched_for for account in accounts)
    expired = max(vouched_for - totals.arrived, totals.expired)
    if expired > totals.expired:
        await store.insert([DropRow(_LEDGER, SkipReason.EXPIRED, datetime.now(UTC), expired)])

    # A killed proxy may have sent more after its last heartbeat.
    arrived_unvouched = totals.arrived + expired - vouched_for
    killed = []
    for account in sorted(accounts, key=lambda account: account.last_heard):
        is_dead = mark.clock is not None and mark.clock - account.last_heard > timedelta(seconds=expiry)
        if is_dead and not account.stopped:
            was_open = max(account.not_dropped - account.vouched_for, 0)
            killed.append((account.last_heard, max(was_open - arrived_unvouched, 0)))
            arrived_unvouched = max(arrived_unvouched - was_open, 0)
    return Unreported(expired, killed)


async def never_arrived(
    store: Store, unreported: Unreported, since: datetime, until: datetime
) -> Counter[str]:
    """Counts the samples that were dropped or lost in this time before any evaluator saw them, by reason."""
    drops = await store.fetch(_Count, "drops_since", since=since, until=until)
    counts = Counter({drop.reason: drop.count for drop in drops})
    counts[SkipReason.PROXY_KILLED.value] = sum(
        count for at, count in unreported.killed if since <= at <= until
    )
    return +counts
