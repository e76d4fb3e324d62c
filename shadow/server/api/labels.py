"""Routes for what people say about answers: reviewers' labels and users' thumbs."""

from dataclasses import dataclass
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from judges.calibration import Label
from shadow.core.inputs import Input
from shadow.labels.validation import require_storable
from shadow.server.backend import Backend
from shadow.server.endpoints import Endpoints
from shadow.server.guard import Access
from shadow.storage.labels import BATCH, LabelledAnswer, labelled_answers, write_feedback, write_labels
from shadow.storage.samples import disliked_samples

endpoints = Endpoints()

_MOST_DISLIKED = 5000

Id = Annotated[str, Field(min_length=1, max_length=200)]


def _refuse_flag(value: object) -> object:
    """Keeps `true` from being read as the worst score."""
    if isinstance(value, bool):
        raise ValueError("a score is a number from 1 to 5, not true or false")
    return value


Scores = dict[str, Annotated[int, Field(ge=1, le=5), BeforeValidator(_refuse_flag)]]


class GivenLabel(Input):
    item: str = Field(pattern=r"^[\w-]{1,64}:\w{1,64}$")
    labeller: Id
    scores: Scores = Field(min_length=1)
    should_refuse: bool = False


class Labels(Input):
    labels: list[GivenLabel] = Field(min_length=1, max_length=BATCH)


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


@endpoints.get("/labels")
async def list_labels(backend: Backend) -> list[LabelledAnswer]:
    """Every labelled answer, with what the judges made of it."""
    return await labelled_answers(backend.store)


@endpoints.post("/labels")
async def add_labels(backend: Backend, given: Labels) -> Accepted:
    """Store labels, all or none. An item is SAMPLE:production or SAMPLE:COMPARISON."""
    labels = [Label(**label.model_dump()) for label in given.labels]
    await require_storable(backend.store, labels, backend.panel.rubric.names)
    await write_labels(backend.store, labels)
    return Accepted(len(given.labels))


@endpoints.get("/feedback/down")
async def list_disliked(backend: Backend) -> list[str]:
    """The ids of the newest samples that got a thumbs down, and still have their text."""
    return await disliked_samples(backend.store, _MOST_DISLIKED)


@endpoints.post("/feedback", Access.FEEDBACK)
async def add_feedback(backend: Backend, given: Feedback) -> Accepted:
    """A user's thumb on one of production's answers. A later one replaces it."""
    key = given.response_id or given.request_id or ""
    await write_feedback(backend.store, key, is_up=given.thumbs == "up")
    return Accepted(1)
