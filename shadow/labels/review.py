"""The review queue. Nothing that a labeller is handed reveals the side, the scores or why it was chosen."""

import hashlib
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import TypeVar

from judges import Answer, Task, draw
from judges.calibration import Label, resolve
from shadow.labels.blinding import blinded
from shadow.storage import transcripts
from shadow.storage.answers import (
    AnswerKey,
    ReviewReason,
    answers_captured_at,
    answers_of_samples,
    answers_to_review,
)
from shadow.storage.labels import read_label_rows, read_skips
from shadow.storage.times import kept_since, milliseconds
from shadow.storage.transcripts import Transcript
from stats.store import Store, moment

T = TypeVar("T")

_NEEDS_ANOTHER_LABELLER = "unsettled"
_PER_SOURCE = 250
_READ_AT_ONCE = 10
# A skipped answer is not offered to the same labeller for this long.
_SKIP_SECONDS = 86_400
# This answer stands in for production in a suite's run that has no baseline.
_NOTHING = Answer()


@dataclass(frozen=True, slots=True)
class Blind:
    """An answer as a labeller sees it. The ticket identifies it without revealing its side."""

    ticket: str
    task: Task
    answer: Answer


class Need(StrEnum):
    """The answers that a labeller asks for: any, those with one label, or those with two that conflict."""

    ANY = "any"
    SECOND = "second"
    THIRD = "third"


@dataclass(frozen=True, slots=True)
class Progress:
    """One labeller's labels, and the state of everyone's. Answers are keyed by (sample, side)."""

    labeller: str
    own_labels: Mapping[tuple[str, str], Label]
    # How many answers anyone has labelled, and how many of those need no further labeller.
    labelled: int
    settled: int
    # The answers to which this labeller could add the label that they need, oldest first.
    waiting: Mapping[tuple[str, str], Need]
    # The answers that this labeller has skipped lately.
    skipped: Collection[tuple[str, str]]


async def read_progress(store: Store, labeller: str) -> Progress:
    """Reads a labeller's progress. Names are matched without regard to case."""
    name = labeller.casefold()
    labels: dict[tuple[str, str], list[Label]] = defaultdict(list)
    own_labels = {}
    for row in await read_label_rows(store):
        label = Label("", row.labeller, row.scores, row.should_refuse)
        labels[row.sample, row.side].append(label)
        if row.labeller.casefold() == name:
            own_labels[row.sample, row.side] = label
    skipped = await read_skips(store, name, since=time.time() - _SKIP_SECONDS)
    seen = {sample for sample, _ in own_labels}
    waiting, settled = {}, 0
    for (sample, side), given in labels.items():
        gold = resolve(given)
        settled += not gold.needs_labeller
        if gold.needs_labeller and sample not in seen and (sample, side) not in skipped:
            waiting[sample, side] = Need.THIRD if gold.disputed else Need.SECOND
    return Progress(name, own_labels, len(labels), settled, waiting, skipped)


async def next_to_label(store: Store, progress: Progress, need: Need, skip: int) -> Blind | None:
    """Returns the next answer for this labeller, after passing over `skip` of them."""
    # A labeller who has learnt the side of one answer to a task could infer that of the other.
    seen = {sample for sample, _ in progress.own_labels}
    waiting = [key for key, needed in progress.waiting.items() if need in (Need.ANY, needed)]
    sources = [*ReviewReason, _NEEDS_ANOTHER_LABELLER] if need is Need.ANY else [_NEEDS_ANOTHER_LABELLER]
    # The sources are shuffled for each label, so that order reveals nothing.
    sources.sort(key=lambda source: draw(f"{progress.labeller}:{len(progress.own_labels)}", source))
    passed = set(progress.skipped)
    async for batch in _queue(store, sources, waiting[-_PER_SOURCE:]):
        fresh = [key for key in batch if key.sample not in seen and (key.sample, key.side) not in passed]
        passed.update((key.sample, key.side) for key in batch)
        readable = await _read_blind(store, fresh)
        if skip < len(readable):
            return readable[skip]
        skip -= len(readable)
    return None


def blind(key: AnswerKey, text: Transcript) -> Blind:
    return Blind(_ticket(key), text.task, blinded(text.answer))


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


async def _queue(
    store: Store, sources: Sequence[str], unsettled: list[tuple[str, str]]
) -> AsyncIterator[list[AnswerKey]]:
    """Yields a few answers at a time, from each source in turn."""
    for source in sources:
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
            readable.append(blind(key, text))
    return readable


async def _texts(store: Store, keys: Sequence[AnswerKey]) -> dict[tuple[str, str], Transcript]:
    samples = [(key.captured_at, key.sample) for key in keys]
    return await transcripts.read(store, samples, {key.side for key in keys})
