"""Deletes the text of a session or a sample."""

from dataclasses import dataclass

from pydantic import Field

from sampler.sampling import digest
from shadow.server.backend import Backend
from shadow.server.endpoints import Endpoints, Input
from shadow.server.watermark import BEGINNING
from stats.store.client import Store

endpoints = Endpoints()

# One statement for each table that holds a sample's text. Each takes `samples`, a list of ids.
_DELETIONS = ("forget_transcripts", "forget_envelopes", "forget_tool_calls", "forget_tool_steps")
_BATCH = 1000

_OUT_OF_REACH = (
    "The queue and its dead letters keep raw samples until they expire. "
    "A sample that is still queued will be stored later, so run this again once the queue has caught up.",
    "The judges' providers and the candidates have seen the text, and keep it under their own rules.",
    "Exports, reports, suite files, backups and alerts that were already sent are copies of their own.",
    "Scores, labels, slice values and the session key's digest stay, so that verdicts do not change.",
)


class Subject(Input):
    key: str = Field(min_length=1, max_length=2000, description="A session key, or a sample's id.")


@dataclass(frozen=True, slots=True)
class Forgotten:
    """`samples` counts those that still had text."""

    samples: int
    out_of_reach: tuple[str, ...] = _OUT_OF_REACH


@dataclass(frozen=True, slots=True)
class _Sample:
    id: str


@dataclass(frozen=True, slots=True)
class _Text:
    sample: str


@endpoints.post("/forget")
async def forget(backend: Backend, given: Subject) -> Forgotten:
    """Delete the tasks, answers and judges' reasoning of a session or a sample. This cannot be undone."""
    return Forgotten(await delete_text(backend.store, given.key))


async def delete_text(store: Store, key: str) -> int:
    """Returns once the text is gone, with the number of samples that had any."""
    samples = [key, *(each.id for each in await store.fetch(_Sample, "session_samples", session=digest(key)))]
    with_text = set()
    for start in range(0, len(samples), _BATCH):
        batch = samples[start : start + _BATCH]
        with_text |= set(await store.fetch(_Text, "transcript_keys", samples=batch, since=BEGINNING))
        for deletion in _DELETIONS:
            await store.execute(deletion, samples=batch)
    return len(with_text)
