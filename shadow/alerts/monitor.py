"""Feeds one drift watch in bounded batches, and checkpoints it to the store."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Self

from shadow.alerts.incident import Scope, Signal, SignalKey
from shadow.core.clock import CLOCK_TOLERANCE
from shadow.storage.events import Journal
from stats import Alarm, DriftSettings, GateSettings, Pairs, Watch, advance
from stats.store import Store, moment

# A reader takes `since`, `until` and the most pairs to return.
Read = Callable[[datetime, datetime, int], Awaitable[Pairs]]

BATCH = 20_000
# What a crash loses is read again from the store, so a checkpoint only has to keep that short.
_CHECKPOINT_SECONDS, _CHECKPOINT_UNITS = 600, 100_000
_WATCHES = Journal("watch", Watch)


@dataclass(slots=True)
class DriftMonitor:
    """A drift watch, together with the last checkpoint of it that was stored."""

    store: Store
    subject: str
    scope: Scope
    watch: Watch
    _saved: Watch
    _saved_at: float

    @classmethod
    async def resume(cls, store: Store, subject: str, scope: Scope, since: float) -> Self:
        """Loads the subject's last checkpoint, or starts a new watch at `since`."""
        watch = await _WATCHES.last(store, subject) or Watch(cursor=since)
        return cls(store, subject, scope, watch, watch, time.monotonic())

    @property
    def signals(self) -> list[Signal]:
        """Lists the signals that fire, and those that ended in the last batch (and may have begun in it)."""
        return [self._signal(alarm) for alarm in (*self.watch.firing, *self.watch.resolved)]

    @property
    def recoveries(self) -> dict[SignalKey, str]:
        """Describes each firing signal that has begun to recover."""
        recoveries = {}
        for alarm in self.watch.firing:
            if alarm.recovery_summary:
                recoveries[self._signal(alarm).key] = alarm.recovery_summary
        return recoveries

    async def feed(
        self,
        read: Read,
        until: datetime,
        now: datetime,
        settings: DriftSettings,
        gate: GateSettings,
        watches: int,
    ) -> None:
        """Advances the watch by at most one batch towards `until`, and saves it if a checkpoint is due.

        `watches` is how many watches share the allowance of false pages.
        """
        watch, horizon = self.watch, until.timestamp()
        if watch.cursor > now.timestamp() + CLOCK_TOLERANCE:
            # A clock ran fast. Without this, nothing would be read until the time that it showed.
            watch = self.watch = replace(watch, cursor=min(horizon, now.timestamp()), open_sessions={})
        if horizon <= watch.cursor:
            return
        pairs = await read(moment(watch.cursor), until, BATCH)
        if len(pairs) == BATCH:
            horizon = max(float(pairs.captured_at[-1]), watch.cursor + 0.001)
        watch = await asyncio.to_thread(advance, watch, pairs, horizon, settings, gate, watches)

        saved, overdue = self._saved, time.monotonic() - self._saved_at > _CHECKPOINT_SECONDS
        # An alarm is stored before an incident can name it, so that no restart takes it back.
        changed = watch.resolved or watch.firing != saved.firing or watch.baselines != saved.baselines
        if changed or watch.units - saved.units >= (1 if overdue else _CHECKPOINT_UNITS):
            await self._save(watch)
        self.watch = watch

    async def checkpoint(self) -> None:
        """Saves the watch if it has counted any units since it was last saved."""
        if self.watch.units != self._saved.units:
            await self._save(self.watch)

    async def _save(self, watch: Watch) -> None:
        await _WATCHES.append(self.store, self.subject, watch)
        self._saved, self._saved_at = watch, time.monotonic()

    def _signal(self, alarm: Alarm) -> Signal:
        return Signal(
            kind="drift",
            source=self.subject,
            metric=alarm.metric,
            slice=alarm.slice,
            expected=alarm.expected,
            observed=alarm.observed,
            units=alarm.units,
            since=moment(alarm.since),
            fired_at=moment(alarm.fired_at),
            ended_at=None if alarm.resolved_at is None else moment(alarm.resolved_at),
            severity="warning" if self.scope.comparison else "critical",
            summary=alarm.summary,
        )
