"""Pairs and samples with their text and scores, as people are shown them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from judges import Outcome, Scorecard, Step, Task, ToolCall
from shadow.core.metrics import quality
from shadow.storage import transcripts
from shadow.storage.comparisons import Comparison
from shadow.storage.listing import Count, Key
from shadow.storage.queries import sql
from shadow.storage.times import BEGINNING, milliseconds
from shadow.storage.transcripts import Transcript
from stats.store import PRODUCTION, PairRow, SampleRow, Store

# Ids travel as one bound parameter, whose size a ClickHouse server limits.
_BATCH = 1000
_TURNS = 25


@dataclass(frozen=True, slots=True)
class Side:
    """One side's answer and numbers. Its text and scorecard are null once the transcript is gone.

    A transcript is gone when it has expired or was forgotten.
    """

    outcome: Outcome
    text: str | None
    error: str | None
    tool_calls: tuple[ToolCall, ...]
    steps: tuple[Step, ...]
    model: str | None
    input_tokens: int | None
    output_tokens: int | None
    cost: float | None
    latency: float | None
    first_output: float | None
    scores: Mapping[str, float | None]
    quality: float | None
    metrics: Mapping[str, float]
    issues: tuple[str, ...]
    needs_review: bool
    scorecard: Scorecard | None


@dataclass(frozen=True, slots=True)
class Pair:
    """Both sides' answers to one sample.

    A sample of production alone has no candidate. A suite's run without a baseline has no production.
    """

    id: str
    captured_at: datetime
    session: str
    slices: Mapping[str, str]
    task: Task | None
    production: Side | None
    candidate: Side | None
    # The candidate's task, if the history of its own conversation was not production's.
    candidate_task: Task | None = None
    # Why the sample gave the comparison no pair, if it gave none.
    skipped: str = ""
    # The salted digests that join a pair without a session to the other turns of its conversation.
    thread: str = ""


@dataclass(frozen=True, slots=True)
class Page:
    """One page of a list of pairs, with the cursors of its neighbours."""

    pairs: list[Pair]
    next: str | None
    comparison: Comparison | None = None
    scripted: bool = False
    # Where a search for text stopped, if not at the oldest transcript. `next` goes on from there.
    searched_to: datetime | None = None
    # Where it began, if not at the newest transcript.
    searched_from: datetime | None = None
    previous: str | None = None
    # This is None unless it was asked for. In a search, it covers the stretch that was searched.
    count: Count | None = None
    # When the comparison last began, if the pairs from before then are left out.
    counted_since: datetime | None = None

    @property
    def dimensions(self) -> tuple[str, ...]:
        if self.comparison:
            return self.comparison.dimensions
        names: list[str] = []
        for pair in self.pairs:
            if pair.production:
                names += pair.production.scores
        return tuple(dict.fromkeys(names))


@dataclass(frozen=True, slots=True)
class SessionTurn:
    """A sample's place in its session, from 1. `skipped` says why it has no pair, if it has none."""

    number: int
    sample: str
    skipped: str


@dataclass(frozen=True, slots=True)
class _StoredSide:
    captured_at: datetime
    side: str


@dataclass(frozen=True, slots=True)
class _Time:
    at: datetime


async def read_pairs_at(
    store: Store, comparison: Comparison | None, keys: Sequence[Key], dimensions: Sequence[str]
) -> list[Pair]:
    """Reads a comparison's pairs, or else production's samples, in the order of the keys.

    A sample whose scorecard has expired is shown with these `dimensions`.
    """
    found = []
    for start in range(0, len(keys), _BATCH):
        batch = keys[start : start + _BATCH]
        parameters = {
            "times": [milliseconds(key.captured_at) for key in batch],
            "samples": [key.sample for key in batch],
        }
        if comparison:
            pairs = await store.fetch(PairRow, sql("pairs_at"), comparison=comparison.id, **parameters)
            found += await _comparison_pairs(store, comparison, pairs)
        else:
            found += await _production_only_pairs(
                store, await store.fetch(SampleRow, sql("samples_at"), **parameters), dimensions
            )
    by_id = {pair.id: pair for pair in found}
    return [by_id[key.sample] for key in keys if key.sample in by_id]


