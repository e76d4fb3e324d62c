"""How well the judges' stored scores agree with people's labels."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from statistics import fmean

from judges import CONTROVERSY, JudgeSettings
from judges.calibration import Agreement, Item, agreement


@dataclass(frozen=True, slots=True)
class Corrections:
    """Of the answers labelled in a week, the share where people are two points from the panel somewhere."""

    week: date
    answers: int
    share: float


def agreement_with_people(
    items: Sequence[Item], dimension: str, judges: Sequence[JudgeSettings]
) -> list[Agreement]:
    models = {judge.name: [judge.model] for judge in judges}
    spoke = sorted({each.judge for item in items for each in item.scorecard.judgements})
    raters = {None: [judge.model for judge in judges]} | {name: models.get(name, []) for name in spoke}
    rows = (agreement(items, dimension, judge, own) for judge, own in raters.items())
    return [row for row in rows if row.count]


def weekly_corrections(items: Mapping[str, Item], labelled_on: Mapping[str, date]) -> list[Corrections]:
    weeks = defaultdict(list)
    for name, item in items.items():
        judged = item.scorecard.scores
        gaps = [abs(own - score) for key, own in item.gold.scores.items() if (score := judged.get(key))]
        if gaps and (day := labelled_on.get(name)):
            weeks[day - timedelta(days=day.weekday())].append(max(gaps) >= CONTROVERSY)
    return [Corrections(week, len(weeks[week]), fmean(weeks[week])) for week in sorted(weeks)]
