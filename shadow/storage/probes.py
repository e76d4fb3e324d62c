"""Keeps the results of a panel's probes, which every evaluator and candidate shares. They hold no text."""

import asyncio
import time
from collections.abc import Sequence

from shadow.core.retry import retry_forever
from shadow.storage.events import Journal
from stats import Probe
from stats.store import Store, StoreError

# The subject is the panel's fingerprint.
PROBES = Journal("probe", Probe)

# Other evaluators' probes are read this often, and ever less often while there are no new ones.
_SHORTEST_SYNC, _LONGEST_SYNC = 1.0, 60.0


class StoredProbes:
    """An evaluator's view of the probes of one panel and set-up. Its methods wait while the store is down."""

    def __init__(self, store: Store, panel: str, setup: str) -> None:
        self._store, self._panel, self._setup = store, panel, setup
        self._probes: tuple[Probe, ...] = ()
        self._fresh_until, self._interval = 0.0, _SHORTEST_SYNC
        self._lock = asyncio.Lock()

    async def read(self) -> Sequence[Probe]:
        async with self._lock:
            if time.monotonic() >= self._fresh_until:
                stored = await retry_forever(StoreError, lambda: PROBES.about(self._store, self._panel))
                probes = tuple(probe for probe in distinct(stored) if probe.setup == self._setup)
                if probes == self._probes:
                    self._interval = min(2 * self._interval, _LONGEST_SYNC)
                else:
                    self._probes, self._interval = probes, _SHORTEST_SYNC
                self._fresh_until = time.monotonic() + self._interval
        return self._probes

    async def add(self, probe: Probe) -> None:
        await retry_forever(StoreError, lambda: PROBES.append(self._store, self._panel, probe))
        async with self._lock:
            self._probes = distinct([*self._probes, probe])


def distinct(probes: Sequence[Probe]) -> tuple[Probe, ...]:
    """Orders probes by time, and drops the copies that a retried write leaves."""
    by_time = {(probe.at, probe.kind): probe for probe in probes}
    return tuple(by_time[key] for key in sorted(by_time))
