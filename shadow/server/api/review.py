"""Routes for the review queue, which reveals an answer's side and scores only once it is labelled."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from judges import Dimension
from judges.calibration import Label
from shadow.core.errors import NotFound
from shadow.core.inputs import Input
from shadow.labels.review import (
    Blind,
    next_to_label,
    read_progress,
    redeem,
)
from shadow.labels.validation import require_dimensions
from shadow.server.backend import Backend
from shadow.server.endpoints import Endpoints
from shadow.storage.answers import AnswerKey
from shadow.storage.labels import write_labels
from shadow.storage.transcripts import Transcript
from stats.store import PRODUCTION

endpoints = Endpoints()


Name = Annotated[str, Field(min_length=1, max_length=200)]
Ticket = Annotated[str, Field(pattern=r"^[0-6]?\d{1,12}-[0-9a-f]{32}$")]


# A person's request for the next answer to label.
class Asking(Input):
    by: Name
    skip: int = Field(0, ge=0, le=1000, description="How many answers to pass over.")
    last: Ticket | None = Field(None, description="A ticket that this person has labelled, to reveal.")


# A person's scores for the answer that a ticket stands for.
class Scored(Input):
    by: Name
    ticket: Ticket
    scores: dict[str, Annotated[int, Field(ge=1, le=5)]] = Field(min_length=1)
    should_refuse: bool = False


# What a person learns after labelling: the answer's side, and the judges' scores beside their own.
@dataclass(frozen=True, slots=True)
class Revealed:
    sample: str
    # The comparison is None for production's answer.
    comparison: str | None
    given: Mapping[str, int]
    judged: Mapping[str, float | None]
    scripted: bool


@dataclass(frozen=True, slots=True)
class Review:
    item: Blind | None
    dimensions: tuple[Dimension, ...]
    # These count the answers that this person has labelled, that anyone has, and that need no more labels.
    yours: int
    labelled: int
    settled: int
    last: Revealed | None


@endpoints.get("/review")
async def read_review(backend: Backend, given: Asking) -> Review:
    """The next answer for one person to label, blind to its side and its scores."""
    progress = await read_progress(backend.store, given.by)
    item = await next_to_label(backend.store, progress, given.skip)
    last = None
    if given.last and (found := await redeem(backend.store, given.last)):
        key, text = found
        label = progress.own_labels.get((key.sample, key.side))
        if label:
            last = await _reveal(backend, key, text, label.scores)
    settled = progress.labelled - len(progress.unsettled)
    dimensions = backend.panel.rubric.dimensions
    return Review(item, dimensions, len(progress.own_labels), progress.labelled, settled, last)


@endpoints.post("/review")
async def add_review(backend: Backend, given: Scored) -> Revealed:
    """Label the answer behind a ticket, and learn its side and what the judges gave it."""
    require_dimensions("scores", given.scores, backend.panel.rubric.names)
    found = await redeem(backend.store, given.ticket)
    if not found:
        raise NotFound("ticket: that answer has expired or was forgotten. Ask for the next one.")
    item, text = found
    label = Label(f"{item.sample}:{item.side}", given.by, given.scores, given.should_refuse)
    await write_labels(backend.store, [label])
    return await _reveal(backend, item, text, given.scores)


async def _reveal(backend: Backend, item: AnswerKey, text: Transcript, given: Mapping[str, int]) -> Revealed:
    comparison = None if item.side == PRODUCTION else await backend.gates.by_id(item.side)
    is_scripted = await backend.gates.is_scripted(comparison)
    return Revealed(
        item.sample, comparison.id if comparison else None, given, text.scorecard.scores, is_scripted
    )
