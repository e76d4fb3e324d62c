"""Runs queries and inserts rows, off the event loop."""

import asyncio
import threading
import time
from collections.abc import AsyncIterator, Callable, Hashable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, nullcontext
from dataclasses import fields
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, TypeVar

from clickhouse_connect.datatypes.base import ClickHouseType
from clickhouse_connect.driver import Client
from clickhouse_connect.driver.exceptions import ClickHouseError
from pydantic import TypeAdapter

from stats.store.disk import Disk, remove_old_parts
from stats.store.engine import StoreError, connector
from stats.store.memory import Memory
from stats.store.migrate import migrate
from stats.store.rows import Row
from stats.store.settings import StoreSettings

T = TypeVar("T")

_THREADS = 4
_STALL_SECONDS = 5
# Each row shape's validator is built once and kept here.
_readers: dict[type, Callable[[object], Any]] = {}


class Store:
    """A connection to ClickHouse, embedded or on a server. Values are bound, never spliced into SQL.

    Every async method raises StoreError when the engine is unreachable or rejects the call.
    """

    def __init__(
        self, settings: StoreSettings, connect: Callable[[], Client], disk: Disk | None = None
    ) -> None:
        self.settings = settings
        self._connect = connect
        self._disk = disk
        self._threads = ThreadPoolExecutor(_THREADS, "store")
        # An embedded client runs one call at a time, so each thread has its own.
        self._clients: dict[int, Client] = {}
        self._layouts: dict[str, Sequence[ClickHouseType]] = {}
        self._migrating = threading.Lock()
        self._migrated = False
        # A server has other writers, so nothing of it can be remembered.
        self.memory = None if settings.url else Memory()
        # When a call last failed or stalled.
        self.last_trouble_at = 0.0

    async def fetch(self, shape: type[T], query: str, /, **parameters: object) -> list[T]:
        """Runs a query, and reads each of its rows as `shape` by the column names."""

        def read(client: Client) -> list[T]:
            return list(map(_reader(shape), client.query(query, parameters).named_results()))

        return await self._call(read)

    async def recall(
        self, shape: type[T], tables: tuple[str, ...], query: str, /, **parameters: Hashable
    ) -> list[T]:
        """Like `fetch`, but the embedded store runs the query again only once one of `tables` has changed.

        The query must read no other table, and must not depend on the time.
        """
        results = self.memory.results(tables) if self.memory else {}
        key = (shape, query, *parameters.items())
        if key not in results:
            results[key] = await self.fetch(shape, query, **parameters)
        return list(results[key])

    async def columns(self, query: str, /, **parameters: object) -> Sequence[Sequence[Any]]:
        """Runs a query whose result is too long to read row by row. No rows give no columns."""
        return await self._call(lambda client: client.query(query, parameters).result_columns)

    async def execute(self, statement: str, /, **parameters: object) -> None:
        """Runs a statement that changes the store and returns no rows."""
        await self._write(None, lambda client: client.command(statement, parameters))

    async def insert(self, rows: Iterable[Row]) -> None:
        """Writes rows in the order given, with one insert for each run of rows of one table."""
        for table, run in groupby(rows, key=lambda row: row.table):
            await self._insert(table, list(run))

    async def check(self) -> str:
        """Connects, migrates, and returns the engine's name and version."""
        version = await self._call(lambda client: client.command("SELECT version()"))
        return f"ClickHouse {version}" + ("" if self.settings.url else ", embedded")

    async def apply_retention(self) -> None:
        """Has the engine delete text past its age. It does so lazily, so queries filter too."""
        days = self.settings.transcript_days
        expiry = f"toDateTime(captured_at) + toIntervalDay({days})"
        rules = {
            "transcripts": f"TTL {expiry}",
            # A row's own expiry is from the setting at the time, which may have been lowered since.
            "envelopes": f"TTL least(toDateTime(expires_at), {expiry})",
            # A day's shared history is needed until the last transcript of that day has expired.
            "pieces": f"TTL day + toIntervalDay({days + 1})",
        }

        def apply(client: Client) -> None:
            for table, rule in rules.items():
                if rule not in str(client.command(f"SHOW CREATE TABLE {table}")):
                    client.command(f"ALTER TABLE {table} MODIFY {rule}")

        await self._call(apply)

    async def purge(self, tables: Sequence[str]) -> None:
        """Removes the files of deleted rows, which the embedded engine would leave behind if it stopped.

        A server removes them by itself within about eight minutes.
        """
        if self._disk:
            await self._call(partial(remove_old_parts, tables=tables), writing=True)

    def close(self) -> None:
        """Cancels the queued calls, blocks until the running ones end, and closes the connections."""
        self._threads.shutdown(cancel_futures=True)
        for client in self._clients.values():
            client.close()

    async def _insert(self, table: str, rows: Sequence[Row]) -> None:
        def write(client: Client) -> None:
            names = [column.name for column in fields(rows[0])]
            if table not in self._layouts:
                self._layouts[table] = client.create_insert_context(table, names).column_types
            columns = [[getattr(row, name) for row in rows] for name in names]
            client.insert(table, columns, names, column_types=self._layouts[table], column_oriented=True)

        await self._write(table, write)

    async def _write(self, table: str | None, work: Callable[[Client], object]) -> None:
        def write(client: Client) -> None:
            # The note is made on the store's thread, which goes on even if the caller is cancelled.
            try:
                work(client)
            finally:
                if self.memory:
                    self.memory.note_write(table)

        await self._call(write, writing=True)

    async def _call(self, work: Callable[[Client], T], *, writing: bool = False) -> T:
        def run() -> T:
            client = self._client()
            with self._disk.watched(client, writing=writing) if self._disk else nullcontext():
                return work(client)

        began = time.monotonic()
        try:
            result = await asyncio.get_running_loop().run_in_executor(self._threads, run)
        except (ClickHouseError, OSError) as error:
            self.last_trouble_at = time.time()
            cause = str(error).partition("\n")[0][:300]
            raise StoreError(f"store {self.settings.url or '(embedded)'}: {cause}") from error
        if time.monotonic() - began > _STALL_SECONDS:
            self.last_trouble_at = time.time()
        return result

    def _client(self) -> Client:
        thread = threading.get_ident()
        with self._migrating:
            if thread not in self._clients:
                self._clients[thread] = self._connect()
            if not self._migrated:
                migrate(self._clients[thread])
                self._migrated = True
        return self._clients[thread]


@asynccontextmanager
async def open_store(settings: StoreSettings, data_dir: Path) -> AsyncIterator[Store]:
    """Connects and migrates on first use, so a process can start while its server is down."""
    with connector(settings, data_dir) as connect:
        store = Store(settings, connect, None if settings.url else Disk(data_dir))
        try:
            yield store
        finally:
            await asyncio.to_thread(store.close)


def _reader(shape: type[T]) -> Callable[[object], T]:
    if shape not in _readers:
        _readers[shape] = TypeAdapter(shape).validate_python
    return _readers[shape]
