"""What `shadow replay` needs beside the pairs."""

from pydantic import Field

from shadow import envelope
from shadow.envelope import Envelope
from shadow.server.api.listing import Moment
from shadow.server.backend import Backend
from shadow.server.endpoints import Endpoints, Input

endpoints = Endpoints()


class Samples(Input):
    samples: list[tuple[Moment, str]] = Field(max_length=1000, description="Each one's capture time and id.")


@endpoints.post("/envelopes")
async def read_envelopes(backend: Backend, given: Samples) -> dict[str, Envelope]:
    """Each request's redacted path and options, by sample. Those that have expired are absent."""
    return await envelope.read(backend.store, given.samples)
