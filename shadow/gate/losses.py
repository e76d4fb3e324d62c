"""Counts the samples that never reached an evaluator, those that nobody could report included."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta

from shadow.core.skips import SkipReason
from shadow.gate.watermark import Watermark
from shadow.storage.counts import count_drops
from shadow.storage.proxies import (
    count_arrivals,
    proxy_accounts,
    record_expired,
)
from stats.store import Store


@dataclass(frozen=True, slots=True)
class Unreported:
    """The samples that the proxies counted, and that will never arrive."""

    expired: int
    # When each killed proxy was last heard from, and how many samples it had open or unsent.
    killed: list[tuple[datetime, int]]

    def counts(self) -> Counter[str]:
        """Counts the samples by skip reason, leaving out a reason that has none."""
        killed = sum(count for _, count in self.killed)
        return +Counter({SkipReason.EXPIRED.value: self.expired, SkipReason.PROXY_KILLED.value: killed})


async def reconcile(store: Store, mark: Watermark, expiry: float) -> Unreported:
    """Compares the proxies' counts with what has arrived, and records any rise in what has expired."""
    # The accounts are read first, so that every sample that they vouch for has been counted as arrived.
    accounts = await proxy_accounts(store)
    totals = await count_arrivals(store)
    vouched_for = sum(account.vouched_for for account in accounts)
    expired = max(vouched_for - totals.arrived, totals.expired)
    if expired > totals.expired:
        await record_expired(store, expired)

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
    counts = await count_drops(store, since, until)
    counts[SkipReason.PROXY_KILLED.value] = sum(
        count for at, count in unreported.killed if since <= at <= until
    )
    return +counts
