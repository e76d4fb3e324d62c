"""How far the results are whole: the time before which no sample is still on its way."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from shadow.core.clock import CLOCK_TOLERANCE
from stats.store.client import Store
from stats.store.rows import HeartbeatRow, moment

BEGINNING = moment(0)


@dataclass(frozen=True, slots=True)
class Watermark:
    at: datetime = BEGINNING
    held_by: str = "no heartbeat has come through the queue yet"
    # When the newest message that every partition has finished was sent. Its age is the backlog.
    clock: datetime | None = None
    proxies: int = 0
    production_versions: tuple[str, ...] = ()


async def read(store: Store, expiry: float, now: datetime | None = None) -> Watermark:
    """Ignores heartbeats that claim to be from after `now`, which is the present by default."""
    latest = (now or datetime.now(UTC)) + timedelta(seconds=CLOCK_TOLERANCE)
    heartbeats = await store.fetch(HeartbeatRow, "heartbeats", within=int(expiry) + 1, latest=latest)
    return watermark(heartbeats, expiry)


def watermark(heartbeats: Sequence[HeartbeatRow], expiry: float) -> Watermark:
    """Silence is measured against the queue's clock, so that a backlog never makes a proxy look dead."""
    if not heartbeats:
        return Watermark()
    partitions: dict[int, list[HeartbeatRow]] = defaultdict(list)
    for beat in heartbeats:
        partitions[beat.partition].append(beat)

    clocks, holds = [], []
    proxies: dict[str, HeartbeatRow] = {}
    for partition in range(max(heartbeats, key=lambda beat: beat.sent_at).partitions):
        if partition not in partitions:
            return Watermark(held_by=f"partition {partition} has finished no heartbeat yet")
        clock = max(beat.sent_at for beat in partitions[partition])
        clocks.append(clock)
        holds.append((clock, f"unfinished work on partition {partition}"))
        for beat in partitions[partition]:
            if (
                beat.role != "evaluator"
                and not beat.final
                and clock - beat.sent_at <= timedelta(seconds=expiry)
            ):
                holds.append((beat.watermark, _why(beat, clock)))
                if beat.role == "proxy":
                    proxies[beat.boot_id] = beat

    at, held_by = min(holds, key=lambda hold: hold[0])
    newest_first = sorted(proxies.values(), key=lambda beat: beat.sent_at, reverse=True)
    versions = tuple(dict.fromkeys(beat.production_version for beat in newest_first))
    return Watermark(at, held_by, min(clocks), len(proxies), versions)


def _why(beat: HeartbeatRow, clock: datetime) -> str:
    who = f"{beat.role} {beat.boot_id[:8]}"
    if beat.sent_at - beat.watermark > clock - beat.sent_at + timedelta(seconds=1):
        return f"an open or unsent sample in {who}"
    if clock - beat.sent_at > timedelta(seconds=15):
        return f"{who}, which is silent and will expire"
    return f"unfinished work on partition {beat.partition}"
