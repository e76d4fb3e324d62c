"""Keeps a journal's latest events in memory, so that paging goes on while the store is down."""

import asyncio
from typing import Generic, TypeVar

from shadow.storage.events import Journal
from stats.store import Store

T = TypeVar("T")


class CachedJournal(Generic[T]):
    """A write-behind cache of each subject's latest event."""

    def __init__(self, store: Store, journal: Journal[T]) -> None:
        self.latest: dict[str, T] = {}
        self._store = store
        self._journal = journal
        self._loaded = False
        self._unwritten: set[str] = set()
        self._writing = asyncio.Lock()

    async def load(self) -> None:
        """Reads the stored events, once. An event that is already in memory wins over a stored one."""
        if not self._loaded:
            stored = await self._journal.latest(self._store)
            self.latest, self._loaded = stored | self.latest, True

    def put(self, subject: str, event: T) -> None:
        """Sets a subject's event in memory at once. If it changed, the next flush stores it."""
        if self.latest.get(subject) != event:
            self.latest[subject] = event
            self._unwritten.add(subject)

    async def add(self, subject: str, event: T) -> None:
        """Stores an event, and only then sets it in memory. Raises StoreError."""
        await self._journal.append(self._store, subject, event)
        self.latest[subject] = event

    async def flush(self) -> None:
        """Stores the events that `put` changed. Raises StoreError, and keeps the rest for the next flush."""
        async with self._writing:
            for subject in list(self._unwritten):
                event = self.latest[subject]
                await self._journal.append(self._store, subject, event)
                if self.latest[subject] is event:
                    self._unwritten.remove(subject)
