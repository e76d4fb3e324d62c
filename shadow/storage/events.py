"""The server's state: facts that are appended and never changed."""

from datetime import UTC, datetime
from functools import cached_property
from typing import Generic, TypeVar

from pydantic import TypeAdapter

from shadow.storage.queries import sql
from stats.store import EventRow, Store

T = TypeVar("T")

_TABLES = (EventRow.table,)


class Journal(Generic[T]):
    """A log of events of one kind and shape, each about a subject.

    Events are stored as JSON, so a new field in the shape needs a default.
    """

    def __init__(self, kind: str, shape: type[T]) -> None:
        self._kind = kind
        self._type = shape

    @cached_property
    def _shape(self) -> TypeAdapter[T]:
        """The validator, which is built on first use because that is slow."""
        return TypeAdapter(self._type)

    async def append(self, store: Store, subject: str, event: T) -> None:
        body = self._shape.dump_json(event).decode()
        await store.insert([EventRow(self._kind, subject, datetime.now(UTC), body)])

    async def about(self, store: Store, subject: str) -> list[T]:
        """Reads one subject's events, oldest first."""
        rows = await store.recall(EventRow, _TABLES, sql("events"), kind=self._kind, subject=subject)
        return [self._shape.validate_json(row.body) for row in rows]

    async def latest(self, store: Store) -> dict[str, T]:
        """Reads each subject's last event, newest first."""
        rows = await store.recall(EventRow, _TABLES, sql("latest_events"), kind=self._kind)
        return {row.subject: self._shape.validate_json(row.body) for row in rows}

    async def last(self, store: Store, subject: str) -> T | None:
        """Reads one subject's last event."""
        rows = await store.recall(EventRow, _TABLES, sql("last_event"), kind=self._kind, subject=subject)
        return self._shape.validate_json(rows[0].body) if rows else None
