"""Sorts and joins a log's samples on disk, so that memory does not grow with the log.

The index is a temporary SQLite file that has no name. No other process can open it, and it is gone when this
one ends, however it ends.
"""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import groupby
from typing import NamedTuple

from shadow.core.errors import UserError

_SCHEMA = """
PRAGMA journal_mode = OFF;
CREATE TABLE seen (digest TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE contents (content BLOB);
CREATE TABLE parts (kind TEXT, whole TEXT, place TEXT, content INTEGER);
CREATE TABLE samples (
    id TEXT, family TEXT, time REAL, turns INTEGER, session TEXT, thread TEXT, content INTEGER
);
CREATE INDEX samples_by_session ON samples (session) WHERE session != '';
CREATE TABLE units (rank TEXT, id TEXT, unit TEXT, unit_apart TEXT, content INTEGER);
CREATE TABLE links (id TEXT, issued TEXT PRIMARY KEY, follows TEXT) WITHOUT ROWID;
CREATE INDEX links_by_parent ON links (follows);
CREATE TABLE chains (id TEXT PRIMARY KEY, session TEXT, depth INTEGER) WITHOUT ROWID;
"""
# A chain begins at a response that is followed and follows nothing, or at an id that the log lacks.
_JOIN_CHAINS = """
INSERT OR IGNORE INTO chains
WITH RECURSIVE walk (id, issued, session, depth) AS (
    SELECT id, issued, issued, 0 FROM links WHERE follows IS NULL AND issued IN (SELECT follows FROM links)
    UNION ALL
    SELECT id, issued, follows, 1 FROM links
    WHERE follows IS NOT NULL AND follows NOT IN (SELECT issued FROM links)
    UNION ALL
    SELECT links.id, links.issued, session, depth + 1 FROM walk JOIN links ON links.follows = walk.issued
)
SELECT id, session, depth FROM walk;
UPDATE samples
SET thread = '', (family, session, turns) = (SELECT session, session, depth FROM chains WHERE id = samples.id)
WHERE id IN (SELECT id FROM chains);
"""


class Indexed(NamedTuple):
    """What is needed to find a sample's conversation. Only samples of one `family` can share one."""

    id: str
    family: str
    time: float
    turns: int
    session: str
    thread: str


class Placed(NamedTuple):
    """A sample in its unit. `unit_apart` is the unit that it has if a repeated request counts as new."""

    id: str
    unit: str
    unit_apart: str
    # What `LogIndex.content` takes.
    content: int


class ChainTurn(NamedTuple):
    """A sample's place in a chain of response ids."""

    session: str
    is_first: bool


class LogIndex:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def is_new(self, digest: str) -> bool:
        """Returns whether this is the first time that it is asked about this digest."""
        return self._database.execute("INSERT OR IGNORE INTO seen VALUES (?)", [digest]).rowcount == 1

    def add_part(self, kind: str, whole: str, place: str, content: bytes) -> None:
        """Keeps a part, such as a span, until all the parts of its whole have been read."""
        self._database.execute(
            "INSERT INTO parts VALUES (?, ?, ?, ?)", [kind, whole, place, self._keep(content)]
        )

    def wholes(self) -> Iterator[tuple[str, str, list[bytes]]]:
        """Yields each whole's kind, the place of its first part, and the contents of its parts."""
        rows = self._database.execute("SELECT kind, whole, place, content FROM parts ORDER BY 1, 2, 4")
        for (kind, _), group in groupby(rows, key=lambda row: row[:2]):
            parts = list(group)
            yield kind, parts[0][2], [self.content(part[3]) for part in parts]

    def add_sample(self, sample: Indexed, content: bytes) -> None:
        self._database.execute(
            "INSERT INTO samples VALUES (?, ?, ?, ?, ?, ?, ?)", [*sample, self._keep(content)]
        )

    def add_link(self, sample_id: str, issued: str, follows: str | None) -> None:
        """Notes the id that a sample's response issued, and the one that its request follows."""
        self._database.execute("INSERT OR IGNORE INTO links VALUES (?, ?, ?)", [sample_id, issued, follows])

    def join_chains(self) -> None:
        """Gives the samples of each chain one session, in whatever order they were added."""
        self._database.executescript(_JOIN_CHAINS)

    def chain_of(self, sample_id: str) -> ChainTurn | None:
        row = self._database.execute("SELECT session, depth FROM chains WHERE id = ?", [sample_id]).fetchone()
        return ChainTurn(row[0], row[1] == 0) if row else None

    def samples(self) -> Iterator[tuple[Indexed, int]]:
        """Yields each sample with the number of its content, family by family and in order of capture."""
        for *fields, content in self._database.execute(
            "SELECT * FROM samples ORDER BY family, time, turns, id"
        ):
            yield Indexed(*fields), content

    def place(self, ranked: Iterable[tuple[str, Placed]]) -> None:
        """Records each sample's unit with that unit's rank. Give a unit's samples in their order."""
        rows = ((rank, *placed) for rank, placed in ranked)
        self._database.executemany("INSERT INTO units VALUES (?, ?, ?, ?, ?)", rows)

    def first(self, count: int) -> list[Placed]:
        """Returns the samples of the lowest ranks."""
        query = "SELECT id, unit, unit_apart, content FROM units ORDER BY rank, rowid LIMIT ?"
        return [Placed(*row) for row in self._database.execute(query, [count])]

    def earlier_in_session(self, placed: Placed) -> Iterator[Placed]:
        """Yields the samples of the same session that came before this one, oldest first."""
        session = placed.unit.rpartition("#")[0]
        query = "SELECT id, content FROM samples WHERE session = ? AND session != '' ORDER BY time, turns, id"
        for sample_id, content in self._database.execute(query, [session]).fetchall():
            if sample_id == placed.id:
                return
            yield placed._replace(id=sample_id, content=content)

    def content(self, number: int) -> bytes:
        (content,) = self._database.execute(
            "SELECT content FROM contents WHERE rowid = ?", [number]
        ).fetchone()
        return bytes(content)

    def _keep(self, content: bytes) -> int | None:
        return self._database.execute("INSERT INTO contents VALUES (?)", [content]).lastrowid


@contextmanager
def open_log_index() -> Iterator[LogIndex]:
    """Opens an empty index. Raises UserError if it cannot be written."""
    try:
        with closing(sqlite3.connect("")) as database:
            database.executescript(_SCHEMA)
            yield LogIndex(database)
    except sqlite3.OperationalError as error:
        raise UserError(
            f"The log's temporary index cannot be written: {error}. Set TMPDIR to a folder that has room."
        ) from None
