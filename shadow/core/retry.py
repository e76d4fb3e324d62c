"""Retries work while a service is down.

The message in hand stays unacknowledged meanwhile, so the rest wait in the queue.
"""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

import structlog

Result = TypeVar("Result")

log = structlog.get_logger()

_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 15.0
_MOST_PAUSES = 6


async def retry_forever(outage: type[Exception], work: Callable[[], Awaitable[Result]]) -> Result:
    """Runs `work` until it no longer raises `outage`, with jittered exponential backoff."""
    pause = _FIRST_PAUSE
    while True:
        try:
            return await work()
        except outage as error:
            log.warning("waiting_for_service", error=str(error))
        await asyncio.sleep(random.uniform(0, pause))
        pause = min(2 * pause, _LONGEST_PAUSE)


class SharedRetry:
    """A retry policy for many callers of one service: one retries at a time, however many wait.

    They take turns, so work that can never succeed holds up nobody. A retry that succeeds releases them all.
    Each turn begins with a pause of half the time that its caller has waited, from `pause` to six times that.
    """

    def __init__(self, outage: type[Exception], pause: float) -> None:
        self._outage = outage
        self._pause = pause
        self._turn_lock = asyncio.Lock()
        self._recovered_at = 0.0

    async def run(self, work: Callable[[], Awaitable[Result]]) -> Result:
        """Runs `work`, and blocks for as long as it keeps raising the outage error."""
        began = time.monotonic()
        tried_at: float | None = None

        async def attempt() -> Result:
            nonlocal tried_at
            last_try = tried_at
            if last_try is not None:
                await self._await_turn(began, last_try)
            tried_at = time.monotonic()
            result = await work()
            # A first try proves nothing: it may not have needed the service.
            if last_try is not None:
                self._recovered_at = time.monotonic()
            return result

        return await retry_forever(self._outage, attempt)

    async def _await_turn(self, began: float, last_try: float) -> None:
        async with self._turn_lock:
            if self._recovered_at < last_try:
                waited = time.monotonic() - began
                await asyncio.sleep(min(max(waited / 2, self._pause), _MOST_PAUSES * self._pause))
