"""Deletes samples' text from every table that holds it."""

from collections.abc import Sequence
from dataclasses import dataclass

from shadow.storage.answers import answers_of_samples
from shadow.storage.history import keep_only_for_others, pieces_of_samples
from shadow.storage.queries import sql
from shadow.storage.times import BEGINNING
from stats.store import Store

# Each table has a statement `forget_TABLE`, which takes `samples`, a list of ids.
_TABLES = ("transcripts", "envelopes", "tool_calls", "tool_steps", "conversations")
_BATCH = 1000


_OUT_OF_REACH = (
    "The queue and its dead letters keep raw samples until they expire. "
    "A sample that is still queued will be stored later, so run this again once the queue has caught up.",
    "The judges' providers and the candidates have seen the text, and keep it under their own rules.",
    "Exports, reports, suite files, runs saved with --out, backups and sent alerts are copies of their own.",
    "Scores, labels, slice values and the session key's digest stay, so that verdicts do not change.",
)


@dataclass(frozen=True, slots=True)
class Forgotten:
    """The result of forgetting samples. `samples` counts those that still had text."""

    samples: int
    # Every sample that the key names.
    ids: tuple[str, ...] = ()
    out_of_reach: tuple[str, ...] = _OUT_OF_REACH


async def delete_stored_text(store: Store, samples: Sequence[str]) -> set[str]:
    """Deletes the samples' text, waits until it is gone from the disk, and returns those that had any."""
    had_text = set()
    for start in range(0, len(samples), _BATCH):
        batch = list(samples[start : start + _BATCH])
        had_text |= {answer.sample for answer in await answers_of_samples(store, batch, BEGINNING)}
        await _delete_changes(store, batch)
        pieces = await pieces_of_samples(store, batch)
        # Pieces go first, since after a crash they can only be found through the samples' rows.
        await keep_only_for_others(store, pieces, batch)
        for table in _TABLES:
            await store.execute(sql(f"forget_{table}"), samples=batch)
        # Meanwhile, another sample that shares a piece may have been stored, or forgotten.
        await keep_only_for_others(store, pieces, batch)
    if samples:
        await store.purge((*_TABLES, "pieces"))
    return had_text


async def _delete_changes(store: Store, samples: list[str]) -> None:
    """Deletes the state that these samples' conversations were given outside any sample."""
    if columns := await store.columns(sql("changed_conversations"), samples=samples):
        await store.execute(sql("forget_conversation_changes"), conversations=list(columns[0]))
