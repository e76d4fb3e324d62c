"""Runs the drift watches: one for production, one for users' thumbs, and one for each current comparison."""

import asyncio
from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import partial

from shadow.alerts.baselines import WarmUp
from shadow.alerts.incident import Scope
from shadow.alerts.monitor import DriftMonitor
from shadow.config import Config
from shadow.core.metrics import THUMBS
from shadow.gate.evidence import counted_since
from shadow.storage.comparisons import Comparison
from shadow.storage.events import Journal
from shadow.storage.samples import recent_panels
from shadow.storage.series import SeriesReader, read_thumbs
from shadow.storage.times import BEGINNING, milliseconds
from stats import GateSettings, Linker
from stats.store import PRODUCTION, Store, moment

_RECORD = Journal("baseline", WarmUp)
# A panel is in use while it scored any of this many latest samples.
_RECENT_SAMPLES = 200


class DriftMonitors:
    """The running drift monitors, and the record of production's warm-ups."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._monitors: dict[str, DriftMonitor] = {}
        self._linkers: dict[str, Linker] = {}
        self._recording = asyncio.Lock()

    async def record(self) -> list[WarmUp]:
        """Reads production's warm-ups, oldest first."""
        return await _RECORD.about(self._store, PRODUCTION)

    async def advance(
        self,
        config: Config,
        dimensions: Sequence[str],
        comparisons: Sequence[Comparison],
        watermark: datetime,
        now: datetime,
    ) -> list[DriftMonitor]:
        """Feeds each watch its next batch, and returns the monitors that are still running."""
        record = await self._follow_panel(watermark, now)
        production, thumbs = await self.production_monitors(record)
        watch_count = 1 + bool(thumbs.watch.units) + len(comparisons)
        if record:
            read = partial(self._reader(production, config.gate, dimensions).production, record[-1].panel)
            await production.feed(read, watermark, now, config.drift, config.gate, watch_count)

        # Thumbs are read in order of arrival, after a delay in which a user can correct a mistaken one.
        delay = timedelta(seconds=config.alerts.thumbs_delay)
        if now - moment(thumbs.watch.cursor) >= 2 * delay:
            until = (now - delay).replace(microsecond=0)
            await thumbs.feed(
                partial(read_thumbs, self._store), until, now, config.drift, config.gate, watch_count
            )

        monitors = [production, thumbs]
        for comparison in comparisons:
            monitor = await self._comparison_monitor(comparison)
            read = partial(self._reader(monitor, comparison.gate, comparison.dimensions).pairs, comparison.id)
            await monitor.feed(read, watermark, now, config.drift, comparison.gate, watch_count)
            monitors.append(monitor)
        self._monitors = {monitor.subject: monitor for monitor in monitors}
        self._linkers = {
            subject: linker for subject, linker in self._linkers.items() if subject in self._monitors
        }
        return monitors

    async def production_monitors(self, record: Sequence[WarmUp]) -> tuple[DriftMonitor, DriftMonitor]:
        """Returns the monitors of production's metrics and of users' thumbs.

        Thumbs do not depend on the judges, so only a warm-up that a person began restarts their monitor.
        """

        async def monitor(name: str, warm_ups: Sequence[WarmUp]) -> DriftMonitor:
            # A watch is named by its warm-up's number, so one write both ends it and begins the next.
            since = warm_ups[-1].since if warm_ups else BEGINNING
            return await self._monitor(f"{name}:{len(warm_ups)}", Scope("production"), since)

        begun_by_people = [warm_up for warm_up in record if warm_up.by]
        return await monitor(PRODUCTION, record), await monitor(THUMBS, begun_by_people)

    async def replace(self, by: str, reason: str, now: datetime) -> None:
        """Records that a person began a new warm-up, which replaces production's baselines."""
        async with self._recording:
            record = await self.record()
            warm_up = WarmUp(now, now, record[-1].panel if record else "", reason, by)
            await _RECORD.append(self._store, PRODUCTION, warm_up)

    async def checkpoint(self) -> None:
        for monitor in list(self._monitors.values()):
            await monitor.checkpoint()

    async def _follow_panel(self, watermark: datetime, now: datetime) -> list[WarmUp]:
        """Begins a warm-up if the panel has changed, and returns the record.

        While evaluators run different panels, a new panel wins over the one that it replaces.
        """
        async with self._recording:
            record = await self.record()
            recent = await recent_panels(self._store, watermark, _RECENT_SAMPLES)
            known = [warm_up.panel for warm_up in record]
            if not recent or (known and known[-1] in recent and recent[0] in known):
                return record
            production, _ = await self.production_monitors(record)
            reason = "The judges, rubric or graders changed." if any(known) else "The first samples came."
            warm_up = WarmUp(now, moment(production.watch.cursor), recent[0], reason)
            await _RECORD.append(self._store, PRODUCTION, warm_up)
            return [*record, warm_up]

    async def _comparison_monitor(self, comparison: Comparison) -> DriftMonitor:
        """Returns the monitor of the pairs that count. One that read discarded pairs is left behind."""
        since = await counted_since(self._store, comparison)
        subject = f"{comparison.id}:{milliseconds(since)}" if since > BEGINNING else comparison.id
        return await self._monitor(subject, Scope("candidate", comparison.candidate, comparison.id), since)

    async def _monitor(self, subject: str, scope: Scope, since: datetime) -> DriftMonitor:
        if subject not in self._monitors:
            resumed = await DriftMonitor.resume(self._store, subject, scope, since.timestamp())
            self._monitors.setdefault(subject, resumed)
        return self._monitors[subject]

    def _reader(self, monitor: DriftMonitor, gate: GateSettings, dimensions: Sequence[str]) -> SeriesReader:
        return SeriesReader(self._store, self._linkers.setdefault(monitor.subject, Linker(gate)), dimensions)
