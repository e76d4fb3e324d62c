"""Serves many callers of the store with few round trips."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

from shadow.core.retry import retry_forever
from stats.store import StoreError

Item = TypeVar("Item")
Result = TypeVar("Result")


class Batcher(Generic[Item, Result]):
    """A queue that serves its callers in batches, with one call of `serve` for each batch.

    A batch holds all that was submitted during the previous round trip and the pause after it.
    """

    def __init__(self, serve: Callable[[list[Item]], Awaitable[Result]], pause: float) -> None:
        self._serve = serve
        self._pause = pause
        self._waiting: asyncio.Queue[tuple[Item, asyncio.Future[Result]]] = asyncio.Queue()

    def submit(self, item: Item) -> asyncio.Future[Result]:
        """Queues an item, and returns a future for the result of its whole batch."""
        result = asyncio.get_running_loop().create_future()
        self._waiting.put_nowait((item, result))
        return result

    async def run(self) -> None:
        """Serves batches until it is cancelled. It retries a batch for as long as StoreError is raised."""
        while True:
            batch = [await self._waiting.get()]
            batch += [self._waiting.get_nowait() for _ in range(self._waiting.qsize())]
            await self._serve_batch(batch)
            await asyncio.sleep(self._pause)

    async def _serve_batch(self, batch: list[tuple[Item, asyncio.Future[Result]]]) -> None:
        result = await retry_forever(StoreError, lambda: self._serve([item for item, _ in batch]))
        for _, caller in batch:
            if not caller.cancelled():
                caller.set_result(result)
