"""What people say about answers: reviewers' labels and users' thumbs."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from judges.calibration.labels import Label
from shadow.core.errors import Refusal
from shadow.server.backend import Backend
from shadow.server.endpoints import Endpoints, Input
from shadow.server.guard import Access
from shadow.storage import labels
from stats.store.rows import FeedbackRow

endpoints = Endpoints()

Id = Annotated[str, Field(min_length=1, max_length=200)]


class GivenLabel(Input):
    item: str = Field(pattern=r"^[\w-]{1,64}:\w{1,64}$")
    labeller: Id
    scores: dict[str, Annotated[int, Field(ge=1, le=5)]] = Field(min_length=1)
    should_refuse: bool = False


class Labels(Input):
    labels: list[GivenLabel] = Field(min_length=1, max_length=labels.BATCH)


class Feedback(Input):
    request_id: Id | None = None
    response_id: Id | None = None
    thumbs: Literal["up", "down"]

    @model_validator(mode="after")
    def _names_an_exchange(self) -> Self:
        if not (self.request_id or self.response_id):
            raise ValueError("give request_id or response_id")
        return self


@dataclass(frozen=True, slots=True)
class Accepted:
    accepted: int


@dataclass(frozen=True, slots=True)
class _Sample:
    id: str


@endpoints.get("/labels")
async def list_labels(backend: Backend) -> list[labels.LabelledAnswer]:
    """Every labelled answer, with what the judges made of it."""
    return await labels.read(backend.store)


@endpoints.post("/labels")
async def add_labels(backend: Backend, given: Labels) -> Accepted:
    """Store labels, all or none. An item is SAMPLE:production or SAMPLE:COMPARISON."""
    samples = [label.item.partition(":")[0] for label in given.labels]
    known = {each.id for each in await backend.store.fetch(_Sample, "known_samples", ids=samples)}
    dimensions = backend.panel.rubric.names
    for sample, label in zip(samples, given.labels, strict=True):
        if sample not in known:
            raise Refusal(400, f"{label.item}: no such sample is stored.")
        if unknown := [name for name in label.scores if name not in dimensions]:
            raise Refusal(
                400, f"{label.item}: the rubric has no {unknown[0]}. It has {', '.join(dimensions)}."
            )
    await labels.write(backend.store, [Label(**label.model_dump()) for label in given.labels])
    return Accepted(len(given.labels))


@endpoints.post("/feedback", Access.FEEDBACK)
async def add_feedback(backend: Backend, given: Feedback) -> Accepted:
    """A user's thumb on one of production's answers. A later one replaces it."""
    key = given.response_id or given.request_id or ""
    await backend.store.insert([FeedbackRow(key, datetime.now(UTC), given.thumbs == "up")])
    return Accepted(1)
