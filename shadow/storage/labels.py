"""People's labels of stored answers. An item is named "SAMPLE:production" or "SAMPLE:COMPARISON"."""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice

from judges import Answer, Confidence, Judgement, Scorecard, Task
from judges.calibration import Label
from shadow.storage import transcripts
from shadow.storage.events import Journal
from shadow.storage.queries import sql
from stats.store import FeedbackRow, JudgementRow, LabelRow, Store

BATCH = 1000


@dataclass(frozen=True, slots=True)
class LabelledAnswer:
    """A stored answer with its labels. Once its transcript is gone, only the judges' scores are left."""

    id: str
    task: Task | None
    answer: Answer | None
    scorecard: Scorecard
    labels: tuple[Label, ...]


@dataclass(frozen=True, slots=True)
class _Skip:
    sample: str
    side: str
    at: float


# Each labeller's skips, under their name.
_SKIPS = Journal("review_skip", _Skip)


async def write_skip(store: Store, labeller: str, sample: str, side: str) -> None:
    await _SKIPS.append(store, labeller, _Skip(sample, side, time.time()))


async def read_skips(store: Store, labeller: str, since: float) -> set[tuple[str, str]]:
    """Reads the (sample, side) of each answer that a labeller has skipped since a time."""
    return {(skip.sample, skip.side) for skip in await _SKIPS.about(store, labeller) if skip.at >= since}


async def write_labels(store: Store, labels: Sequence[Label]) -> None:
    now = datetime.now(UTC)
    rows = []
    for label in labels:
        sample, _, side = label.item.partition(":")
        rows.append(LabelRow(sample, side, label.labeller, now, label.scores, label.should_refuse))
    await store.insert(rows)


async def read_label_rows(store: Store) -> list[LabelRow]:
    """Reads each person's latest label of each answer."""
    return await store.fetch(LabelRow, sql("labels"))


async def write_feedback(store: Store, key: str, *, is_up: bool) -> None:
    """Stores a user's thumb under a response's or request's id. A later one replaces it."""
    await store.insert([FeedbackRow(key, datetime.now(UTC), is_up)])


async def labelled_answers(store: Store) -> list[LabelledAnswer]:
    """Reads every answer that has a label, with its text and its scorecard."""
    labels: dict[tuple[str, str], list[Label]] = defaultdict(list)
    for row in await read_label_rows(store):
        labels[row.sample, row.side].append(
            Label(f"{row.sample}:{row.side}", row.labeller, row.scores, row.should_refuse)
        )
    answers = []
    items = iter(labels)
    while batch := list(islice(items, BATCH)):
        judged: dict[tuple[str, str], list[JudgementRow]] = defaultdict(list)
        sample_ids = [sample for sample, _ in batch]
        for judgement in await store.fetch(JudgementRow, sql("judgements"), samples=sample_ids):
            judged[judgement.sample, judgement.side].append(judgement)
        samples = {(rows[0].captured_at, rows[0].sample) for rows in judged.values()}
        texts = await transcripts.read(store, list(samples), {side for _, side in batch})
        for item in batch:
            task, answer, scorecard = None, None, _from_scores(judged[item])
            text = texts.get(item)
            if text:
                task, answer, scorecard = text.task, text.answer, text.scorecard
            answers.append(LabelledAnswer(":".join(item), task, answer, scorecard, tuple(labels[item])))
    return answers


def _from_scores(rows: Sequence[JudgementRow]) -> Scorecard:
    """Rebuilds a scorecard from the judges' own rows, which outlive the transcript."""
    judgements = []
    for row in rows:
        confidence = Confidence(row.confidence) if row.confidence else None
        abstention = "abstained" if row.abstained else None
        judgements.append(Judgement(row.judge, row.scores, confidence, abstention=abstention))
    return Scorecard(judgements=tuple(judgements), audited=any(row.audited for row in rows))
