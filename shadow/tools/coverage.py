"""Whether every tool call of a sample is in the store, from what the recorders' heartbeats say.

Any recorder may have relayed one, so each must vouch for the time during which the sample was open.
"""

from collections import defaultdict
from collections.abc import Sequence
from enum import Enum, auto

from sampler import Sample
from stats.store import RecorderRow

# How far the clocks of two proxies may differ.
SKEW = 0.5
# How often an evaluator sends a heartbeat.
EVALUATOR_INTERVAL = 5
DEAD_LETTER = "dead_letter"


class Coverage(Enum):
    WHOLE = auto()
    PENDING = auto()
    BROKEN = auto()


def coverage(sample: Sample, rows: Sequence[RecorderRow], expiry: float, interval: float) -> Coverage:
    """A recorder sends a heartbeat every `interval`, and is dead after `expiry` of the queue's own clock."""
    if not sample.recorder:
        return Coverage.BROKEN
    start, end = sample.captured_at - SKEW, sample.captured_at + sample.response.latency + SKEW
    clocks: dict[int, float] = defaultdict(float)
    recorders: dict[tuple[str, int], list[RecorderRow]] = defaultdict(list)
    for row in rows:
        if row.role != DEAD_LETTER:
            clocks[row.partition] = max(clocks[row.partition], row.last_at.timestamp())
        if row.role != "evaluator" and row.started_at.timestamp() <= end:
            recorders[row.boot_id, row.partition].append(row)

    partitions = range(max(rows, key=lambda row: row.last_at).partitions if rows else 1)
    clock = min(clocks[partition] for partition in partitions)
    if clock <= end:
        return Coverage.PENDING
    if not any(boot_id == sample.recorder for boot_id, _ in recorders):
        return Coverage.PENDING if clock <= end + expiry else Coverage.BROKEN

    def vouches(spans: list[RecorderRow]) -> Coverage:
        """Each of its rows is a span of time in which it lost nothing."""
        last = max(spans, key=lambda span: span.lost)
        for span in spans:
            began = span.first_at.timestamp() if span.lost else 0
            if began <= start and (span.final or span.watermark.timestamp() > end):
                return Coverage.WHOLE
        if last.lost and last.first_at.timestamp() > start:
            return Coverage.BROKEN
        heard = last.last_at.timestamp()
        if clocks[last.partition] <= heard + expiry:
            return Coverage.PENDING
        # It was killed before it could send another heartbeat, so it relayed nothing after that.
        return Coverage.WHOLE if heard + 3 * interval < start else Coverage.BROKEN

    found = set(map(vouches, recorders.values()))
    return next(each for each in (Coverage.BROKEN, Coverage.PENDING, Coverage.WHOLE) if each in found)


def evaluators_coverage(rows: Sequence[RecorderRow], began: float, ended: float) -> Coverage:
    """Whether every evaluator that was running when a replay began has been heard from since it ended."""
    last_heard: dict[str, float] = defaultdict(float)
    for row in rows:
        if row.role == "evaluator" and row.first_at.timestamp() <= ended:
            last_heard[row.boot_id] = max(last_heard[row.boot_id], row.last_at.timestamp())
    running = [heard for heard in last_heard.values() if heard > began - 2 * EVALUATOR_INTERVAL]
    # The only one must be the one that asks.
    if len(running) <= 1 or min(running) > ended:
        return Coverage.WHOLE
    return Coverage.BROKEN if max(running) > ended + 3 * EVALUATOR_INTERVAL else Coverage.PENDING
