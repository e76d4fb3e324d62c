"""Gathers from the store all that the gate needs to know about one comparison."""

import asyncio
import time
from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from shadow.comparison import Comparison
from shadow.skips import CHOSEN_SKIPS
from shadow.tools.tally import Tally
from stats.observations import Pairs
from stats.store.client import Store
from stats.store.events import Journal
from stats.store.rows import moment
from stats.store.series import read_pairs
from stats.units import closed_units
from stats.verdict import Approval, Circumstances

# The most pairs that one verdict reads, however long its sessions are.
_MAX_PAIRS = 1_000_000


@dataclass(frozen=True, slots=True)
class Entry:
    """One line of a comparison's record."""

    action: Literal["block", "approve", "restart"]
    at: float
    reason: str
    metric: str = ""
    by: str = ""


RECORD = Journal("comparison", Entry)


@dataclass(frozen=True, slots=True)
class Evidence:
    comparison: Comparison
    record: tuple[Entry, ...]
    # The last restart. Nothing captured before it counts.
    since: datetime
    pairs: Pairs
    circumstances: Circumstances
    # Whether the pairs fill the unit budget, so that later ones change nothing.
    full: bool
    steps: Tally
    # Production's tool calls that named no sample.
    untied: int


@dataclass(frozen=True, slots=True)
class _Count:
    reason: str
    count: int


@dataclass(frozen=True, slots=True)
class _PairCount(_Count):
    first: datetime
    last: datetime


async def gather(
    store: Store, comparison: Comparison, watermark: datetime, earlier: Evidence | None
) -> Evidence:
    record = tuple(await RECORD.about(store, comparison.id))
    since = moment(max((entry.at for entry in record if entry.action == "restart"), default=0))
    in_force = [entry for entry in record if entry.at >= since.timestamp()]

    scope = {"comparison": comparison.id, "since": since}
    (pairs, horizon, full), (stored, missing, untied), (steps,) = await asyncio.gather(
        _first_pairs(store, comparison, since, watermark, earlier),
        _account(store, comparison, since),
        store.fetch(Tally, "step_counts", **scope),
    )
    trips = await store.fetch(_Count, "hard_fail_counts", **scope) if comparison.zero_tolerance else []

    circumstances = Circumstances(
        watermark=horizon,
        now=time.time(),
        last_pair_at=stored.last.timestamp() if stored else None,
        skips={reason: count for reason, count in missing.items() if reason in CHOSEN_SKIPS},
        lost={reason: count for reason, count in missing.items() if reason not in CHOSEN_SKIPS},
        stored=stored.count if stored else 0,
        latched={entry.metric: entry.reason for entry in in_force if entry.action == "block"},
        approvals=[Approval(e.metric, e.by, e.reason, e.at) for e in in_force if e.action == "approve"],
        zero_tolerance={
            each.reason: each.count for each in trips if each.reason in comparison.zero_tolerance
        },
        control=comparison.control,
    )
    return Evidence(comparison, record, since, pairs, circumstances, full, steps, untied)


async def _account(
    store: Store, comparison: Comparison, since: datetime
) -> tuple[_PairCount | None, Counter[str], int]:
    """The stored pairs, the missing ones by reason, and the number of untied tool calls."""
    found = await store.fetch(_PairCount, "pair_counts", comparison=comparison.id, since=since)
    if not found:
        return None, Counter(), 0
    missing = Counter({each.reason: each.count for each in found if each.reason})
    # These never reached a comparison, so each one that was running then has to bear them.
    began = min(each.first for each in found)
    drops = await store.fetch(_Count, "drops_since", since=began)
    missing.update({each.reason: each.count for each in drops})
    untied = sum(each.count for each in await store.fetch(_Count, "untied_calls", since=began))
    return next((each for each in found if not each.reason), None), missing, untied


async def _first_pairs(
    store: Store, comparison: Comparison, since: datetime, watermark: datetime, earlier: Evidence | None
) -> tuple[Pairs, float | None, bool]:
    """Enough pairs to fill the unit budget, the time up to which they are whole, and whether they do."""
    if earlier and earlier.full and (earlier.comparison, earlier.since) == (comparison, since):
        return earlier.pairs, earlier.circumstances.watermark, True
    settings = comparison.gate
    limit = settings.unit_budget + 1000
    while True:
        pairs = await read_pairs(store, comparison.id, since, watermark, limit)
        if len(pairs) < limit:
            return pairs, watermark.timestamp(), False
        horizon = float(pairs.captured_at[-1])
        if limit >= _MAX_PAIRS or len(closed_units(pairs, settings, horizon)) > settings.unit_budget:
            return pairs, horizon, True
        limit = min(4 * limit, _MAX_PAIRS)
