"""Counts what this evaluator spends, and admits samples while the shared daily budget lasts."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import asdict
from datetime import datetime

from judges import Usage
from sampler import Sample
from shadow.config.limits import BudgetSettings
from shadow.core.retry import retry_forever
from shadow.storage.spend import Spend, spend_since, today, total
from shadow.worker import telemetry
from shadow.worker.result_writer import ResultWriter
from stats.store import SpendRow, Store, StoreError, moment

_SYNC_SECONDS = 1


class Budget:
    def __init__(self, settings: BudgetSettings, boot_id: str, session_gap: float) -> None:
        self.settings = settings
        self._boot_id = boot_id
        self._session_gap = session_gap
        # Each recent session's last capture time, and whether it was admitted.
        self._sessions: OrderedDict[str, tuple[float, bool]] = OrderedDict()
        self._minutes: dict[tuple[datetime, str, str], Spend] = {}
        self._unwritten: set[tuple[datetime, str, str]] = set()
        self._day = today()
        self._own = self._others = Spend()
        self._synced = asyncio.Event()
        self._in_flight = self._finished = 0
        self._one_finished = asyncio.Condition()

    def charge(self, role: str, spender: str, usage: Usage, ok: bool) -> None:
        estimate = usage.tokens * self.settings.unpriced / 1e6 if usage.cost is None else 0.0
        spend = Spend(spender, role, usage.calls, int(not ok), usage.tokens, usage.cost or estimate, estimate)
        key = (moment(time.time() // 60 * 60), role, spender)
        self._minutes[key] = spend + self._minutes.get(key, Spend())
        self._unwritten.add(key)
        self._own += spend
        telemetry.CALLS.labels(role, spender, "ok" if ok else "failed").inc(usage.calls)

    def take_rows(self) -> list[SpendRow]:
        """The running totals that have grown since they were last taken."""
        rows = [SpendRow(key[0], self._boot_id, **asdict(self._minutes[key])) for key in self._unwritten]
        self._unwritten.clear()
        return rows

    @asynccontextmanager
    async def admit(self, sample: Sample) -> AsyncIterator[bool]:
        """Whether to spend on a sample. A session's later turns share the fate of its first."""
        admitted = self._recall(sample)
        if admitted is None:
            admitted = await self._has_room()
        if sample.session:
            self._sessions[sample.session] = (sample.captured_at, admitted)
            self._sessions.move_to_end(sample.session)
        self._in_flight += admitted
        try:
            yield admitted
        finally:
            self._in_flight -= admitted
            self._finished += admitted
            async with self._one_finished:
                self._one_finished.notify_all()

    async def share(self, store: Store, writer: ResultWriter) -> None:
        """For good: write down this evaluator's spending, and read the others'."""
        while True:
            if self._day != today():
                self._day, self._own, self._finished = today(), Spend(), 0
                self._minutes = {key: self._minutes[key] for key in self._unwritten}
            await writer.write(self.take_rows())
            if self._used() is not None:
                others = retry_forever(
                    StoreError, lambda: spend_since(store, self._day, except_boot=self._boot_id)
                )
                self._others = total(await others)
                self._synced.set()
            await asyncio.sleep(_SYNC_SECONDS)

    def _used(self) -> float | None:
        return (self._own + self._others).share_of(self.settings)

    def _recall(self, sample: Sample) -> bool | None:
        while (
            self._sessions and next(iter(self._sessions.values()))[0] < sample.captured_at - self._session_gap
        ):
            self._sessions.popitem(last=False)
        return self._sessions.get(sample.session or "", (0, None))[1]

    async def _has_room(self) -> bool:
        if self._used() is None:
            return True
        await self._synced.wait()
        async with self._one_finished:
            await self._one_finished.wait_for(self._can_tell)
        return (self._used() or 0) < 1

    def _can_tell(self) -> bool:
        """Not while the work in flight might use up the rest: it is reckoned at the day's mean."""
        used = self._used() or 0
        if used >= 1 or not self._in_flight:
            return True
        own = self._own.share_of(self.settings) or 0
        return self._finished > 0 and used + own / self._finished * self._in_flight < 1
