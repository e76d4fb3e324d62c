"""The evaluator's way to the store: many callers, few round trips, and patience when it is down."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from sampler.messages import Sample
from shadow.evaluator.outages import patiently
from stats.store.client import Store
from stats.store.engine import StoreError
from stats.store.rows import Row, SampleRow, moment

T = TypeVar("T")
R = TypeVar("R")


class Ledger:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._lookups = Batcher(self._finished, pause=0.1)
        self._writes = Batcher(self._insert, pause=0.25)

    async def has(self, sample: Sample) -> bool:
        """Whether an earlier delivery of this sample was finished."""
        return sample.id in await self._lookups.submit(sample)

    async def write(self, rows: Sequence[Row]) -> None:
        """Returns once the rows are on disk."""
        if rows:
            await self._writes.submit(rows)

    async def run(self) -> None:
        await asyncio.gather(self._lookups.run(), self._writes.run())

    async def _finished(self, samples: list[Sample]) -> set[str]:
        times = [sample.captured_at for sample in samples]
        window = {"since": moment(min(times) - 1), "until": moment(max(times) + 1)}
        rows = await self._store.fetch(_Id, "finished_samples", ids=[each.id for each in samples], **window)
        return {row.id for row in rows}

    async def _insert(self, batches: list[Sequence[Row]]) -> None:
        # A sample's own row says that it is finished, so it goes in after all the others.
        rows = (row for batch in batches for row in batch)
        await self._store.insert(sorted(rows, key=lambda row: (isinstance(row, SampleRow), row.table)))


@dataclass(frozen=True, slots=True)
class _Id:
    id: str


class Batcher(Generic[T, R]):
    """Serves all who called during one round trip, and the pause after it, with the next one."""

    def __init__(self, serve: Callable[[list[T]], Awaitable[R]], pause: float) -> None:
        self._serve = serve
        self._pause = pause
        self._waiting: asyncio.Queue[tuple[T, asyncio.Future[R]]] = asyncio.Queue()

    def submit(self, item: T) -> asyncio.Future[R]:
        result = asyncio.get_running_loop().create_future()
        self._waiting.put_nowait((item, result))
        return result

    async def run(self) -> None:
        while True:
            batch = [await self._waiting.get()]
            batch += [self._waiting.get_nowait() for _ in range(self._waiting.qsize())]
            await self._settle(batch)
            await asyncio.sleep(self._pause)

    async def _settle(self, batch: list[tuple[T, asyncio.Future[R]]]) -> None:
        result = await patiently(StoreError, lambda: self._serve([item for item, _ in batch]))
        for _, caller in batch:
            if not caller.cancelled():
                caller.set_result(result)
