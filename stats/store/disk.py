"""Keeps a full disk from damaging the embedded store.

The embedded engine ignores a write that fails for lack of space, and commits the part with its files cut
short. That loses an insert's rows, and makes the table unreadable. Loading the table again sets such a part
aside, and brings back the parts that it was merged from, which the engine keeps for eight minutes.
"""

import errno
import math
import shutil
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from clickhouse_connect.driver import Client
from clickhouse_connect.driver.exceptions import ClickHouseError

_RESERVE_MIB = 16
_RELOAD_SECONDS = 60
_PURGE_SECONDS = 60
_FULL_DISK_ERRORS = ("Code: 243.", "Code: 246.")  # NOT_ENOUGH_SPACE and CORRUPTED_DATA


class Disk:
    """A guard on the free space in the embedded store's folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock = threading.Lock()
        self._was_full = False
        self._reloaded_at = -math.inf

    @contextmanager
    def watched(self, client: Client, *, writing: bool) -> Iterator[None]:
        """Checks the free space around a call, and reloads the tables if the disk has been full.

        Raises OSError unless a write had room both before and after, so that its sender repeats it.
        """
        self._check(client, writing)
        try:
            yield
        except ClickHouseError as error:
            # The disk may have filled, and even been cleared again, since it was last checked.
            self._was_full |= any(code in str(error) for code in _FULL_DISK_ERRORS)
            raise
        if writing:
            self._check(client, writing)

    def _check(self, client: Client, writing: bool) -> None:
        full = shutil.disk_usage(self._folder).free < _RESERVE_MIB * 2**20
        with self._lock:
            self._was_full |= full
            if self._was_full and (not full or time.monotonic() - self._reloaded_at > _RELOAD_SECONDS):
                _reload_tables(client)
                self._was_full, self._reloaded_at = full, time.monotonic()
        if full and writing:
            raise OSError(errno.ENOSPC, f"Under {_RESERVE_MIB} MiB is free", str(self._folder))


def remove_old_parts(client: Client, tables: Sequence[str]) -> None:
    """Waits until the engine has removed every part that a merge or a deletion has replaced."""
    count_old_parts = (
        "SELECT count() FROM system.parts WHERE table IN {tables:Array(String)} AND _state != 'Active'"
    )
    for table in tables:
        client.command(f"ALTER TABLE {table} MODIFY SETTING old_parts_lifetime = 0")
    try:
        deadline = time.monotonic() + _PURGE_SECONDS
        while client.command(count_old_parts, {"tables": list(tables)}):
            for table in tables:
                # Dropping a partition, even one that is not there, starts the clean-up at once.
                client.command(f"ALTER TABLE {table} DROP PARTITION ID 'none'")
            if time.monotonic() > deadline:
                raise OSError(errno.EBUSY, "The files of the deleted rows are still in use. Try again")
            time.sleep(0.1)
    finally:
        for table in tables:
            client.command(f"ALTER TABLE {table} RESET SETTING old_parts_lifetime")


def _reload_tables(client: Client) -> None:
    """Detaches and attaches every table. One that an error leaves detached is attached by the next try."""
    tables = client.query(
        "SELECT name FROM system.tables WHERE database = currentDatabase() UNION ALL "
        "SELECT table FROM system.detached_tables WHERE database = currentDatabase()"
    )
    for (table,) in tables.result_rows:
        client.command("DETACH TABLE IF EXISTS {table:Identifier} SYNC", {"table": table})
        client.command("ATTACH TABLE {table:Identifier}", {"table": table})
