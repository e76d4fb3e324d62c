"""Gathers from the store all that the gate needs to know about one comparison."""

import asyncio
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from shadow.core.skips import SkipReason, with_skips
from shadow.gate.draws import as_draws, draw_log, read_drawn
from shadow.gate.losses import Unreported, never_arrived
from shadow.gate.probes import stored_probing
from shadow.storage.comparisons import RECORD, Comparison, GateEvent
from shadow.storage.counts import (
    PairCount,
    count_abstentions,
    count_hard_fails,
    count_pairs,
    count_production_slices,
    count_untied_calls,
)
from shadow.storage.pairs import start_of_newest
from shadow.storage.series import SeriesReader
from shadow.storage.spend import comparison_spend
from shadow.storage.step_tally import StepTally, tally_steps
from stats import Approval, Circumstances, Linker, Pairs, Probing, closed_units
from stats.store import Store, moment

# The most pairs that one verdict reads, however long its sessions are.
_MAX_PAIRS = 1_000_000
# Past the unit budget, this many of the newest pairs are watched for the candidate getting worse.
_LATER_PAIRS = 5000
_WEEK = timedelta(days=7)
# A week's slice shares move slowly, so they are cached for this many times as long as they took to read.
_SHARES_CACHE_FACTOR = 100
# A proxy reports a drop in its next heartbeat.
_REPORTING_DELAY = timedelta(seconds=10)
_NEVER_REPLAYED = [
    SkipReason.SERVER_STATE,
    SkipReason.HOSTED_TOOLS,
    SkipReason.CREDENTIALS,
    SkipReason.CALLER_REJECTED,
    SkipReason.AGENT_RUN,
]


@dataclass(frozen=True, slots=True)
class Evidence:
    """Everything that one verdict on a comparison is decided from."""

    comparison: Comparison
    record: tuple[GateEvent, ...]
    # The last restart, or when blind judges were mended. Nothing captured before it counts.
    since: datetime
    pairs: Pairs
    circumstances: Circumstances
    steps: StepTally
    # Production's tool calls that named no sample.
    untied: int
    # Until when `circumstances.production_slices` need not be read again.
    shares_fresh_until: float
    # Whether any pair's request was rebuilt from a trace.
    is_rebuilt: bool = False


@dataclass(frozen=True, slots=True)
class _Traffic:
    """What became of the samples that a comparison could have had."""

    counts: list[PairCount]
    # The samples that gave no pair, by reason.
    missing: Counter[str]
    untied: int
    # Each slice's share of production's last week, and until when that may be used.
    shares: Mapping[str, Mapping[str, float]]
    fresh_until: float


async def gather(
    store: Store,
    comparison: Comparison,
    watermark: datetime,
    unreported: Unreported,
    earlier: Evidence | None,
    *,
    finished: bool,
) -> Evidence:
    """Reads a comparison's evidence up to the watermark, reusing the slice shares of `earlier` if fresh.

    A finished comparison is read as it stood at its last sample, so that its verdict does not change.
    """
    record = tuple(await RECORD.about(store, comparison.id))
    probing = await _probing(store, comparison)
    since = _beginning(record, probing)
    # The engine counts while this process links the pairs, so the two take a core each.
    (pairs, horizon, later_pairs), traffic, abstentions, steps, spent = await asyncio.gather(
        _read_pairs(store, comparison, since, watermark),
        _read_traffic(store, comparison, since, unreported, earlier, finished=finished),
        count_abstentions(store, comparison.id, since),
        tally_steps(store, comparison.id, since),
        comparison_spend(store, comparison.id, since),
    )
    counts = traffic.counts
    trips = await count_hard_fails(store, comparison.id, since) if comparison.zero_tolerance else Counter()
    stored = next((row for row in counts if not row.reason), None)
    # A thinned sample shows that traffic still comes, and had the same chance as any other to give a pair.
    arrivals = [row.last.timestamp() for row in counts if row.reason in ("", SkipReason.THINNED)]

    circumstances = Circumstances(
        watermark=horizon,
        now=None if finished else time.time(),
        last_pair_at=max(arrivals) if stored else None,
        stored=stored.count if stored else 0,
        replays={row.reason: row.read for row in counts if row.reason != SkipReason.THINNED},
        dimensions=comparison.dimensions,
        abstentions=dict(abstentions),
        production_slices=traffic.shares,
        later_pairs=later_pairs,
        zero_tolerance={
            grader: count for grader, count in trips.items() if grader in comparison.zero_tolerance
        },
        control=comparison.control,
        probes=probing,
        spent=None if comparison.suite else spent,
    )
    if comparison.gate.people.margins and not comparison.log:
        drawn = await read_drawn(draw_log(store, comparison, record))
        circumstances = replace(circumstances, draws=as_draws(drawn, comparison.gate.people, time.time()))
    in_force = [entry for entry in record if entry.at >= moment(_restarted_at(record)).timestamp()]
    circumstances = _with_record(with_skips(circumstances, traffic.missing), in_force)
    is_rebuilt = any(count.rebuilt for count in counts)
    return Evidence(
        comparison,
        record,
        since,
        pairs,
        circumstances,
        steps,
        traffic.untied,
        traffic.fresh_until,
        is_rebuilt,
    )