async def sides_of_sample(store: Store, sample: str) -> dict[str, datetime]:
    """Returns the sample's capture time under "production" and under each comparison that has its pair."""
    rows = await store.fetch(_StoredSide, sql("sample_sides"), sample=sample)
    return {row.side: row.captured_at for row in rows}


async def turns_around(store: Store, comparison: str, pair: Pair) -> list[SessionTurn]:
    """Returns the samples of a pair's session that are nearest to it, itself among them, in order."""
    if not pair.session:
        return []
    query = sql("session_turns")
    return await store.fetch(
        SessionTurn, query, comparison=comparison, session=pair.session, at=pair.captured_at, count=_TURNS
    )


async def start_of_newest(store: Store, comparison: str, count: int) -> datetime:
    """Returns when the newest `count` of a comparison's pairs begin."""
    rows = await store.fetch(_Time, sql("pairs_reach"), comparison=comparison, count=count)
    return rows[0].at if rows else BEGINNING


async def _comparison_pairs(store: Store, comparison: Comparison, rows: Sequence[PairRow]) -> list[Pair]:
    texts = await transcripts.read(store, [(row.captured_at, row.sample) for row in rows], [comparison.id])
    names, pairs = comparison.dimensions, []
    for row in rows:
        production_text = texts.get((row.sample, PRODUCTION))
        candidate_text = texts.get((row.sample, comparison.id))
        production = _side(
            row.production_outcome, row.production_metrics, row.production_issues, production_text, names
        )
        candidate = _side(
            row.candidate_outcome, row.candidate_metrics, row.candidate_issues, candidate_text, names
        )
        either_text = production_text or candidate_text
        task = either_text.task if either_text else None
        own_task = candidate_text.task if candidate_text and candidate_text.has_own_task else None
        labels = row.sample, row.captured_at, row.session, row.slices
        pairs.append(Pair(*labels, task, production, candidate, own_task, row.skipped, row.thread))
    return pairs


async def _production_only_pairs(
    store: Store, rows: Sequence[SampleRow], dimensions: Sequence[str]
) -> list[Pair]:
    texts = await transcripts.read(store, [(row.captured_at, row.id) for row in rows])
    pairs = []
    for row in rows:
        text = texts.get((row.id, PRODUCTION))
        names = tuple(text.scorecard.scores) if text else dimensions
        side = _side(row.outcome, row.metrics, row.issues, text, names)
        task = text.task if text else None
        pairs.append(Pair(row.id, row.captured_at, row.session, row.slices, task, side, None))
    return pairs


def _side(
    outcome: str,
    metrics: Mapping[str, float],
    issues: tuple[str, ...],
    text: Transcript | None,
    dimensions: Sequence[str],
) -> Side | None:
    if not outcome:
        return None
    counts = {name: int(metrics[name]) for name in ("input_tokens", "output_tokens") if name in metrics}
    side = Side(
        outcome=Outcome(outcome),
        text=None,
        error=None,
        tool_calls=(),
        steps=(),
        model=None,
        input_tokens=counts.get("input_tokens"),
        output_tokens=counts.get("output_tokens"),
        cost=metrics.get("cost"),
        latency=metrics.get("latency"),
        first_output=metrics.get("first_output"),
        scores={name: metrics.get(name) for name in dimensions},
        quality=quality(metrics),
        metrics=metrics,
        issues=issues,
        needs_review=False,
        scorecard=None,
    )
    if text is None:
        return side
    return replace(
        side,
        text=text.answer.text,
        error=text.answer.error,
        tool_calls=text.answer.tool_calls,
        steps=text.answer.steps,
        model=text.answer.model,
        needs_review=text.scorecard.needs_review,
        scorecard=text.scorecard,
    )
