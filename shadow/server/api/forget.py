"""Deletes the text of a session or a sample."""

from dataclasses import dataclass

from pydantic import Field

from sampler.queue import QueueUnavailable
from sampler.salt import load_salt
from shadow.core.errors import Refusal
from shadow.server.backend import Backend
from shadow.server.endpoints import Endpoints, Input
from shadow.server.forgetting import delete_text

endpoints = Endpoints()

_OUT_OF_REACH = (
    "The queue and its dead letters keep raw samples until they expire. "
    "A sample that is still queued will be stored later, so run this again once the queue has caught up.",
    "The judges' providers and the candidates have seen the text, and keep it under their own rules.",
    "Exports, reports, suite files, runs saved with --out, backups and sent alerts are copies of their own.",
    "Scores, labels, slice values and the session key's digest stay, so that verdicts do not change.",
)


class Subject(Input):
    key: str = Field(min_length=1, max_length=2000, description="A session key, or a sample's id.")


@dataclass(frozen=True, slots=True)
class Forgotten:
    """`samples` counts those that still had text."""

    samples: int
    # Every sample that the key names.
    ids: tuple[str, ...] = ()
    out_of_reach: tuple[str, ...] = _OUT_OF_REACH


@endpoints.post("/forget")
async def forget(backend: Backend, given: Subject) -> Forgotten:
    """Delete the tasks, answers and judges' reasoning of a session or a sample. This cannot be undone."""
    config = backend.config
    try:
        salt = await load_salt(config.queue, config.data_dir)
    except QueueUnavailable as error:
        raise Refusal(
            503, f"Nothing was deleted, since sessions cannot be found without the salt. {error}"
        ) from None
    deleted = await delete_text(backend.store, config.data_dir, salt, given.key)
    return Forgotten(deleted.had_text, tuple(deleted.samples))