async def counted_since(store: Store, comparison: Comparison) -> datetime:
    """Returns the capture time from which a comparison's pairs count towards its verdict."""
    return _beginning(await RECORD.about(store, comparison.id), await _probing(store, comparison))


def _beginning(record: Sequence[GateEvent], probing: Probing | None) -> datetime:
    """Returns the last restart, or when blind judges were mended, whichever is later."""
    mended_at = probing.mended_at if probing else None
    return moment(max(_restarted_at(record), mended_at or 0))


def _restarted_at(record: Sequence[GateEvent]) -> float:
    return max((entry.at for entry in record if entry.action == "restart"), default=0)


async def _probing(store: Store, comparison: Comparison) -> Probing | None:
    if not comparison.probed_setup or comparison.log:
        return None
    return await stored_probing(store, comparison.panel, comparison.probed_setup, comparison.dimensions)


def _with_record(circumstances: Circumstances, entries: list[GateEvent]) -> Circumstances:
    """Adds the blocks and approvals that are on record to the circumstances."""
    latched, approvals = {}, []
    for entry in entries:
        if entry.action == "block":
            latched[entry.metric] = entry.reason
        elif entry.action == "approve":
            approvals.append(Approval(entry.metric, entry.by, entry.reason, entry.at))
    return replace(circumstances, latched=latched, approvals=approvals)


async def _read_traffic(
    store: Store,
    comparison: Comparison,
    since: datetime,
    unreported: Unreported,
    earlier: Evidence | None,
    *,
    finished: bool,
) -> _Traffic:
    counts = await count_pairs(store, comparison.id, since)
    missing = Counter({row.reason: row.count for row in counts if row.reason})
    untied, until = 0, datetime.now(UTC)
    if counts:
        began = min(row.first for row in counts)
        if finished:
            until = max(row.last for row in counts) + _REPORTING_DELAY
        # Samples that never arrived belong to no comparison, so they count against all that were running.
        missing += await never_arrived(store, unreported, began, until)
        untied = await count_untied_calls(store, began)
    if earlier and time.monotonic() < earlier.shares_fresh_until:
        shares, fresh_until = earlier.circumstances.production_slices, earlier.shares_fresh_until
    else:
        shares, fresh_until = await _production_shares(store, comparison, until)
    return _Traffic(counts, missing, untied, shares, fresh_until)


async def _production_shares(
    store: Store, comparison: Comparison, until: datetime
) -> tuple[Mapping[str, Mapping[str, float]], float]:
    """Returns each slice's share of production's last week, and until when that may be used."""
    began = time.monotonic()
    total, counts = await count_production_slices(store, comparison, _NEVER_REPLAYED, until - _WEEK, until)
    shares = {}
    for name, values in counts.items():
        shares[name] = {value: count / total for value, count in values.items()}
    took = time.monotonic() - began
    return shares, began + (_SHARES_CACHE_FACTOR * took if total > _LATER_PAIRS else 0)


async def _read_pairs(
    store: Store, comparison: Comparison, since: datetime, watermark: datetime
) -> tuple[Pairs, float, Pairs | None]:
    """Returns the pairs that fill the unit budget, and the time up to which they are complete.

    The third value holds the newest pairs past the budget, or is None if every pair was read.
    """
    settings = comparison.gate

    async def read(start: datetime, limit: int) -> Pairs:
        reader = SeriesReader(store, Linker(settings), comparison.dimensions)
        return await reader.pairs(comparison.id, start, watermark, limit)

    limit = settings.unit_budget + 1000
    while True:
        pairs = await read(since, limit)
        if len(pairs) < limit:
            return pairs, watermark.timestamp(), None
        horizon = float(pairs.captured_at[-1])
        if limit >= _MAX_PAIRS or len(closed_units(pairs, settings, horizon)) > settings.unit_budget:
            break
        limit = min(4 * limit, _MAX_PAIRS)
    newest_since = await start_of_newest(store, comparison.id, _LATER_PAIRS)
    start = max(moment(horizon + 0.001), newest_since)
    return pairs, horizon, await read(start, 2 * _LATER_PAIRS)
