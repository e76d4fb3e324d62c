"""Routes for the review queue, which reveals an answer's side and scores only once it is labelled."""

from collections import Counter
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
    Need,
    blind,
    next_to_label,
    read_progress,
    redeem,
)
from shadow.labels.validation import require_dimensions
from shadow.server.api.labels import Accepted, Scores
from shadow.server.backend import Backend
from shadow.server.endpoints import Endpoints
from shadow.storage.answers import AnswerKey
from shadow.storage.labels import write_labels, write_skip
from shadow.storage.transcripts import Transcript
from stats.store import PRODUCTION

endpoints = Endpoints()


Name = Annotated[str, Field(min_length=1, max_length=200)]
Ticket = Annotated[str, Field(pattern=r"^[0-6]?\d{1,12}-[0-9a-f]{32}$")]


# A person's request for the next answer to label.
class Asking(Input):
    by: Name
    needs: Need = Field(Need.ANY, description="Only answers that need a second person, or a third.")
    ticket: Ticket | None = Field(None, description="An answer to see again, in place of the next.")
    skip: int = Field(0, ge=0, le=1000, description="How many answers to pass over.")
    last: Ticket | None = Field(None, description="A ticket that this person has labelled, to reveal.")


class Skipped(Input):
    by: Name
    ticket: Ticket


# A person's scores for the answer that a ticket stands for.
class Scored(Skipped):
    scores: Scores = Field(min_length=1)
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
    # This person's earlier label of the item, which a new one would correct.
    given: Label | None
    # How many answers this person could give a second label, and how many a third.
    waiting: Mapping[Need, int]


@endpoints.get("/review")
async def read_review(backend: Backend, given: Asking) -> Review:
    """The next answer for one person to label, blind to its side and its scores."""
    progress = await read_progress(backend.store, given.by)
    item: Blind | None
    if given.ticket:
        key, text = await _redeem(backend, given.ticket)
        item, earlier = blind(key, text), progress.own_labels.get((key.sample, key.side))
    else:
        item, earlier = await next_to_label(backend.store, progress, given.needs, given.skip), None
    last = None
    if given.last and (found := await redeem(backend.store, given.last)):
        key, text = found
        label = progress.own_labels.get((key.sample, key.side))
        if label:
            last = await _reveal(backend, key, text, label.scores)
    counts = Counter(progress.waiting.values())
    return Review(
        item=item,
        dimensions=backend.panel.rubric.dimensions,
        yours=len(progress.own_labels),
        labelled=progress.labelled,
        settled=progress.settled,
        last=last,
        given=earlier,
        waiting={need: counts[need] for need in (Need.SECOND, Need.THIRD)},
    )


@endpoints.post("/review")
async def add_review(backend: Backend, given: Scored) -> Revealed:
    """Label the answer behind a ticket, or correct your label, and learn its side and the judges' scores."""
    require_dimensions("scores", given.scores, backend.panel.rubric.names)
    item, text = await _redeem(backend, given.ticket)
    label = Label(f"{item.sample}:{item.side}", given.by, given.scores, given.should_refuse)
    await write_labels(backend.store, [label])
    return await _reveal(backend, item, text, given.scores)


@endpoints.post("/review/skip")
async def skip_review(backend: Backend, given: Skipped) -> Accepted:
    """Skip the answer behind a ticket, so that this person is not offered it for a day."""
    if found := await redeem(backend.store, given.ticket):
        key, _ = found
        await write_skip(backend.store, given.by.casefold(), key.sample, key.side)
    return Accepted(1)


async def _redeem(backend: Backend, ticket: str) -> tuple[AnswerKey, Transcript]:
    found = await redeem(backend.store, ticket)
    if not found:
        raise NotFound("ticket: that answer has expired or was forgotten. Ask for the next one.")
    return found


async def _reveal(backend: Backend, item: AnswerKey, text: Transcript, given: Mapping[str, int]) -> Revealed:
    comparison = None if item.side == PRODUCTION else await backend.gates.by_id(item.side)
    is_scripted = await backend.gates.is_scripted(comparison)
    return Revealed(
        item.sample, comparison.id if comparison else None, given, text.scorecard.scores, is_scripted
    )
