"""The evaluator's way to the store: many callers, few round trips, and patience when it is down."""

import asyncio
from collections.abc import Sequence
from datetime import datetime

from sampler import Sample
from shadow.core.batcher import Batcher
from shadow.storage.history import insert_results
from shadow.storage.samples import finished_samples
from stats.store import Row, Store, moment


class ResultWriter:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._lookups = Batcher(self._finished, pause=0.1)
        self._writes = Batcher(self._insert, pause=0.25)

    async def stored_at(self, sample: Sample) -> float | None:
        """Returns the capture time of a finished sample with this one's id, if there is one."""
        captured_at = (await self._lookups.submit(sample)).get(sample.id)
        return captured_at.timestamp() if captured_at else None

    async def write(self, rows: Sequence[Row]) -> None:
        """Returns once the rows are on disk."""
        if rows:
            await self._writes.submit(rows)

    async def run(self) -> None:
        await asyncio.gather(self._lookups.run(), self._writes.run())

    async def _finished(self, samples: list[Sample]) -> dict[str, datetime]:
        since = moment(min(sample.captured_at - sample.repeats_within for sample in samples) - 1)
        until = moment(max(sample.captured_at + sample.repeats_within for sample in samples) + 1)
        return await finished_samples(self._store, [sample.id for sample in samples], since, until)

    async def _insert(self, batches: list[Sequence[Row]]) -> None:
        await insert_results(self._store, (row for batch in batches for row in batch))
