"""The proxy's counters and gauges.

At all times, sampled = queued + dropped + the samples that are still open or buffered.
"""

import mmap
from collections import Counter
from collections.abc import Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from sampler.messages import Drop

STAGES = ("seen", "sampled", "queued")
GAUGES = {
    "open_requests": "Requests being relayed.",
    "capture_bytes": "Bytes held for samples whose exchange is still open.",
    "buffer_bytes": "Bytes of samples waiting to be queued.",
    "buffer_samples": "Samples waiting to be queued.",
    "queue_failing": "Workers whose last send to the queue failed.",
}
_COLUMNS = {name: index for index, name in enumerate([*STAGES, "untied", *Drop, *GAUGES])}


class Counters:
    """One worker's row of the shared counters.

    A worker that replaces another goes on adding to the same row, but reads back only what it has added
    itself.
    """

    def __init__(self, row: memoryview) -> None:
        self._row = row
        for gauge in GAUGES:
            self.set(gauge, 0)
        self._inherited = row.tolist()
        self._other_drops: Counter[str] = Counter()

    def count(self, name: str, amount: int = 1) -> None:
        self._row[_COLUMNS[name]] += amount

    def count_drop(self, reason: str) -> None:
        """Count a drop for any reason. One that is not a `Drop` is reported only in heartbeats."""
        if reason in _COLUMNS:
            self.count(reason)
        else:
            self._other_drops[str(reason)] += 1

    def set(self, gauge: str, value: int) -> None:
        self._row[_COLUMNS[gauge]] = value

    def __getitem__(self, name: str) -> int:
        return self._row[_COLUMNS[name]] - self._inherited[_COLUMNS[name]]

    def dropped(self) -> dict[str, int]:
        """Return this worker's count for each reason for which it has dropped something."""
        return {reason.value: self[reason] for reason in Drop if self[reason]} | self._other_drops


class Totals(Collector):
    """The counters of all workers, in shared memory, so that any forked worker can report the sums."""

    def __init__(self, workers: int = 1) -> None:
        self._cells = memoryview(mmap.mmap(-1, 8 * len(_COLUMNS) * workers)).cast("q")

    def counters(self, worker: int = 0) -> Counters:
        """Return the row that this worker writes to, with its gauges reset."""
        return Counters(self._cells[worker * len(_COLUMNS) : (worker + 1) * len(_COLUMNS)])

    def __getitem__(self, name: str) -> int:
        return sum(self._cells[_COLUMNS[name] :: len(_COLUMNS)])

    def collect(self) -> Iterator[Metric]:
        stages = CounterMetricFamily("shadow_samples", "Requests that reached each stage.", labels=["stage"])
        for stage in STAGES:
            stages.add_metric([stage], self[stage])
        yield stages
        dropped = CounterMetricFamily("shadow_dropped", "Samples that went no further.", labels=["reason"])
        for reason in Drop:
            dropped.add_metric([reason.value], self[reason])
        yield dropped
        for gauge, meaning in GAUGES.items():
            yield GaugeMetricFamily(f"shadow_proxy_{gauge}", meaning, self[gauge])
