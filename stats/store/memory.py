"""What a process can know of the embedded store without asking it, since no other process writes there."""

import itertools
from collections.abc import Collection, Hashable
from typing import Any

from stats.store.rows import HeartbeatRow

_MAX_RESULTS = 200


class Memory:
    """The tables' revisions, the results of some queries, and the heartbeats that this process has heard."""

    def __init__(self) -> None:
        # Each sender's last heartbeat on each partition. An idle sender's is newer than the stored one.
        self.heartbeats: dict[tuple[str, int], HeartbeatRow] = {}
        self._next_revision = itertools.count(1)
        # None stands for a statement that may have changed any table.
        self._revisions: dict[str | None, int] = {}
        self._results: dict[tuple[str, ...], dict[Hashable, list[Any]]] = {}

    def note_write(self, table: str | None) -> None:
        """Records that a table may have changed, or with None that any may have. Any thread may call it."""
        self._revisions[table] = next(self._next_revision)
        for tables in list(self._results):
            if table is None or table in tables:
                self._results.pop(tables, None)

    def revision(self, *, ignoring: Collection[str] = ()) -> int:
        """Returns a number that grows with each write to any table but those that are ignored."""
        revisions = self._revisions.copy()
        return max((revisions[table] for table in revisions if table not in ignoring), default=0)

    def results(self, tables: tuple[str, ...]) -> dict[Hashable, list[Any]]:
        """Returns the cache for queries of these tables. The next write to one of them abandons it."""
        if len(self._results.get(tables, ())) > _MAX_RESULTS:
            self._results.pop(tables, None)
        return self._results.setdefault(tables, {})
