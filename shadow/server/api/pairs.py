"""Pairs and samples with their text: filtered lists, and one in full."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from judges.scorecard import Scorecard
from judges.transcript import Outcome, Step, Task, ToolCall
from shadow.core.errors import Refusal
from shadow.server.backend import Backend
from shadow.server.endpoints import Endpoints, Input
from shadow.storage import comparisons, transcripts
from shadow.storage.comparisons import Comparison
from shadow.storage.listing import Filters, Key, find, milliseconds
from shadow.storage.transcripts import Transcript
from stats.store.client import Store
from stats.store.rows import PRODUCTION, PairRow, SampleRow

endpoints = Endpoints()

# Ids travel as one bound parameter, whose size a ClickHouse server limits.
_BATCH = 1000


class OfCandidate(Filters):
    name: str


class OfComparison(Filters):
    id: str


class One(Input):
    sample: str


class OnePair(One):
    comparison: str


@dataclass(frozen=True, slots=True)
class Side:
    """Its text and scorecard are null once the transcript has expired or was forgotten."""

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
    """A sample of production alone has no candidate. A suite's run without a baseline has no production."""

    id: str
    captured_at: datetime
    session: str
    slices: Mapping[str, str]
    task: Task | None
    production: Side | None
    candidate: Side | None


@dataclass(frozen=True, slots=True)
class Page:
    pairs: list[Pair]
    next: str | None
    comparison: Comparison | None = None
    scripted: bool = False
    # Where a search for text stopped before the page was full. `next` goes on from there.
    searched_to: datetime | None = None

    @property
    def dimensions(self) -> tuple[str, ...]:
        if self.comparison:
            return self.comparison.dimensions
        return tuple({name: 0 for pair in self.pairs if pair.production for name in pair.production.scores})


@dataclass(frozen=True, slots=True)
class Detail:
    pair: Pair
    comparison: Comparison | None
    scripted: bool
    # The other comparisons that have a pair for this sample.
    others: list[Comparison]


@dataclass(frozen=True, slots=True)
class _StoredSide:
    captured_at: datetime
    side: str


@endpoints.get("/candidates/{name}/pairs")
async def list_pairs(backend: Backend, given: OfCandidate) -> Page:
    """The current comparison's pairs. Pass `next` as `cursor` for more."""
    comparison = await backend.gates.comparison(given.name)
    return await page(backend, comparison, given) if comparison else Page([], None)


@endpoints.get("/comparisons/{id}/pairs")
async def list_comparison_pairs(backend: Backend, given: OfComparison) -> Page:
    """Any comparison's pairs. Pass `next` as `cursor` for more."""
    return await page(backend, await backend.gates.by_id(given.id), given)


@endpoints.get("/samples")
async def list_samples(backend: Backend, given: Filters) -> Page:
    """Production's answers alone. Pass `next` as `cursor` for more."""
    return await page(backend, None, given)


@endpoints.get("/pairs/{comparison}/{sample}")
async def read_pair(backend: Backend, given: OnePair) -> Detail:
    """One pair, with both scorecards."""
    return await _detail(backend, await backend.gates.by_id(given.comparison), given.sample)


@endpoints.get("/samples/{sample}")
async def read_sample(backend: Backend, given: One) -> Detail:
    """One of production's answers, with its scorecard."""
    return await _detail(backend, None, given.sample)


async def page(backend: Backend, comparison: Comparison | None, filters: Filters) -> Page:
    found = await find(backend.store, comparison.id if comparison else PRODUCTION, filters)
    pairs = []
    for start in range(0, len(found.keys), _BATCH):
        pairs += await read(backend, comparison, found.keys[start : start + _BATCH])
    return Page(pairs, found.next, comparison, await scripted(backend, comparison), found.searched_to)


async def scripted(backend: Backend, comparison: Comparison | None = None) -> bool:
    """Whether a comparison's judges are scripted, or without one, those that score production now."""
    if comparison:
        return comparison.scripted
    current = (await backend.gates.current()).values()
    return any(each.scripted for each in (*backend.config.judges, *current) if each)


async def _detail(backend: Backend, comparison: Comparison | None, sample: str) -> Detail:
    rows = await backend.store.fetch(_StoredSide, "sample_sides", sample=sample)
    sides = {row.side: row.captured_at for row in rows}
    captured_at = sides.pop(comparison.id if comparison else PRODUCTION, None)
    if captured_at is None:
        raise Refusal(404, f"No {'pair' if comparison else 'sample'} has the id {sample}.")
    (pair,) = await read(backend, comparison, [Key(0, captured_at, sample)])
    others = [each for each in await comparisons.stored(backend.store) if each.id in sides]
    return Detail(pair, comparison, await scripted(backend, comparison), others)


async def read(backend: Backend, comparison: Comparison | None, keys: Sequence[Key]) -> list[Pair]:
    """In the order of the keys."""
    at = {"times": [milliseconds(key.captured_at) for key in keys], "samples": [key.sample for key in keys]}
    if comparison:
        rows = await backend.store.fetch(PairRow, "pairs_at", comparison=comparison.id, **at)
        pairs = await _paired(backend.store, comparison, rows)
    else:
        pairs = await _alone(backend, await backend.store.fetch(SampleRow, "samples_at", **at))
    by_id = {pair.id: pair for pair in pairs}
    return [by_id[key.sample] for key in keys if key.sample in by_id]


async def _paired(store: Store, comparison: Comparison, rows: Sequence[PairRow]) -> list[Pair]:
    texts = await transcripts.read(store, [(row.captured_at, row.sample) for row in rows], [comparison.id])
    names, pairs = comparison.dimensions, []
    for row in rows:
        first, second = texts.get((row.sample, PRODUCTION)), texts.get((row.sample, comparison.id))
        production = _side(
            row.production_outcome, row.production_metrics, row.production_issues, first, names
        )
        candidate = _side(row.candidate_outcome, row.candidate_metrics, row.candidate_issues, second, names)
        task = next((text.task for text in (first, second) if text), None)
        pairs.append(Pair(row.sample, row.captured_at, row.session, row.slices, task, production, candidate))
    return pairs


async def _alone(backend: Backend, rows: Sequence[SampleRow]) -> list[Pair]:
    texts = await transcripts.read(backend.store, [(row.captured_at, row.id) for row in rows])
    pairs = []
    for row in rows:
        text = texts.get((row.id, PRODUCTION))
        names = tuple(text.scorecard.scores) if text else backend.panel.dimensions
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
    return Side(
        outcome=Outcome(outcome),
        text=text.answer.text if text else None,
        error=text.answer.error if text else None,
        tool_calls=text.answer.tool_calls if text else (),
        steps=text.answer.steps if text else (),
        model=text.answer.model if text else None,
        input_tokens=counts.get("input_tokens"),
        output_tokens=counts.get("output_tokens"),
        cost=metrics.get("cost"),
        latency=metrics.get("latency"),
        first_output=metrics.get("first_output"),
        scores={name: metrics.get(name) for name in dimensions},
        quality=quality(metrics),
        metrics=metrics,
        issues=issues,
        needs_review=text is not None and text.scorecard.needs_review,
        scorecard=text.scorecard if text else None,
    )


def quality(metrics: Mapping[str, float]) -> float | None:
    """From 1 to 5, as the store's `quality` columns define it."""
    if metrics.get("error") == 1:
        return 1.0
    return metrics.get("score", 1 + 4 * metrics["success"] if "success" in metrics else None)
