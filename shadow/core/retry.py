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
    Each turn begins with `pause`. Once `slow_after` tries have failed in a row, the pause is half the time
    that its caller has waited, up to six times `pause`.
    """

    def __init__(self, outage: type[Exception], pause: float, slow_after: int = 0) -> None:
        self._outage = outage
        self._pause = pause
        self._slow_after = slow_after
        self._failures = 0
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
            try:
                result = await work()
            except self._outage:
                self._failures += 1
                raise
            # A first try proves nothing: it may not have needed the service.
            if last_try is not None:
                self._recovered_at, self._failures = time.monotonic(), 0
            return result

        return await retry_forever(self._outage, attempt)

    async def _await_turn(self, began: float, last_try: float) -> None:
        async with self._turn_lock:
            if self._recovered_at < last_try:
                waited = time.monotonic() - began if self._failures >= self._slow_after else 0
                await asyncio.sleep(min(max(waited / 2, self._pause), _MOST_PAUSES * self._pause))
