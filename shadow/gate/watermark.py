"""Works out the watermark: the capture time before which no sample is still on its way."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from shadow.core.clock import CLOCK_TOLERANCE
from shadow.storage.proxies import recent_heartbeats
from shadow.storage.times import BEGINNING
from stats.store import HeartbeatRow, Store


@dataclass(frozen=True, slots=True)
class Watermark:
    """The time up to which results are complete, and what keeps it from being later."""

    at: datetime = BEGINNING
    held_by: str = "no heartbeat has come through the queue yet"
    # When the newest message that every partition has finished was sent. Its age is the backlog.
    clock: datetime | None = None
    proxies: int = 0
    production_versions: tuple[str, ...] = ()


async def read(store: Store, expiry: float, now: datetime | None = None) -> Watermark:
    """Returns the watermark of the heartbeats up to `now`. A sender expires after `expiry` seconds."""
    latest = (now or datetime.now(UTC)) + timedelta(seconds=CLOCK_TOLERANCE)
    heartbeats = await recent_heartbeats(store, int(expiry) + 1, latest)
    return watermark(heartbeats, expiry)


def watermark(heartbeats: Sequence[HeartbeatRow], expiry: float) -> Watermark:
    """Returns the earliest time that any partition or live sender holds the results back to.

    Silence is measured against the queue's clock, so that a backlog never makes a proxy look dead.
    """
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
            is_live = not beat.final and clock - beat.sent_at <= timedelta(seconds=expiry)
            if is_live and beat.role != "evaluator":
                holds.append((beat.watermark, _hold_reason(beat, clock)))
                if beat.role == "proxy":
                    proxies[beat.boot_id] = beat

    at, held_by = min(holds, key=lambda hold: hold[0])
    newest_first = sorted(proxies.values(), key=lambda beat: beat.sent_at, reverse=True)
    versions = tuple(dict.fromkeys(beat.production_version for beat in newest_first))
    return Watermark(at, held_by, min(clocks), len(proxies), versions)


def _hold_reason(beat: HeartbeatRow, clock: datetime) -> str:
    who = f"{beat.role} {beat.boot_id[:8]}"
    if beat.sent_at - beat.watermark > clock - beat.sent_at + timedelta(seconds=1):
        return f"an open or unsent sample in {who}"
    if clock - beat.sent_at > timedelta(seconds=15):
        return f"{who}, which is silent and will expire"
    return f"unfinished work on partition {beat.partition}"
