"""Which drift watches run: production's, the thumbs', and one for each current comparison."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial

import numpy as np

from shadow.alerts.baselines import WarmUp
from shadow.alerts.incident import Scope
from shadow.alerts.monitor import DriftMonitor
from shadow.config import Config
from shadow.gate.watermark import BEGINNING
from shadow.storage.comparisons import Comparison
from shadow.storage.events import Journal
from shadow.storage.series import SeriesReader
from stats.conversations import Linker
from stats.observations import Pairs
from stats.settings import GateSettings
from stats.store.client import Store
from stats.store.rows import PRODUCTION, moment

THUMBS = "thumbs_down"
_RECORD = Journal("baseline", WarmUp)
# A panel is in use while it scored any of this many latest samples.
_RECENT = 200


@dataclass(frozen=True, slots=True)
class _Panel:
    panel: str


class DriftMonitors:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._monitors: dict[str, DriftMonitor] = {}
        self._linkers: dict[str, Linker] = {}
        self._recording = asyncio.Lock()

    async def record(self) -> list[WarmUp]:
        return await _RECORD.about(self._store, PRODUCTION)

    async def advance(
        self,
        config: Config,
        dimensions: Sequence[str],
        comparisons: Sequence[Comparison],
        watermark: datetime,
        now: datetime,
    ) -> list[DriftMonitor]:
        """Feed each watch its next batch."""
        record = await self._follow_panel(watermark, now)
        production, thumbs = await self.own(record)
        shares = 1 + bool(thumbs.watch.units) + len(comparisons)
        if record:
            read = partial(self._reader(production, config.gate, dimensions).production, record[-1].panel)
            await production.feed(read, watermark, now, config.drift, config.gate, shares)

        # Thumbs are read in the order of their coming, once a slip of the finger has had time to be undone.
        delay = timedelta(seconds=config.alerts.thumbs_delay)
        if now - moment(thumbs.watch.cursor) >= 2 * delay:
            until = (now - delay).replace(microsecond=0)
            await thumbs.feed(self._read_thumbs, until, now, config.drift, config.gate, shares)

        monitors = [production, thumbs]
        for each in comparisons:
            monitor = await self._monitor(each.id, Scope("candidate", each.candidate, each.id), BEGINNING)
            read = partial(self._reader(monitor, each.gate, each.dimensions).pairs, each.id)
            await monitor.feed(read, watermark, now, config.drift, each.gate, shares)
            monitors.append(monitor)
        self._monitors = {monitor.subject: monitor for monitor in monitors}
        self._linkers = {
            subject: linker for subject, linker in self._linkers.items() if subject in self._monitors
        }
        return monitors

    async def own(self, record: Sequence[WarmUp]) -> tuple[DriftMonitor, DriftMonitor]:
        """Production's watch and the thumbs'. No judge has a part in a thumb, so those outlast a panel."""

        async def monitor(name: str, lines: Sequence[WarmUp]) -> DriftMonitor:
            # Naming a watch by its line of the record lets one write both end it and begin the next.
            since = lines[-1].since if lines else BEGINNING
            return await self._monitor(f"{name}:{len(lines)}", Scope("production"), since)

        return await monitor(PRODUCTION, record), await monitor(THUMBS, [each for each in record if each.by])

    async def replace(self, by: str, reason: str, now: datetime) -> None:
        async with self._recording:
            record = await self.record()
            warm_up = WarmUp(now, now, record[-1].panel if record else "", reason, by)
            await _RECORD.append(self._store, PRODUCTION, warm_up)

    async def checkpoint(self) -> None:
        for monitor in list(self._monitors.values()):
            await monitor.checkpoint()

    async def _follow_panel(self, watermark: datetime, now: datetime) -> list[WarmUp]:
        """While evaluators differ, a panel that is new wins over the one that it replaces."""
        async with self._recording:
            record = await self.record()
            rows = await self._store.fetch(_Panel, "recent_panels", until=watermark, limit=_RECENT)
            recent, known = [row.panel for row in rows], [each.panel for each in record]
            if not recent or (known and known[-1] in recent and recent[0] in known):
                return record
            production, _ = await self.own(record)
            reason = "The judges, rubric or graders changed." if any(known) else "The first samples came."
            warm_up = WarmUp(now, moment(production.watch.cursor), recent[0], reason)
            await _RECORD.append(self._store, PRODUCTION, warm_up)
            return [*record, warm_up]

    async def _monitor(self, subject: str, scope: Scope, since: datetime) -> DriftMonitor:
        if subject not in self._monitors:
            resumed = await DriftMonitor.resume(self._store, subject, scope, since.timestamp())
            self._monitors.setdefault(subject, resumed)
        return self._monitors[subject]

    def _reader(self, monitor: DriftMonitor, gate: GateSettings, dimensions: Sequence[str]) -> SeriesReader:
        return SeriesReader(self._store, self._linkers.setdefault(monitor.subject, Linker(gate)), dimensions)

    async def _read_thumbs(self, since: datetime, until: datetime, limit: int) -> Pairs:
        columns = await self._store.columns("thumb_columns", since=since, until=until, limit=limit)
        times, downs, sessions = columns or ((), (), ())
        return Pairs(
            np.array(times, dtype=float),
            np.array(sessions, dtype=object),
            {THUMBS: np.array(downs, dtype=float)},
            {},
        )
