"""The review queue. Nothing that a labeller is handed reveals the side, the scores or why it was chosen."""

import hashlib
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from judges import Answer, Step, Task, draw
from judges.calibration import Label, resolve
from shadow.storage import transcripts
from shadow.storage.answers import (
    AnswerKey,
    ReviewReason,
    answers_captured_at,
    answers_of_samples,
    answers_to_review,
)
from shadow.storage.labels import read_label_rows
from shadow.storage.times import kept_since, milliseconds
from shadow.storage.transcripts import Transcript
from stats.store import Store, moment

T = TypeVar("T")

_NEEDS_ANOTHER_LABELLER = "unsettled"
_PER_SOURCE = 250
_READ_AT_ONCE = 10
# This answer stands in for production in a suite's run that has no baseline.
_NOTHING = Answer()


@dataclass(frozen=True, slots=True)
class Blind:
    """An answer as a labeller sees it. The ticket identifies it without revealing its side."""

    ticket: str
    task: Task
    answer: Answer


@dataclass(frozen=True, slots=True)
class Progress:
    """One labeller's labels, and the state of everyone's. Answers are keyed by (sample, side)."""

    labeller: str
    own_labels: Mapping[tuple[str, str], Label]
    # The answers that anyone has labelled, and those of them that need a further labeller, oldest first.
    labelled: int
    unsettled: Sequence[tuple[str, str]]


async def read_progress(store: Store, labeller: str) -> Progress:
    """Reads a labeller's progress. Names are matched without regard to case."""
    name = labeller.casefold()
    labels: dict[tuple[str, str], list[Label]] = defaultdict(list)
    own_labels = {}
    for row in await read_label_rows(store):
        label = Label("", row.labeller, row.scores)
        labels[row.sample, row.side].append(label)
        if row.labeller.casefold() == name:
            own_labels[row.sample, row.side] = label
    unsettled = [key for key, given in labels.items() if resolve(given).needs_labeller]
    return Progress(name, own_labels, len(labels), unsettled)


async def next_to_label(store: Store, progress: Progress, skip: int) -> Blind | None:
    """Returns the next answer for this labeller, after passing over `skip` of them."""
    # A labeller who has learnt the side of one answer to a task could infer that of the other.
    seen = {sample for sample, _ in progress.own_labels}
    waiting = [(sample, side) for sample, side in progress.unsettled if sample not in seen]
    turn = f"{progress.labeller}:{len(progress.own_labels)}"
    passed: set[AnswerKey] = set()
    async for batch in _queue(store, waiting[-_PER_SOURCE:], turn):
        fresh = [key for key in batch if key.sample not in seen and key not in passed]
        passed.update(batch)
        readable = await _read_blind(store, fresh)
        if skip < len(readable):
            return readable[skip]
        skip -= len(readable)
    return None


async def redeem(store: Store, ticket: str) -> tuple[AnswerKey, Transcript] | None:
    """Finds the answer behind a ticket, unless it has expired or was forgotten."""
    captured_at = moment(int(ticket.partition("-")[0]) / 1000)
    for key in await answers_captured_at(store, captured_at):
        if _ticket(key) == ticket:
            text = (await _texts(store, [key])).get((key.sample, key.side))
            return (key, text) if text else None
    return None


def _ticket(key: AnswerKey) -> str:
    """Names an answer across restarts, and shows neither its sample nor its side."""
    name = hashlib.blake2b(f"{key.sample}:{key.side}".encode(), digest_size=16).hexdigest()
    return f"{milliseconds(key.captured_at)}-{name}"


async def _queue(store: Store, unsettled: list[tuple[str, str]], turn: str) -> AsyncIterator[list[AnswerKey]]:
    """Yields a few answers at a time. The sources are shuffled for each label, so order reveals nothing."""
    for source in sorted([*ReviewReason, _NEEDS_ANOTHER_LABELLER], key=lambda name: draw(turn, name)):
        if isinstance(source, ReviewReason):
            for batch in _batches(_shuffled(await answers_to_review(store, source, _PER_SOURCE))):
                yield batch
        else:
            for wanted in _batches(unsettled[::-1]):
                found = await answers_of_samples(store, [sample for sample, _ in wanted], kept_since(store))
                yield _shuffled(key for key in found if (key.sample, key.side) in wanted)


def _shuffled(keys: Iterable[AnswerKey]) -> list[AnswerKey]:
    return sorted(keys, key=lambda key: draw(key.sample, key.side))


def _batches(items: list[T]) -> list[list[T]]:
    return [items[start : start + _READ_AT_ONCE] for start in range(0, len(items), _READ_AT_ONCE)]


async def _read_blind(store: Store, keys: Sequence[AnswerKey]) -> list[Blind]:
    """Reads and blinds those of the answers that still have their text, and have something to score."""
    texts = await _texts(store, keys)
    readable = []
    for key in keys:
        text = texts.get((key.sample, key.side))
        if text and not text.answer.outcome.failed and text.answer != _NOTHING:
            readable.append(Blind(_ticket(key), text.task, _blinded(text.answer)))
    return readable


def _blinded(answer: Answer) -> Answer:
    """Keeps only what was said and done. A model's name, a call's id or a step's origin reveals the side."""
    calls = tuple(replace(call, id="") for call in answer.tool_calls)
    steps = tuple(Step(replace(step.call, id=""), step.result) for step in answer.steps)
    return Answer(answer.text, answer.outcome, calls, steps)


async def _texts(store: Store, keys: Sequence[AnswerKey]) -> dict[tuple[str, str], Transcript]:
    samples = [(key.captured_at, key.sample) for key in keys]
    return await transcripts.read(store, samples, {key.side for key in keys})
