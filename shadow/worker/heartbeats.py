"""Stores the heartbeats that come out of the queue, with the drops that they report."""

import time
from collections.abc import Mapping
from datetime import datetime

from sampler import Heartbeat
from sampler.queue import Delivery
from shadow.core.clock import not_after_now
from shadow.worker.result_writer import ResultWriter
from stats.store import DropRow, HeartbeatRow, Store, moment

# The longest that an idle sender's heartbeats stay in memory alone.
_UNWRITTEN_SECONDS = 60


class HeartbeatRecorder:
    """Writes heartbeats. With the embedded store, one that only repeats the last goes to its memory.

    A crash that loses such a heartbeat loses no count, and only holds the watermark back until the next.
    """

    def __init__(self, store: Store, writer: ResultWriter) -> None:
        self._memory, self._writer = store.memory, writer
        # These two are by boot id and partition.
        self._last: dict[tuple[str, int], Heartbeat] = {}
        self._unwritten: dict[tuple[str, int], HeartbeatRow] = {}
        self._written_at = 0.0
        self._drops: dict[str, Mapping[str, int]] = {}

    async def record(self, beat: Heartbeat, delivery: Delivery) -> None:
        beat, key = not_after_now(beat), (beat.boot_id, delivery.partition)
        row = self._unwritten[key] = _row(beat, delivery)
        is_due = time.monotonic() - self._written_at > _UNWRITTEN_SECONDS
        if is_due or not beat.repeats(self._last.get(key)):
            self._written_at = time.monotonic()
            await self._writer.write([*self.take_rows(), *self._drop_rows(beat)])
        if self._memory:
            self._last[key], self._memory.heartbeats[key] = beat, row

    def take_rows(self) -> list[HeartbeatRow]:
        """Returns the heartbeats that are not yet written, for the caller to write."""
        rows = list(self._unwritten.values())
        self._unwritten.clear()
        return rows

    def _drop_rows(self, beat: Heartbeat) -> list[DropRow]:
        known = self._drops.get(beat.boot_id, {})
        grown = {reason: count for reason, count in beat.dropped.items() if count != known.get(reason, 0)}
        if grown:
            self._drops[beat.boot_id] = beat.dropped
        return [DropRow(beat.boot_id, reason, moment(beat.sent_at), count) for reason, count in grown.items()]


def _row(beat: Heartbeat, delivery: Delivery) -> HeartbeatRow:
    return HeartbeatRow(
        beat.boot_id,
        delivery.partition,
        delivery.partitions,
        beat.role,
        _as_stored(beat.sent_at),
        _as_stored(beat.watermark),
        seen=beat.seen,
        sampled=beat.sampled,
        queued=beat.queued,
        dropped=beat.dropped,
        production_version=beat.production_version,
        final=beat.final,
        unsampled_routes=beat.unsampled_routes,
    )


def _as_stored(seconds: float) -> datetime:
    """Cuts a time to the millisecond, as the store does."""
    exact = moment(seconds)
    return exact.replace(microsecond=exact.microsecond // 1000 * 1000)
