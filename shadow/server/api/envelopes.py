"""The route for requests' paths and options, which `shadow replay` needs beside the pairs."""

from pydantic import Field

from shadow.core.inputs import Input
from shadow.formats.request_options import RequestOptions
from shadow.server.backend import Backend
from shadow.server.endpoints import Endpoints
from shadow.storage.request_options import read_options
from shadow.storage.times import Moment

endpoints = Endpoints()


class Samples(Input):
    samples: list[tuple[Moment, str]] = Field(max_length=1000, description="Each one's capture time and id.")


@endpoints.post("/envelopes")
async def read_envelopes(backend: Backend, given: Samples) -> dict[str, RequestOptions]:
    """Each request's redacted path and options, by sample. Those that have expired are absent."""
    return await read_options(backend.store, given.samples)
