"""Stores the heartbeats that come out of the queue, with the drops that they report."""

from collections.abc import Mapping

from sampler import Heartbeat
from sampler.queue import Delivery
from shadow.core.clock import not_after_now
from shadow.worker.result_writer import ResultWriter
from stats.store import DropRow, HeartbeatRow, Row, moment


class HeartbeatRecorder:
    def __init__(self, writer: ResultWriter) -> None:
        self._writer = writer
        self._drops: dict[str, Mapping[str, int]] = {}

    async def record(self, beat: Heartbeat, delivery: Delivery) -> None:
        await self._writer.write(self._rows(not_after_now(beat), delivery))

    def _rows(self, beat: Heartbeat, delivery: Delivery) -> list[Row]:
        sent_at = moment(beat.sent_at)
        known = self._drops.get(beat.boot_id, {})
        grown = {reason: count for reason, count in beat.dropped.items() if count != known.get(reason, 0)}
        if grown:
            self._drops[beat.boot_id] = beat.dropped
        return [
            HeartbeatRow(
                beat.boot_id,
                delivery.partition,
                delivery.partitions,
                beat.role,
                sent_at,
                moment(beat.watermark),
                seen=beat.seen,
                sampled=beat.sampled,
                queued=beat.queued,
                dropped=beat.dropped,
                production_version=beat.production_version,
                final=beat.final,
                unsampled_routes=beat.unsampled_routes,
            ),
            *(DropRow(beat.boot_id, reason, sent_at, count) for reason, count in grown.items()),
        ]
