"""Serves many callers of the store with few round trips."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

from shadow.core.retry import retry_forever
from stats.store import StoreError

T = TypeVar("T")
R = TypeVar("R")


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
        result = await retry_forever(StoreError, lambda: self._serve([item for item, _ in batch]))
        for _, caller in batch:
            if not caller.cancelled():
                caller.set_result(result)
