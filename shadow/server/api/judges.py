"""The route for the judges' agreement with people and with each other, and their weekly rates and cost."""

import asyncio
from dataclasses import dataclass

from judges.calibration import Agreement
from shadow.labels.calibration import stored_item
from shadow.labels.judge_quality import Corrections, agreement_with_people, weekly_corrections
from shadow.server.api.trends import Weeks
from shadow.server.backend import Backend
from shadow.server.endpoints import Endpoints
from shadow.storage.judges import Between, JudgeWeek, judges_between, judges_by_week
from shadow.storage.labels import labelled_answers, read_label_rows
from shadow.storage.spend import Spend, spend_since

endpoints = Endpoints()


class Chosen(Weeks):
    dimension: str | None = None


@dataclass(frozen=True, slots=True)
class Judges:
    scripted: bool
    dimensions: tuple[str, ...]
    # The dimension that `agreement` and `between` are about.
    dimension: str
    labelled: int
    # Agreement with people's labels: the panel's first, then each judge's.
    agreement: list[Agreement]
    between: list[Between]
    weeks: list[JudgeWeek]
    corrections: list[Corrections]
    spend: list[Spend]


@endpoints.get("/judges")
async def read_judges(backend: Backend, given: Chosen) -> Judges:
    """The judges' agreement with people and each other on one dimension, their weekly rates and cost."""
    store, dimensions, since = backend.store, backend.panel.rubric.names, given.since
    dimension = given.dimension if given.dimension and given.dimension in dimensions else dimensions[0]
    answers, label_rows, between, weeks, spend = await asyncio.gather(
        labelled_answers(store),
        read_label_rows(store),
        judges_between(store, dimension, since),
        judges_by_week(store, since),
        spend_since(store, since),
    )
    items = {
        answer.id: stored_item(answer, backend.panel.weights)
        for answer in answers
        if answer.scorecard.judgements
    }
    label_dates = {f"{row.sample}:{row.side}": row.at.date() for row in label_rows if row.at >= since}
    return Judges(
        await backend.gates.is_scripted(),
        dimensions,
        dimension,
        len(items),
        await asyncio.to_thread(
            agreement_with_people, list(items.values()), dimension, backend.config.judges
        ),
        between,
        weeks,
        weekly_corrections(items, label_dates),
        [entry for entry in spend if entry.role == "judge"],
    )
