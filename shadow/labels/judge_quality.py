"""How well the judges' stored scores agree with people's labels."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from statistics import fmean

from judges import CONTROVERSY, JudgeSettings
from judges.calibration import Agreement, Item, agreement, report


@dataclass(frozen=True, slots=True)
class Corrections:
    """The share of a week's labelled answers where people and the panel are two points apart on any score."""

    week: date
    answers: int
    share: float


def agreement_with_people(
    items: Sequence[Item], dimension: str, judges: Sequence[JudgeSettings]
) -> list[Agreement]:
    """Measures how well the panel, and then each judge, agrees with people on one dimension."""
    models = {judge.name: [judge.model] for judge in judges}
    judge_names: set[str] = set()
    for item in items:
        judge_names.update(judgement.judge for judgement in item.scorecard.judgements)
    rows = [agreement(items, dimension, None, [judge.model for judge in judges])]
    for name in sorted(judge_names):
        rows.append(agreement(items, dimension, name, models.get(name, [])))
    return [row for row in rows if row.count]


def calibration_warnings(
    items: Sequence[Item],
    dimensions: Sequence[str],
    rows: Sequence[Agreement],
    judges: Sequence[JudgeSettings],
) -> list[str]:
    """Lists `shadow calibrate`'s warnings, and one for each of the `rows` that has no correlation."""
    if not items:
        return []
    warnings = []
    for row in rows:
        if row.spearman is None:
            who = f"Judge {row.judge}" if row.judge else "The panel"
            warnings.append(
                f"{who} has no correlation with people on {row.dimension}: there are too few labels, or it "
                "or they gave every answer the same score. Nothing here shows that it can tell good from bad."
            )
    return warnings + report.warnings_on(items, dimensions, judges)


def weekly_corrections(items: Mapping[str, Item], labelled_on: Mapping[str, date]) -> list[Corrections]:
    """Returns how often people corrected the panel in each week, oldest first. Weeks begin on Monday."""
    weeks = defaultdict(list)
    for name, item in items.items():
        gaps = []
        for dimension, labelled_score in item.gold.scores.items():
            panel_score = item.scorecard.scores.get(dimension)
            if panel_score:
                gaps.append(abs(labelled_score - panel_score))
        day = labelled_on.get(name)
        if gaps and day:
            weeks[day - timedelta(days=day.weekday())].append(max(gaps) >= CONTROVERSY)
    return [Corrections(week, len(weeks[week]), fmean(weeks[week])) for week in sorted(weeks)]
