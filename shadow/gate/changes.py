"""Tells whether anything has happened that could bring a comparison a block, or change its pace."""

import asyncio
import time
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Self

from shadow.gate.evidence import Evidence
from shadow.storage.samples import all_captured_before
from stats import closed_units
from stats.store import Store

# These tables change while no sample is finished. Heartbeats matter through the watermark.
_NOT_EVIDENCE = ("last_heartbeats", "recorders", "spend")
# What changes with time alone, such as evidence going stale, is noticed within this time.
_LONGEST_SECONDS = 300


@dataclass(frozen=True, slots=True)
class Snapshot:
    """The state of the store just before a comparison's evidence was read."""

    # None for a ClickHouse server, which other processes may change at any time.
    revision: int | None
    watermark: datetime
    taken_at: float = field(default_factory=time.monotonic)

    @classmethod
    def take(cls, store: Store, watermark: datetime) -> Self:
        return cls(store.memory.revision(ignoring=_NOT_EVIDENCE) if store.memory else None, watermark)

    async def still_holds(self, store: Store, evidence: Evidence, watermark: datetime) -> bool:
        """Returns whether reading up to `watermark` would give the same units as `evidence` has."""
        now, settings = self.take(store, watermark), evidence.comparison.gate
        if now.revision is None or now.revision != self.revision:
            return False
        # People's reviews run out with time alone.
        if settings.people.margins or now.taken_at - self.taken_at > _LONGEST_SECONDS:
            return False
        if await all_captured_before(store, self.watermark - timedelta(seconds=settings.session_idle)):
            return True
        if not await all_captured_before(store, self.watermark):
            return False
        # Every pair was read, but a conversation may have closed since.
        later_pairs = evidence.circumstances.later_pairs
        newest_pairs = evidence.pairs if later_pairs is None else later_pairs

        def count_units(until: datetime) -> int:
            return len(closed_units(newest_pairs, settings, until.timestamp()))

        return await asyncio.to_thread(lambda: count_units(self.watermark) == count_units(watermark))
