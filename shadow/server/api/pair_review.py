"""Routes for labelling the pairs that were drawn for `[gate.people]`. None of them reveals a side."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from judges import Dimension
from shadow.core.errors import NotFound
from shadow.core.inputs import Input
from shadow.labels.pair_review import BlindPair, PairProgress
from shadow.server.api.labels import Accepted, Scores
from shadow.server.api.review import Name
from shadow.server.backend import Backend
from shadow.server.endpoints import Endpoints

endpoints = Endpoints()

PairTicket = Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]


class AskingForPair(Input):
    by: Name
    ticket: PairTicket | None = Field(None, description="A pair to see again, in place of the next.")


class SkippedPair(Input):
    by: Name
    ticket: PairTicket


# A person's scores for both answers. One that failed gets none.
class ScoredPair(SkippedPair):
    a: Scores = Field(default_factory=dict)
    b: Scores = Field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class DrawnReview:
    item: BlindPair | None
    dimensions: tuple[Dimension, ...]
    progress: PairProgress


@endpoints.get("/review/pairs")
async def read_pair_review(backend: Backend, given: AskingForPair) -> DrawnReview:
    """The next drawn pair for one person to label, with its answers in random order."""
    review = backend.pair_review
    item = await (review.show(given.ticket, given.by) if given.ticket else review.next_for(given.by))
    progress = await review.progress(given.by)
    if progress is None:
        raise NotFound("No running comparison is gated on people's labels. Set gate.people.margins.")
    gated = item.dimensions if item else ()
    dimensions = tuple(dimension for dimension in backend.panel.rubric.dimensions if dimension.name in gated)
    return DrawnReview(item, dimensions, progress)


@endpoints.post("/review/pairs")
async def label_pair(backend: Backend, given: ScoredPair) -> Accepted:
    """Label a drawn pair, or correct your label of it."""
    await backend.pair_review.label(given.ticket, given.by, {"a": given.a, "b": given.b})
    return Accepted(1)


@endpoints.post("/review/pairs/skip")
async def skip_pair(backend: Backend, given: SkippedPair) -> Accepted:
    """Leave a drawn pair to someone else. It keeps its place in the gate."""
    await backend.pair_review.skip(given.ticket, given.by)
    return Accepted(1)
