"""How far the judges can be trusted: against people, against each other, and week by week."""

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
    # The one that `agreement` and `between` are about.
    dimension: str
    labelled: int
    # With people: the panel first, then each judge.
    agreement: list[Agreement]
    between: list[Between]
    weeks: list[JudgeWeek]
    corrections: list[Corrections]
    spend: list[Spend]


@endpoints.get("/judges")
async def read_judges(backend: Backend, given: Chosen) -> Judges:
    """The judges' agreement with people and each other on one dimension, their weekly rates and cost."""
    store, names, since = backend.store, backend.panel.rubric.names, given.since
    dimension = given.dimension if given.dimension and given.dimension in names else names[0]
    answers, rows, between, weeks, spend = await asyncio.gather(
        labelled_answers(store),
        read_label_rows(store),
        judges_between(store, dimension, since),
        judges_by_week(store, since),
        spend_since(store, since),
    )
    items = {
        each.id: stored_item(each, backend.panel.weights) for each in answers if each.scorecard.judgements
    }
    days = {f"{row.sample}:{row.side}": row.at.date() for row in rows if row.at >= since}
    return Judges(
        await backend.gates.is_scripted(),
        names,
        dimension,
        len(items),
        await asyncio.to_thread(
            agreement_with_people, list(items.values()), dimension, backend.config.judges
        ),
        between,
        weeks,
        weekly_corrections(items, days),
        [each for each in spend if each.role == "judge"],
    )
