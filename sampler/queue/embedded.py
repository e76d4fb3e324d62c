"""The queue as one SQLite file: one partition, any number of senders, one consumer at a time."""

import asyncio
import fcntl
import itertools
import sqlite3
import time
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import astuple
from importlib.resources import files
from pathlib import Path
from typing import TypeVar

import structlog

from sampler import codec
from sampler.codec import Encoded
from sampler.messages import Drop, Heartbeat, Message
from sampler.private import make_private_folder
from sampler.queue.contract import DeadLetter, Handler, OnDeadLetter, Queue, QueueUnavailable
from sampler.queue.dispatcher import Dispatcher
from sampler.queue.settings import QueueSettings
from sampler.settings import MIB

log = structlog.get_logger()
T = TypeVar("T")

_SCHEMA_VERSION = 1
_POLL = 0.05
_ROWS_AT_ONCE = 250


class EmbeddedQueue(Queue):
    heartbeat_interval = 1

    def __init__(self, settings: QueueSettings, path: Path) -> None:
        self._settings = settings
        self._path = path
        # SQLite blocks on locks and on the disk, so the connection lives on a thread of its own.
        self._thread = ThreadPoolExecutor(1, "queue")
        self._db: sqlite3.Connection | None = None

    async def send(self, messages: Sequence[Message | Encoded]) -> list[Drop]:
        encoded = [*map(codec.encode, messages)]

        def insert(db: sqlite3.Connection) -> list[Drop]:
            now = time.time()
            _expire(db, before=now - self._settings.retention)
            room = self._settings.max_size - _used_bytes(db)
            rows: list[tuple[float | None, str | None, bytes]] = []
            for message, data in zip(messages, encoded, strict=True):
                # Heartbeats pass a full queue: they are how its drops become known.
                if isinstance(message, Heartbeat):
                    _forget_idle_heartbeats(db, message.boot_id)
                    rows.append((None, message.boot_id, data))
                elif len(data) <= room:
                    room -= len(data)
                    rows.append((now, None, data))
            _insert(db, rows)
            return [Drop.QUEUE_FULL] * (len(messages) - len(rows))

        return await self._run(insert)

    async def consume(self, handler: Handler, *, concurrency: int, on_dead_letter: OnDeadLetter) -> None:
        finished: list[int] = []
        dispatcher = Dispatcher(
            handler,
            on_dead_letter,
            self._bury,
            concurrency,
            self._settings.in_flight_size,
            on_finished=finished.append,
        )
        while True:
            try:
                await self.check()
                with self._path.with_suffix(".lock").open("a") as lock:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    await self._feed(dispatcher, finished)
            except BlockingIOError:
                log.info("another evaluator reads this queue; standing by", path=str(self._path))
            except (QueueUnavailable, OSError) as error:
                log.warning("queue unavailable", error=str(error))
            await asyncio.sleep(2)

    async def _feed(self, dispatcher: Dispatcher, finished: list[int]) -> None:
        """Deliver rows and delete the finished ones, until cancelled."""
        last = deleted_below = 0

        async def acknowledge(below: int) -> None:
            nonlocal deleted_below
            if (ids := finished[:]) or below > deleted_below:
                await self._run(lambda db: _delete(db, ids, below))
                del finished[: len(ids)]
                deleted_below = below

        try:
            while True:
                try:
                    rows = []
                    if not dispatcher.is_backed_up(0):
                        rows = await self._run(lambda db: _read(db, after=last), write=False)  # noqa: B023
                    for last, data in rows:
                        dispatcher.add(0, last, data)
                    await acknowledge(dispatcher.committable().get(0, 0))
                    await asyncio.sleep(0 if rows else _POLL)
                except QueueUnavailable as error:
                    log.warning("queue unavailable", error=str(error))
                    await asyncio.sleep(1)
        finally:
            with suppress(QueueUnavailable):
                await acknowledge((await dispatcher.abandon()).get(0, 0))

    async def _bury(self, letter: DeadLetter, data: bytes) -> None:
        statement = "INSERT OR REPLACE INTO dead_letters VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
        await self._run(lambda db: db.execute(statement, (*astuple(letter), data)).rowcount)

    async def check(self) -> str:
        used = await self._run(_used_bytes)
        return (
            f"embedded queue {self._path}, {used / MIB:.0f} of {self._settings.max_size / MIB:.0f} MiB used"
        )

    async def backlog(self) -> int:
        query = "SELECT count(*) FROM messages WHERE boot_id IS NULL"
        return await self._run(lambda db: int(db.execute(query).fetchone()[0]), write=False)

    async def dead_letters(self) -> list[DeadLetter]:
        return await self._run(self._letters)

    async def resend(self, ids: Collection[str] | None = None) -> list[DeadLetter]:
        def move(db: sqlite3.Connection) -> list[DeadLetter]:
            letters = [letter for letter in self._letters(db) if ids is None or letter.id in ids]
            for letter in letters:
                db.execute(
                    "INSERT INTO messages (sent_at, data) SELECT ?, data FROM dead_letters WHERE id = ?",
                    (time.time(), letter.id),
                )
                db.execute("DELETE FROM dead_letters WHERE id = ?", (letter.id,))
            return letters

        return await self._run(move)

    def _letters(self, db: sqlite3.Connection) -> list[DeadLetter]:
        _expire(db, before=time.time() - self._settings.retention)
        columns = "id, reason, failed_at, partition, size, sample_id, captured_at"
        return [
            DeadLetter(*row) for row in db.execute(f"SELECT {columns} FROM dead_letters ORDER BY failed_at")
        ]

    async def close(self) -> None:
        self._thread.submit(lambda: self._db.close() if self._db else None)
        self._thread.shutdown(wait=False)

    async def _run(self, work: Callable[[sqlite3.Connection], T], *, write: bool = True) -> T:
        def transaction() -> T:
            self._db = self._db or _connect(self._path)
            with self._db:
                self._db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                return work(self._db)

        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, transaction)
        except (sqlite3.Error, OSError) as error:
            fix = (
                "Check that data_dir is writable and its disk has room. If the file is damaged, move it away"
            )
            raise QueueUnavailable(f"queue {self._path}: {error}. {fix}.") from error


