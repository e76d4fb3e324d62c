"""The review queue. Nothing that a labeller is handed tells the side, the scores or why it was chosen."""

import hashlib
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Annotated, TypeVar

from pydantic import Field

from judges.calibration.labels import Label, resolve
from judges.rubric import Dimension
from judges.transcript import Answer, Step, Task
from judges.voting import draw
from shadow.core.errors import Refusal
from shadow.server.api.pairs import scripted
from shadow.server.backend import Backend
from shadow.server.endpoints import Endpoints, Input
from shadow.storage import labels, transcripts
from shadow.storage.listing import kept_since, milliseconds
from shadow.storage.transcripts import Transcript
from stats.store.client import Store
from stats.store.rows import PRODUCTION, LabelRow, moment

endpoints = Endpoints()

T = TypeVar("T")

# The queries that feed the queue, and the one that finds what needs another labeller.
_SOURCES, _AGAIN = ("review_doubts", "review_thumbs", "review_random"), "transcript_keys"
_PER_SOURCE = 250
_READ_AT_ONCE = 10
# What stands in for production in a suite's run that has no baseline.
_NOTHING = Answer()

Name = Annotated[str, Field(min_length=1, max_length=200)]
Ticket = Annotated[str, Field(pattern=r"^[0-6]?\d{1,12}-[0-9a-f]{32}$")]


class Asking(Input):
    by: Name
    skip: int = Field(0, ge=0, le=1000, description="How many answers to pass over.")
    last: Ticket | None = Field(None, description="A ticket that this person has labelled, to reveal.")


class Scored(Input):
    by: Name
    ticket: Ticket
    scores: dict[str, Annotated[int, Field(ge=1, le=5)]] = Field(min_length=1)
    should_refuse: bool = False


@dataclass(frozen=True, slots=True)
class Blind:
    ticket: str
    task: Task
    answer: Answer


@dataclass(frozen=True, slots=True)
class Revealed:
    sample: str
    # None for production's answer.
    comparison: str | None
    given: Mapping[str, int]
    judged: Mapping[str, float | None]
    scripted: bool


@dataclass(frozen=True, slots=True)
class Review:
    item: Blind | None
    dimensions: tuple[Dimension, ...]
    # Answers that this person has labelled, that anyone has, and that need no further labeller.
    yours: int
    labelled: int
    settled: int
    last: Revealed | None


@dataclass(frozen=True, slots=True)
class _Item:
    captured_at: datetime
    sample: str
    side: str

    @property
    def ticket(self) -> str:
        """Finds the answer again after a restart, and shows neither its sample nor its side."""
        name = hashlib.blake2b(f"{self.sample}:{self.side}".encode(), digest_size=16).hexdigest()
        return f"{milliseconds(self.captured_at)}-{name}"


@endpoints.get("/review")
async def read_review(backend: Backend, given: Asking) -> Review:
    """The next answer for one person to label, blind to its side and its scores."""
    store, items = backend.store, defaultdict(list)
    for row in await store.fetch(LabelRow, "labels"):
        items[row.sample, row.side].append(Label("", row.labeller, row.scores))
    me = given.by.casefold()
    mine = {key: label for key, each in items.items() for label in each if label.labeller.casefold() == me}
    unsettled = {key for key, each in items.items() if resolve(each).needs_labeller}

    # Whoever has been told the side of one answer to a task could infer that of the other.
    seen = {sample for sample, _ in mine}
    waiting = [key for key in items if key in unsettled and key[0] not in seen]
    item, skip, passed = None, given.skip, set()
    async for batch in _queue(store, waiting[-_PER_SOURCE:], f"{me}:{len(mine)}"):
        readable = await _blind(store, [e for e in batch if e.sample not in seen and e not in passed])
        passed.update(batch)
        if skip < len(readable):
            item = readable[skip]
            break
        skip -= len(readable)

    last = None
    if given.last and (found := await _find(store, given.last)):
        labelled, text = found
        if label := mine.get((labelled.sample, labelled.side)):
            last = await _reveal(backend, labelled, text, label.scores)
    return Review(
        item, backend.panel.rubric.dimensions, len(mine), len(items), len(items) - len(unsettled), last
    )


@endpoints.post("/review")
async def add_review(backend: Backend, given: Scored) -> Revealed:
    """Label the answer behind a ticket, and learn its side and what the judges gave it."""
    names = backend.panel.rubric.names
    if unknown := [name for name in given.scores if name not in names]:
        raise Refusal(400, f"scores: the rubric has no {unknown[0]}. It has {', '.join(names)}.")
    if not (found := await _find(backend.store, given.ticket)):
        raise Refusal(404, "ticket: that answer has expired or was forgotten. Ask for the next one.")
    item, text = found
    label = Label(f"{item.sample}:{item.side}", given.by, given.scores, given.should_refuse)
    await labels.write(backend.store, [label])
    return await _reveal(backend, item, text, given.scores)


async def _queue(store: Store, unsettled: list[tuple[str, str]], turn: str) -> AsyncIterator[list[_Item]]:
    """A few items at a time. The source that leads is drawn anew for each label, so order tells nothing."""
    since = kept_since(store)
    for source in sorted([*_SOURCES, _AGAIN], key=lambda name: draw(turn, name)):
        if source == _AGAIN:
            for keys in _batches(unsettled[::-1]):
                found = await store.fetch(_Item, source, samples=[sample for sample, _ in keys], since=since)
                yield _shuffled(each for each in found if (each.sample, each.side) in keys)
        else:
            for batch in _batches(
                _shuffled(await store.fetch(_Item, source, since=since, limit=_PER_SOURCE))
            ):
                yield batch


def _shuffled(items: Iterable[_Item]) -> list[_Item]:
    return sorted(items, key=lambda item: draw(item.sample, item.side))


def _batches(items: list[T]) -> list[list[T]]:
    return [items[start : start + _READ_AT_ONCE] for start in range(0, len(items), _READ_AT_ONCE)]


async def _blind(store: Store, items: Sequence[_Item]) -> list[Blind]:
    """Those that still have their text, and an answer to score."""
    texts = await _texts(store, items)
    found = ((item, texts.get((item.sample, item.side))) for item in items)
    return [
        Blind(item.ticket, text.task, _blinded(text.answer))
        for item, text in found
        if text and not text.answer.outcome.failed and text.answer != _NOTHING
    ]


def _blinded(answer: Answer) -> Answer:
    """Only what was said and done. A model's name, a call's id or a step's origin would tell the side."""
    calls = tuple(replace(call, id="") for call in answer.tool_calls)
    steps = tuple(Step(replace(step.call, id=""), step.result) for step in answer.steps)
    return Answer(answer.text, answer.outcome, calls, steps)


async def _find(store: Store, ticket: str) -> tuple[_Item, Transcript] | None:
    at = moment(int(ticket.partition("-")[0]) / 1000)
    for item in await store.fetch(_Item, "transcripts_at", at=at):
        if item.ticket == ticket and (text := (await _texts(store, [item])).get((item.sample, item.side))):
            return item, text
    return None


async def _texts(store: Store, items: Sequence[_Item]) -> dict[tuple[str, str], Transcript]:
    samples = [(item.captured_at, item.sample) for item in items]
    return await transcripts.read(store, samples, {item.side for item in items})


async def _reveal(backend: Backend, item: _Item, text: Transcript, given: Mapping[str, int]) -> Revealed:
    comparison = None if item.side == PRODUCTION else await backend.gates.by_id(item.side)
    is_scripted = await scripted(backend, comparison)
    return Revealed(
        item.sample, comparison.id if comparison else None, given, text.scorecard.scores, is_scripted
    )
