"""The route that deletes the text of a session or a sample."""

from pydantic import Field

from sampler import load_salt
from sampler.queue import QueueUnavailable
from shadow.core.errors import Unavailable
from shadow.core.inputs import Input
from shadow.server.backend import Backend
from shadow.server.endpoints import Endpoints
from shadow.server.forgetting import delete_text
from shadow.storage.forgetting import Forgotten

endpoints = Endpoints()


class Subject(Input):
    key: str = Field(min_length=1, max_length=2000, description="A session key, or a sample's id.")


@endpoints.post("/forget")
async def forget(backend: Backend, given: Subject) -> Forgotten:
    """Delete the tasks, answers and judges' reasoning of a session or a sample. This cannot be undone."""
    config = backend.config
    try:
        salt = await load_salt(config.queue, config.data_dir)
    except QueueUnavailable as error:
        raise Unavailable(
            f"Nothing was deleted, since sessions cannot be found without the salt. {error}"
        ) from None
    deleted = await delete_text(backend.store, config.data_dir, salt, given.key)
    return Forgotten(deleted.had_text, tuple(deleted.samples))
