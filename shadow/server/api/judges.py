"""How far the judges can be trusted: against people, against each other, and week by week."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from statistics import fmean

from judges.calibration.agreement import Agreement, Item, agreement
from judges.settings import JudgeSettings
from judges.voting import CONTROVERSY
from shadow.labels.calibration import stored_item
from shadow.server.api.pairs import scripted
from shadow.server.api.trends import Weeks
from shadow.server.backend import Backend
from shadow.server.endpoints import Endpoints
from shadow.storage import labels
from shadow.storage.spend import Spend, spend_since
from stats.store.rows import LabelRow

endpoints = Endpoints()


class Chosen(Weeks):
    dimension: str | None = None


@dataclass(frozen=True, slots=True)
class Between:
    """The shares of answers that two judges scored the same and within a point, and the first one's lead."""

    judge: str
    other_judge: str
    answers: int
    same: float
    close: float
    lead: float


@dataclass(frozen=True, slots=True)
class JudgeWeek:
    week: date
    judge: str
    answers: int
    low_confidence: float
    abstention: float


@dataclass(frozen=True, slots=True)
class Corrections:
    """Of the answers labelled in a week, the share where people are two points from the panel somewhere."""

    week: date
    answers: int
    share: float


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
        labels.read(store),
        store.fetch(LabelRow, "labels"),
        store.fetch(Between, "judges_between", dimension=dimension, since=since),
        store.fetch(JudgeWeek, "judges_by_week", since=since),
        spend_since(store, since),
    )
    items = {
        each.id: stored_item(each, backend.panel.weights) for each in answers if each.scorecard.judgements
    }
    days = {f"{row.sample}:{row.side}": row.at.date() for row in rows if row.at >= since}
    return Judges(
        await scripted(backend),
        names,
        dimension,
        len(items),
        await asyncio.to_thread(_agreement, list(items.values()), dimension, backend.config.judges),
        between,
        weeks,
        _corrections(items, days),
        [each for each in spend if each.role == "judge"],
    )


def _agreement(items: Sequence[Item], dimension: str, judges: Sequence[JudgeSettings]) -> list[Agreement]:
    models = {judge.name: [judge.model] for judge in judges}
    spoke = sorted({each.judge for item in items for each in item.scorecard.judgements})
    raters = {None: [judge.model for judge in judges]} | {name: models.get(name, []) for name in spoke}
    rows = (agreement(items, dimension, judge, own) for judge, own in raters.items())
    return [row for row in rows if row.count]


def _corrections(items: Mapping[str, Item], labelled_on: Mapping[str, date]) -> list[Corrections]:
    weeks = defaultdict(list)
    for name, item in items.items():
        judged = item.scorecard.scores
        gaps = [abs(own - score) for key, own in item.gold.scores.items() if (score := judged.get(key))]
        if gaps and (day := labelled_on.get(name)):
            weeks[day - timedelta(days=day.weekday())].append(max(gaps) >= CONTROVERSY)
    return [Corrections(week, len(weeks[week]), fmean(weeks[week])) for week in sorted(weeks)]
