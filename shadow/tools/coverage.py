"""Decides from the recorders' heartbeats whether every tool call of a sample is in the store.

Any recorder may have relayed one of the calls, so every recorder must have lost nothing while the sample's
request was open.
"""

from collections import defaultdict
from collections.abc import Sequence
from enum import Enum, auto

from sampler import Sample
from stats.store import RecorderRow

# The seconds by which the clocks of two proxies may differ.
SKEW = 0.5
# The seconds between an evaluator's heartbeats.
EVALUATOR_INTERVAL = 5
DEAD_LETTER = "dead_letter"


class Coverage(Enum):
    """Whether all the calls are stored (WHOLE), may yet arrive (PENDING) or may be lost (BROKEN)."""

    WHOLE = auto()
    PENDING = auto()
    BROKEN = auto()


def coverage(sample: Sample, rows: Sequence[RecorderRow], expiry: float, interval: float) -> Coverage:
    """Say whether the store has every tool call that production made for this sample.

    A recorder sends a heartbeat every `interval` seconds. It counts as dead after `expiry` seconds without
    one, measured by the queue's own clock: the time of the latest heartbeat on the partition.
    """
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

    partition_count = max(rows, key=lambda row: row.last_at).partitions if rows else 1
    slowest_clock = min(clocks[partition] for partition in range(partition_count))
    if slowest_clock <= end:
        return Coverage.PENDING
    if not any(boot_id == sample.recorder for boot_id, _ in recorders):
        return Coverage.PENDING if slowest_clock <= end + expiry else Coverage.BROKEN

    def recorder_coverage(spans: list[RecorderRow]) -> Coverage:
        """Give the coverage of one recorder. Each of its rows is a span of time in which it lost nothing."""
        last_span = max(spans, key=lambda span: span.lost)
        for span in spans:
            began = span.first_at.timestamp() if span.lost else 0
            if began <= start and (span.final or span.watermark.timestamp() > end):
                return Coverage.WHOLE
        if last_span.lost and last_span.first_at.timestamp() > start:
            return Coverage.BROKEN
        last_heard = last_span.last_at.timestamp()
        if clocks[last_span.partition] <= last_heard + expiry:
            return Coverage.PENDING
        # The recorder died before it could send another heartbeat, so it relayed nothing after that.
        return Coverage.WHOLE if last_heard + 3 * interval < start else Coverage.BROKEN

    found = set(map(recorder_coverage, recorders.values()))
    worst_first = Coverage.BROKEN, Coverage.PENDING, Coverage.WHOLE
    return next(state for state in worst_first if state in found)


def evaluators_coverage(rows: Sequence[RecorderRow], began: float, ended: float) -> Coverage:
    """Say whether every evaluator that was running when a replay began has been heard from since its end."""
    last_heard: dict[str, float] = defaultdict(float)
    for row in rows:
        if row.role == "evaluator" and row.first_at.timestamp() <= ended:
            last_heard[row.boot_id] = max(last_heard[row.boot_id], row.last_at.timestamp())
    running = [heard for heard in last_heard.values() if heard > began - 2 * EVALUATOR_INTERVAL]
    # If only one evaluator is running, it is the caller, which need not wait for its own heartbeat.
    if len(running) <= 1 or min(running) > ended:
        return Coverage.WHOLE
    return Coverage.BROKEN if max(running) > ended + 3 * EVALUATOR_INTERVAL else Coverage.PENDING
