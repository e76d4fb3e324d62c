"""Stores the history of a conversation once, where every turn's transcript and request would repeat it."""

import asyncio
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import TypeVar

from pydantic_core import from_json, to_json

from shadow.storage.pieces import History, PieceKey, Reference, messages_of
from shadow.storage.queries import sql
from stats import Thread
from stats.store import EnvelopeRow, PairRow, PieceRow, Row, SampleRow, Store, TranscriptRow

TextRow = TypeVar("TextRow", TranscriptRow, EnvelopeRow)
Pieces = dict[PieceKey, PieceRow]

# The `format` of a row whose messages are in pieces.
_SHARED = 2
# A shorter text takes less room in its own row.
_SHORTEST_SHARED = 2048
# A server takes at most 128 KiB for a query's parameter.
_KEYS_PER_QUERY = 2500


@dataclass(frozen=True, slots=True)
class _Key:
    history: str
    id: int


async def insert_results(store: Store, rows: Iterable[Row]) -> None:
    """Writes the rows of samples and pairs, and only those pieces of their history that the store lacks.

    Pieces go in after the rows that refer to them, so that a crash leaves none that `forget` cannot find.
    A sample's own row says that it is finished, so it goes in last.
    """
    rows, pieces = await asyncio.to_thread(_with_references, sorted(rows, key=lambda row: row.table))
    await store.insert(row for row in rows if not isinstance(row, SampleRow))
    stored = await _find(store, "stored_pieces", pieces)
    await store.insert(piece for key, piece in pieces.items() if key not in stored)
    await store.insert(row for row in rows if isinstance(row, SampleRow))


async def with_history(store: Store, rows: Sequence[TextRow]) -> list[TextRow]:
    """Puts their messages back into rows that were read. A row whose history is gone is left out."""
    keys = {(row.history, piece_id) for row in rows for piece_id in row.pieces}
    if not keys:
        return list(rows)
    pieces = await _read(store, keys)
    return await asyncio.to_thread(lambda: list(_restored(rows, pieces)))


async def pieces_of_samples(store: Store, samples: list[str]) -> Pieces:
    """Reads every piece that these samples refer to, or may have referred to before their text expired."""
    keys = await store.fetch(_Key, sql("sample_pieces"), samples=samples)
    rows = await store.fetch(SampleRow, sql("samples_by_id"), samples=samples)
    histories = {History(_conversation(row), row.captured_at).name for row in rows}
    keys += await store.fetch(_Key, sql("orphaned_pieces"), histories=sorted(histories))
    return await _read(store, {(key.history, key.id) for key in keys})


async def keep_only_for_others(store: Store, pieces: Pieces, samples: list[str]) -> None:
    """Leaves in the store exactly those of the pieces that a sample other than these refers to."""
    needed = await _find(store, "needed_pieces", pieces, samples=samples)
    needed |= _members(pieces[key] for key in needed) & pieces.keys()
    stored = await _find(store, "stored_pieces", pieces)
    await store.insert(pieces[key] for key in needed - stored)
    # Groups go last, since after a crash their members can only be found through them.
    unneeded = sorted(stored - needed, key=lambda key: bool(pieces[key].members))
    for keys in _in_batches(unneeded):
        await store.execute(sql("forget_pieces"), **keys)


def _with_references(rows: Sequence[Row]) -> tuple[list[Row], Pieces]:
    """Returns the rows with references in place of their messages, and the pieces that those name."""
    conversations = {}
    for row in rows:
        if isinstance(row, SampleRow | PairRow):
            conversations[row.id if isinstance(row, SampleRow) else row.sample] = _conversation(row)
    pieces: Pieces = {}
    shortened = []
    for row in rows:
        if isinstance(row, TranscriptRow | EnvelopeRow) and conversations.get(row.sample):
            row = _with_reference(row, History(conversations[row.sample], row.captured_at), pieces)
        shortened.append(row)
    return shortened, pieces


def _conversation(row: SampleRow | PairRow) -> str:
    """Names a row's conversation by its session, or else by its opening. One that stands alone has none."""
    return Thread.decode(row.thread).opening if row.thread else row.session


def _with_reference(row: TranscriptRow | EnvelopeRow, history: History, pieces: Pieces) -> Row:
    if isinstance(row, TranscriptRow) and len(row.task) >= _SHORTEST_SHARED:
        task = from_json(row.task, cache_strings="keys")
        reference = history.cut((to_json(turn).decode() for turn in task["turns"]), pieces)
        rest = to_json(task | {"turns": []}).decode()
        return replace(row, task=rest, format=_SHARED, **asdict(reference))
    if isinstance(row, EnvelopeRow) and len(row.envelope) >= _SHORTEST_SHARED:
        reference = history.cut(_around_objects(row.envelope), pieces)
        return replace(row, envelope="", format=_SHARED, **asdict(reference))
    return row


def _around_objects(request: str) -> list[str]:
    """Splits JSON that has no line breaks around the objects of every array, since any may hold messages."""
    return request.replace("[{", "[\n{").replace("},{", "}\n,{").replace("}]", "}\n]").split("\n")


def _restored(rows: Sequence[TextRow], pieces: Mapping[PieceKey, PieceRow]) -> Iterator[TextRow]:
    for row in rows:
        messages = messages_of(Reference(row.history, row.pieces, row.placeholders), pieces)
        if not row.pieces:
            yield row
        elif messages is None:
            continue
        elif isinstance(row, TranscriptRow):
            yield replace(row, task=row.task.replace('"turns":[]', f'"turns":[{",".join(messages)}]', 1))
        else:
            yield replace(row, envelope="".join(messages))


async def _read(store: Store, keys: Collection[PieceKey]) -> Pieces:
    """Reads these pieces, and the members of those that are groups."""
    pieces = await _fetch(store, keys)
    return pieces | await _fetch(store, _members(pieces.values()) - pieces.keys())


def _members(pieces: Iterable[PieceRow]) -> set[PieceKey]:
    return {(piece.history, member) for piece in pieces for member in piece.members}


async def _fetch(store: Store, keys: Collection[PieceKey]) -> Pieces:
    pieces = {}
    for batch in _in_batches(sorted(keys)):
        for piece in await store.fetch(PieceRow, sql("pieces"), **batch):
            pieces[piece.history, piece.id] = piece
    return pieces


async def _find(store: Store, query: str, keys: Collection[PieceKey], **parameters: object) -> set[PieceKey]:
    """Returns those of the keys that a query selects."""
    found: set[PieceKey] = set()
    for batch in _in_batches(sorted(keys)):
        found.update(zip(*await store.columns(sql(query), **batch, **parameters), strict=True))
    return found.intersection(keys)


def _in_batches(keys: Sequence[PieceKey]) -> Iterator[dict[str, object]]:
    """Yields the keys as the parameters `histories` and `ids`, a query's worth at a time."""
    for start in range(0, len(keys), _KEYS_PER_QUERY):
        histories, ids = zip(*keys[start : start + _KEYS_PER_QUERY], strict=True)
        yield {"histories": sorted(set(histories)), "ids": list(ids)}