def _connect(path: Path) -> sqlite3.Connection:
    make_private_folder(path.parent)
    with suppress(FileExistsError):
        path.touch(mode=0o600, exist_ok=False)
    db = sqlite3.connect(path, timeout=5, isolation_level=None)
    # Most samples would fill a page of the usual size, and each page is a system call. Old files keep theirs.
    db.execute("PRAGMA page_size = 16384")
    # Not WAL: before SQLite 3.51.3 it can lose a write when two processes write and checkpoint at once.
    db.executescript("PRAGMA journal_mode = TRUNCATE; PRAGMA secure_delete = ON")
    version = db.execute("PRAGMA user_version").fetchone()[0]
    if version > _SCHEMA_VERSION:
        raise QueueUnavailable(f"queue {path}: a newer Shadow wrote it. Upgrade, or use another data_dir.")
    if version < _SCHEMA_VERSION:
        schema = files("sampler.queue").joinpath("embedded.sql").read_text()
        db.executescript(f"BEGIN IMMEDIATE; {schema} COMMIT")
    return db


def _used_bytes(db: sqlite3.Connection) -> int:
    """Beyond an empty queue's, which has a page for the schema and one for each table and index."""
    pages = "page_count - freelist_count - (SELECT 1 + count(*) FROM sqlite_master WHERE rootpage)"
    pragmas = "pragma_page_count, pragma_freelist_count, pragma_page_size"
    return int(db.execute(f"SELECT ({pages}) * page_size FROM {pragmas}").fetchone()[0])


def _insert(db: sqlite3.Connection, rows: Sequence[tuple[object, ...]]) -> None:
    # One statement for many rows: executemany would contend for the GIL with the relay after each.
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        some = rows[start : start + _ROWS_AT_ONCE]
        values = ", ".join(["(?, ?, ?)"] * len(some))
        db.execute(
            f"INSERT INTO messages (sent_at, boot_id, data) VALUES {values}", [*itertools.chain(*some)]
        )


def _forget_idle_heartbeats(db: sqlite3.Connection, boot_id: str) -> None:
    """With no sample after it, a heartbeat says nothing that its successor does not."""
    last_sample = "SELECT coalesce(max(id), 0) FROM messages WHERE boot_id IS NULL"
    db.execute(f"DELETE FROM messages WHERE boot_id = ? AND id > ({last_sample})", (boot_id,))


def _expire(db: sqlite3.Connection, before: float) -> None:
    overdue = db.execute("SELECT id FROM messages WHERE sent_at < ? LIMIT 5000", (before,)).fetchall()
    markers = [(codec.expired_marker(), id) for (id,) in overdue]
    db.executemany("UPDATE messages SET sent_at = NULL, data = ? WHERE id = ?", markers)
    db.execute("DELETE FROM dead_letters WHERE failed_at < ?", (before,))


def _read(db: sqlite3.Connection, after: int) -> list[tuple[int, bytes]]:
    rows, size = [], 0
    cursor = db.execute(
        "SELECT id, data FROM messages WHERE id > ? ORDER BY id LIMIT ?", (after, _ROWS_AT_ONCE)
    )
    while size < 4 * MIB and (row := cursor.fetchone()):
        rows.append(row)
        size += len(row[1])
    cursor.close()
    return rows


def _delete(db: sqlite3.Connection, ids: list[int], below: int) -> None:
    db.execute("DELETE FROM messages WHERE id < ?", (below,))
    db.executemany("DELETE FROM messages WHERE id = ?", [(id,) for id in ids if id >= below])
