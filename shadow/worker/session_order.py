"""Lets a session's turns through one at a time, in the order in which they were captured."""

import asyncio
import time
from bisect import insort
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from operator import itemgetter
from weakref import WeakValueDictionary

from sampler import Sample
from sampler.queue import Delivery

# Two proxy workers can queue turns out of order, if those ended less than this far apart.
_LONGEST_SWAP = 0.5
# In a backlog both are there already, and the other needs only a moment to be delivered.
_SHORTEST_WAIT = 0.02


class _Session:
    def __init__(self) -> None:
        self._is_busy = False
        # The turns that have not yet been let through: each one's capture time, and what wakes it.
        self._waiting: list[tuple[float, asyncio.Event]] = []

    @asynccontextmanager
    async def turn(self, sample: Sample) -> AsyncIterator[None]:
        woken = asyncio.Event()
        place = (sample.captured_at, woken)
        insort(self._waiting, place, key=itemgetter(0))
        try:
            if sample.session:
                age = max(time.time() - sample.captured_at - sample.response.latency, 0)
                await asyncio.sleep(max(_LONGEST_SWAP - age, _SHORTEST_WAIT))
            while self._is_busy or self._waiting[0] is not place:
                woken.clear()
                await woken.wait()
        finally:
            self._waiting.remove(place)
            self._wake_next()
        self._is_busy = True
        try:
            yield
        finally:
            self._is_busy = False
            self._wake_next()

    def _wake_next(self) -> None:
        if self._waiting:
            self._waiting[0][1].set()


class SessionOrder:
    def __init__(self) -> None:
        self._sessions: WeakValueDictionary[str, _Session] = WeakValueDictionary()

    @asynccontextmanager
    async def turn(self, sample: Sample, delivery: Delivery) -> AsyncIterator[None]:
        """Waits until the session's earlier turns that have been delivered have left their own `turn`."""
        is_first = sample.key not in self._sessions
        session = self._sessions.setdefault(sample.key, _Session())
        async with AsyncExitStack() as held:
            waiting = held.enter_async_context(session.turn(sample))
            # One session's queued turns must not take every slot.
            await (waiting if is_first else delivery.wait_aside(waiting))
            yield
