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
from sampler.queue.idle_heartbeats import IdleHeartbeats
from sampler.queue.settings import QueueSettings
from sampler.settings import MIB

log = structlog.get_logger()
T = TypeVar("T")

_SCHEMA_VERSION = 1
# The pause between two reads doubles for as long as no message comes or is finished.
_FIRST_PAUSE, _LONGEST_PAUSE = 0.025, 0.25
_ROWS_AT_ONCE = 250


class EmbeddedQueue(Queue):
    """A queue in a SQLite file. A file lock admits one consumer, and any others stand by."""

    heartbeat_interval = 1

    def __init__(self, settings: QueueSettings, path: Path) -> None:
        self._settings = settings
        self._path = path
        # SQLite blocks on locks and on the disk, so the connection lives on a thread of its own.
        self._thread = ThreadPoolExecutor(1, "queue")
        self._db: sqlite3.Connection | None = None
        self._idle_heartbeats = IdleHeartbeats(path)
        self._last_sent: Heartbeat | None = None

    async def send(self, messages: Sequence[Message | Encoded]) -> list[Drop]:
        encoded = [*map(codec.encode, messages)]
        heartbeat = messages[0] if len(messages) == 1 and isinstance(messages[0], Heartbeat) else None

        def insert(db: sqlite3.Connection) -> list[Drop]:
            now = time.time()
            _expire(db, before=now - self._settings.retention)
            if heartbeat and heartbeat.repeats(self._last_sent) and _is_empty(db):
                self._idle_heartbeats.write(heartbeat.boot_id, encoded[0])
                return []
            room = self._settings.max_size - _used_bytes(db)
            rows: list[tuple[float | None, str | None, bytes]] = []
            for message, data in zip(messages, encoded, strict=True):
                # Heartbeats are stored even when the queue is full, because they report its drops.
                if isinstance(message, Heartbeat):
                    self._idle_heartbeats.withdraw(message.boot_id)
                    _delete_superseded_heartbeats(db, message.boot_id)
                    rows.append((None, message.boot_id, data))
                elif len(data) <= room:
                    room -= len(data)
                    rows.append((now, None, data))
            _insert(db, rows)
            return [Drop.QUEUE_FULL] * (len(messages) - len(rows))

        refused = await self._transact(insert)
        self._last_sent = heartbeat
        return refused

    async def consume(self, handler: Handler, *, concurrency: int, on_dead_letter: OnDeadLetter) -> None:
        finished: list[int] = []
        dispatcher = Dispatcher(
            handler,
            on_dead_letter,
            self._store_dead_letter,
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
        last_id = deleted_below = 0
        pause = _FIRST_PAUSE

        def read(db: sqlite3.Connection) -> tuple[list[Heartbeat], list[tuple[int, bytes]]]:
            # Idle heartbeats are read first and handled first, because any row is newer than they are.
            return self._idle_heartbeats.read_new(), _read(db, after=last_id)

        async def acknowledge(below: int) -> None:
            nonlocal deleted_below
            ids = finished[:]
            if ids or below > deleted_below:
                await self._transact(lambda db: _delete(db, ids, below))
                del finished[: len(ids)]
                deleted_below = below

        try:
            while True:
                try:
                    rows: list[tuple[int, bytes]] = []
                    if not dispatcher.is_backed_up(0):
                        heartbeats, rows = await self._transact(read, write=False)
                        await dispatcher.handle_now(0, heartbeats)
                    for last_id, data in rows:
                        dispatcher.add(0, last_id, data)
                    pause = _FIRST_PAUSE if rows or finished else min(2 * pause, _LONGEST_PAUSE)
                    await acknowledge(dispatcher.committable().get(0, 0))
                    await asyncio.sleep(0 if rows else pause)
                except QueueUnavailable as error:
                    log.warning("queue unavailable", error=str(error))
                    await asyncio.sleep(1)
        finally:
            with suppress(QueueUnavailable):
                await acknowledge((await dispatcher.abandon()).get(0, 0))

    async def _store_dead_letter(self, letter: DeadLetter, data: bytes) -> None:
        statement = "INSERT OR REPLACE INTO dead_letters VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
        await self._transact(lambda db: db.execute(statement, (*astuple(letter), data)).rowcount)

    async def check(self) -> str:
        used = await self._transact(_used_bytes)
        return (
            f"embedded queue {self._path}, {used / MIB:.0f} of {self._settings.max_size / MIB:.0f} MiB used"
        )

    async def backlog(self) -> int:
        query = "SELECT count(*) FROM messages WHERE boot_id IS NULL"
        return await self._transact(lambda db: int(db.execute(query).fetchone()[0]), write=False)

    async def dead_letters(self) -> list[DeadLetter]:
        return await self._transact(self._read_dead_letters)

    async def resend(self, ids: Collection[str] | None = None) -> list[DeadLetter]:
        def move(db: sqlite3.Connection) -> list[DeadLetter]:
            letters = [letter for letter in self._read_dead_letters(db) if ids is None or letter.id in ids]
            for letter in letters:
                db.execute(
                    "INSERT INTO messages (sent_at, data) SELECT ?, data FROM dead_letters WHERE id = ?",
                    (time.time(), letter.id),
                )
                db.execute("DELETE FROM dead_letters WHERE id = ?", (letter.id,))
            return letters

        return await self._transact(move)

    def _read_dead_letters(self, db: sqlite3.Connection) -> list[DeadLetter]:
        _expire(db, before=time.time() - self._settings.retention)
        columns = "id, reason, failed_at, partition, size, sample_id, captured_at"
        return [
            DeadLetter(*row) for row in db.execute(f"SELECT {columns} FROM dead_letters ORDER BY failed_at")
        ]

    async def close(self) -> None:
        self._thread.submit(lambda: self._db.close() if self._db else None)
        self._thread.shutdown(wait=False)

    async def _transact(self, work: Callable[[sqlite3.Connection], T], *, write: bool = True) -> T:
        """Run `work` in one transaction on the connection's thread. Raises QueueUnavailable if that fails."""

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
    # Most samples would fill a page of the default size, and each page costs a system call. An existing file
    # keeps its page size.
    db.execute("PRAGMA page_size = 16384")
    # WAL mode is avoided: before SQLite 3.51.3 it can lose a write when two processes write and checkpoint at
    # once.
    db.executescript("PRAGMA journal_mode = TRUNCATE; PRAGMA secure_delete = ON")
    version = db.execute("PRAGMA user_version").fetchone()[0]
    if version > _SCHEMA_VERSION:
        raise QueueUnavailable(f"queue {path}: a newer Shadow wrote it. Upgrade, or use another data_dir.")
    if version < _SCHEMA_VERSION:
        schema = files("sampler.queue").joinpath("embedded.sql").read_text()
        db.executescript(f"BEGIN IMMEDIATE; {schema} COMMIT")
    return db


def _used_bytes(db: sqlite3.Connection) -> int:
    """Return the bytes in use beyond those of an empty queue.

    An empty queue has one page for the schema, and one for each table and index.
    """
    pages = "page_count - freelist_count - (SELECT 1 + count(*) FROM sqlite_master WHERE rootpage)"
    pragmas = "pragma_page_count, pragma_freelist_count, pragma_page_size"
    return int(db.execute(f"SELECT ({pages}) * page_size FROM {pragmas}").fetchone()[0])


def _is_empty(db: sqlite3.Connection) -> bool:
    return db.execute("SELECT 1 FROM messages LIMIT 1").fetchone() is None


def _insert(db: sqlite3.Connection, rows: Sequence[tuple[object, ...]]) -> None:
    # One statement inserts many rows, because executemany would contend with the relay for the GIL after each
    # row.
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        batch = rows[start : start + _ROWS_AT_ONCE]
        values = ", ".join(["(?, ?, ?)"] * len(batch))
        db.execute(
            f"INSERT INTO messages (sent_at, boot_id, data) VALUES {values}", [*itertools.chain(*batch)]
        )


def _delete_superseded_heartbeats(db: sqlite3.Connection, boot_id: str) -> None:
    """Delete a process's heartbeats that no sample follows, since its next heartbeat says all they do."""
    last_sample = "SELECT coalesce(max(id), 0) FROM messages WHERE boot_id IS NULL"
    db.execute(f"DELETE FROM messages WHERE boot_id = ? AND id > ({last_sample})", (boot_id,))


def _expire(db: sqlite3.Connection, before: float) -> None:
    """Replace overdue messages with markers, so that their loss is counted, and delete old dead letters."""
    overdue = db.execute("SELECT id FROM messages WHERE sent_at < ? LIMIT 5000", (before,)).fetchall()
    markers = [(codec.expired_marker(), row_id) for (row_id,) in overdue]
    db.executemany("UPDATE messages SET sent_at = NULL, data = ? WHERE id = ?", markers)
    db.execute("DELETE FROM dead_letters WHERE failed_at < ?", (before,))


def _read(db: sqlite3.Connection, after: int) -> list[tuple[int, bytes]]:
    """Return the id and the data of the rows that follow `after`, up to a limit in count and in bytes."""
    rows, size = [], 0
    cursor = db.execute(
        "SELECT id, data FROM messages WHERE id > ? ORDER BY id LIMIT ?", (after, _ROWS_AT_ONCE)
    )
    while size < 4 * MIB:
        row = cursor.fetchone()
        if row is None:
            break
        rows.append(row)
        size += len(row[1])
    cursor.close()
    return rows


def _delete(db: sqlite3.Connection, ids: list[int], below: int) -> None:
    """Delete every row whose id is less than `below`, and the finished rows in `ids` beyond it."""
    db.execute("DELETE FROM messages WHERE id < ?", (below,))
    db.executemany("DELETE FROM messages WHERE id = ?", [(row_id,) for row_id in ids if row_id >= below])
