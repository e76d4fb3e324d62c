"""The feed of links as a SQLite file, which the processes of one machine share."""

import asyncio
import sqlite3
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from sampler.private import make_private_folder
from sampler.queue.contract import QueueUnavailable
from sampler.queue.link_feed import KEPT_LINKS, LINKS_AT_ONCE, Link, LinkFeed

T = TypeVar("T")

_POLL_SECONDS = 0.025
_SCHEMA = """
PRAGMA journal_mode = TRUNCATE;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS links (id INTEGER PRIMARY KEY AUTOINCREMENT, sent_at REAL, issued, session);
CREATE INDEX IF NOT EXISTS links_by_age ON links (sent_at);
"""


class EmbeddedLinkFeed(LinkFeed):
    """A table of the latest links, which readers poll."""

    def __init__(self, path: Path, retention: float) -> None:
        self._path, self._retention = path, retention
        self._thread = ThreadPoolExecutor(1, "links")
        self._db: sqlite3.Connection | None = None
        self._last_id = 0
        self._is_at_end = False

    async def write(self, links: Sequence[Link]) -> None:
        def insert(db: sqlite3.Connection) -> None:
            now = time.time()
            with db:
                db.executemany("INSERT INTO links VALUES (NULL, ?, ?, ?)", [(now, *link) for link in links])
                db.execute("DELETE FROM links WHERE id <= last_insert_rowid() - ?", (KEPT_LINKS,))
                db.execute("DELETE FROM links WHERE sent_at < ?", (now - self._retention,))

        await self._run(insert)

    async def read(self) -> tuple[list[Link], bool]:
        if self._is_at_end:
            await asyncio.sleep(_POLL_SECONDS)
        query = "SELECT id, issued, session FROM links WHERE id > ? ORDER BY id LIMIT ?"
        rows = await self._run(lambda db: db.execute(query, (self._last_id, LINKS_AT_ONCE)).fetchall())
        if rows:
            self._last_id = rows[-1][0]
        self._is_at_end = len(rows) < LINKS_AT_ONCE
        return [Link(issued, session) for _, issued, session in rows], self._is_at_end

    async def close(self) -> None:
        self._thread.submit(lambda: self._db.close() if self._db else None)
        self._thread.shutdown(wait=False)

    async def _run(self, work: Callable[[sqlite3.Connection], T]) -> T:
        def connected() -> T:
            self._db = self._db or _connect(self._path)
            return work(self._db)

        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, connected)
        except (sqlite3.Error, OSError) as error:
            raise QueueUnavailable(
                f"{self._path}: {error}. Check that data_dir is writable. If the file is damaged, delete it."
            ) from error


def _connect(path: Path) -> sqlite3.Connection:
    make_private_folder(path.parent)
    with suppress(FileExistsError):
        path.touch(mode=0o600, exist_ok=False)
    db = sqlite3.connect(path, timeout=5)
    db.executescript(_SCHEMA)
    return db
