"""Which drift watches run: production's, the thumbs', and one for each current comparison."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial

import numpy as np

from shadow.alerts.baselines import WarmUp
from shadow.alerts.incident import Scope
from shadow.alerts.watcher import Watcher
from shadow.comparison import Comparison
from shadow.config import Config
from shadow.server.watermark import BEGINNING
from stats.conversations import Linker
from stats.observations import Pairs
from stats.settings import GateSettings
from stats.store.client import Store
from stats.store.events import Journal
from stats.store.rows import PRODUCTION, moment
from stats.store.series import SeriesReader

THUMBS = "thumbs_down"
_RECORD = Journal("baseline", WarmUp)
# A panel is in use while it scored any of this many latest samples.
_RECENT = 200


@dataclass(frozen=True, slots=True)
class _Panel:
    panel: str


class Watches:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._watchers: dict[str, Watcher] = {}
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
    ) -> list[Watcher]:
        """Feed each watch its next batch."""
        record = await self._follow_panel(watermark, now)
        production, thumbs = await self.own(record)
        shares = 1 + bool(thumbs.watch.units) + len(comparisons)
        if record:
            read = partial(self._reader(production, config.gate, dimensions).production, record[-1].panel)
            await production.feed(read, watermark, config.drift, config.gate, shares)

        # Thumbs are read in the order of their coming, once a slip of the finger has had time to be undone.
        delay = timedelta(seconds=config.alerts.thumbs_delay)
        if now - moment(thumbs.watch.cursor) >= 2 * delay:
            until = (now - delay).replace(microsecond=0)
            await thumbs.feed(self._read_thumbs, until, config.drift, config.gate, shares)

        watchers = [production, thumbs]
        for each in comparisons:
            watcher = await self._watcher(each.id, Scope("candidate", each.candidate, each.id), BEGINNING)
            read = partial(self._reader(watcher, each.gate, each.dimensions).pairs, each.id)
            await watcher.feed(read, watermark, config.drift, each.gate, shares)
            watchers.append(watcher)
        self._watchers = {watcher.subject: watcher for watcher in watchers}
        self._linkers = {
            subject: linker for subject, linker in self._linkers.items() if subject in self._watchers
        }
        return watchers

    async def own(self, record: Sequence[WarmUp]) -> tuple[Watcher, Watcher]:
        """Production's watch and the thumbs'. No judge has a part in a thumb, so those outlast a panel."""

        async def watcher(name: str, lines: Sequence[WarmUp]) -> Watcher:
            # Naming a watch by its line of the record lets one write both end it and begin the next.
            since = lines[-1].since if lines else BEGINNING
            return await self._watcher(f"{name}:{len(lines)}", Scope("production"), since)

        return await watcher(PRODUCTION, record), await watcher(THUMBS, [each for each in record if each.by])

    async def replace(self, by: str, reason: str, now: datetime) -> None:
        async with self._recording:
            record = await self.record()
            warm_up = WarmUp(now, now, record[-1].panel if record else "", reason, by)
            await _RECORD.append(self._store, PRODUCTION, warm_up)

    async def checkpoint(self) -> None:
        for watcher in list(self._watchers.values()):
            await watcher.checkpoint()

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

    async def _watcher(self, subject: str, scope: Scope, since: datetime) -> Watcher:
        if subject not in self._watchers:
            resumed = await Watcher.resume(self._store, subject, scope, since.timestamp())
            self._watchers.setdefault(subject, resumed)
        return self._watchers[subject]

    def _reader(self, watcher: Watcher, gate: GateSettings, dimensions: Sequence[str]) -> SeriesReader:
        return SeriesReader(self._store, self._linkers.setdefault(watcher.subject, Linker(gate)), dimensions)

    async def _read_thumbs(self, since: datetime, until: datetime, limit: int) -> Pairs:
        columns = await self._store.columns("thumb_columns", since=since, until=until, limit=limit)
        times, downs, sessions = columns or ((), (), ())
        return Pairs(
            np.array(times, dtype=float),
            np.array(sessions, dtype=object),
            {THUMBS: np.array(downs, dtype=float)},
            {},
        )
