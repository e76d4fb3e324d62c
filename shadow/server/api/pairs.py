"""Pairs with their text, newest first."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from pydantic import Field

from judges.transcript import Step, Task, ToolCall
from shadow import transcripts
from shadow.comparison import Comparison
from shadow.server.backend import Backend
from shadow.server.endpoints import Endpoints, Input
from shadow.server.watermark import BEGINNING
from shadow.transcripts import Transcript
from stats.store.client import Store
from stats.store.rows import PRODUCTION, PairRow, moment

endpoints = Endpoints()


class Paging(Input):
    name: str
    limit: int = Field(default=50, ge=1, le=10_000)
    cursor: str | None = Field(default=None, pattern=r"^\d{1,13}-\w+$")


@dataclass(frozen=True, slots=True)
class Side:
    """Its text is null once the transcript has expired or was forgotten."""

    outcome: str
    text: str | None
    error: str | None
    tool_calls: tuple[ToolCall, ...]
    steps: tuple[Step, ...]
    input_tokens: int | None
    output_tokens: int | None
    cost: float | None
    latency: float | None
    first_output: float | None
    scores: Mapping[str, float | None]
    needs_review: bool


@dataclass(frozen=True, slots=True)
class Pair:
    id: str
    captured_at: datetime
    slices: Mapping[str, str]
    task: Task | None
    production: Side
    candidate: Side


@dataclass(frozen=True, slots=True)
class Page:
    pairs: list[Pair]
    next: str | None


@endpoints.get("/candidates/{name}/pairs")
async def list_pairs(backend: Backend, given: Paging) -> Page:
    """The current comparison's pairs, newest first. Pass `next` as `cursor` for more."""
    comparison = await backend.gates.comparison(given.name)
    if comparison is None:
        return Page([], None)
    before, sample = datetime.now(UTC) + timedelta(days=1), ""
    if given.cursor:
        milliseconds, sample = given.cursor.split("-")
        before = moment(int(milliseconds) / 1000)
    window = {"since": BEGINNING, "before": before, "sample": sample, "limit": given.limit + 1}
    rows = await backend.store.fetch(PairRow, "pairs_page", comparison=comparison.id, **window)
    shown = rows[: given.limit]
    cursor = (
        f"{round(shown[-1].captured_at.timestamp() * 1000)}-{shown[-1].sample}" if rows != shown else None
    )
    return Page(await with_text(backend.store, comparison, shown), cursor)


async def with_text(store: Store, comparison: Comparison, rows: Sequence[PairRow]) -> list[Pair]:
    texts = await transcripts.read(store, [(row.captured_at, row.sample) for row in rows], [comparison.id])
    pairs = []
    for row in rows:
        production, candidate = texts.get((row.sample, PRODUCTION)), texts.get((row.sample, comparison.id))
        pairs.append(
            Pair(
                row.sample,
                row.captured_at,
                row.slices,
                production.task if production else None,
                _side(row.production_outcome, row.production_metrics, production, comparison),
                _side(row.candidate_outcome, row.candidate_metrics, candidate, comparison),
            )
        )
    return pairs


def _side(
    outcome: str, metrics: Mapping[str, float], text: Transcript | None, comparison: Comparison
) -> Side:
    counts = {name: int(metrics[name]) for name in ("input_tokens", "output_tokens") if name in metrics}
    return Side(
        outcome=outcome,
        text=text.answer.text if text else None,
        error=text.answer.error if text else None,
        tool_calls=text.answer.tool_calls if text else (),
        steps=text.answer.steps if text else (),
        input_tokens=counts.get("input_tokens"),
        output_tokens=counts.get("output_tokens"),
        cost=metrics.get("cost"),
        latency=metrics.get("latency"),
        first_output=metrics.get("first_output"),
        scores={name: metrics.get(name) for name in comparison.dimensions},
        needs_review=text is not None and text.scorecard.needs_review,
    )
