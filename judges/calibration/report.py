"""The whole of a calibration: agreement, fitted weights, and what a reader should be warned of."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from judges.calibration.agreement import TRUSTED, Agreement, Item, agreement, overruled
from judges.calibration.estimates import Estimate
from judges.calibration.fitting import FEWEST_TO_FIT, Fit, fit
from judges.calibration.labels import Gold
from judges.calibration.pairwise import ChoiceAgreement, ChoiceFit, Contest, choice_agreement, fit_choices
from judges.settings import JudgeSettings
from judges.voting import panel_score, scores_on
from judges.weights import Weights

_ENOUGH = 100
_REFUSAL_SHARE = 0.1
# No dimension may have this name, so pairwise accuracy can be kept beside theirs.
_WIN = "win"


@dataclass(frozen=True, slots=True)
class Report:
    items: int
    # For each labelled dimension: the panel, then each judge.
    agreement: list[Agreement]
    choices: list[ChoiceAgreement]
    overruled: Estimate | None
    fits: list[Fit]
    choice_fit: ChoiceFit | None
    weights: Weights
    warnings: list[str]


def calibrate(
    items: Sequence[Item],
    judges: Sequence[JudgeSettings],
    dimensions: Sequence[str],
    contests: Sequence[Contest] = (),
    *,
    splits: int = 20,
) -> Report:
    """Fits on `splits` random halves, which takes long enough that a server should use a thread."""
    configured = {judge.name: judge.weight for judge in judges}
    labelled = [name for name in dimensions if any(name in item.gold.scores for item in items)]
    raters = {None: [judge.model for judge in judges]} | {judge.name: [judge.model] for judge in judges}
    rows = [agreement(items, name, judge, models) for name in labelled for judge, models in raters.items()]
    choices = [choice_agreement(contests, judge) for judge in configured] if contests else []
    fits = [each for name in labelled if (each := fit(items, name, configured, splits))]
    choice_fit = fit_choices(contests, configured, splits)

    total = sum(configured.values())
    weights = Weights(
        judges={judge: weight / total for judge, weight in configured.items()},
        dimensions={each.dimension: each.weights for each in fits},
        length={each.dimension: each.length for each in fits if each.length},
        pairwise=choice_fit.weights if choice_fit else {},
    )
    reached = {name: rho for name in labelled if (rho := _reached(items, name, weights)) is not None}
    reached |= {_WIN: choice_fit.fitted} if choice_fit else {}

    golds = [each.gold for each in items] + [each.gold for each in contests]
    warnings = _about_labels(golds) + _about_judges(rows, choices)
    unfitted = [name for name in labelled if name not in weights.dimensions]
    if unfitted := unfitted + ([_WIN] if contests and not choice_fit else []):
        warnings.append(
            f"No weights were fitted for {', '.join(unfitted)}. That takes {FEWEST_TO_FIT} labelled items, "
            "good and bad, that were put to every judge. Label more, or use --rejudge."
        )
    audit = overruled(item.scorecard for item in items)
    weights = weights.model_copy(update={"agreement": reached})
    return Report(len(golds), rows, choices, audit, fits, choice_fit, weights, warnings)


def falls(before: Mapping[str, float], report: Report, tolerance: float) -> list[str]:
    """A sentence for each labelled dimension whose agreement is more than `tolerance` under what it was."""
    labelled = {row.dimension for row in report.agreement} | ({_WIN} if report.choices else set())
    after = report.weights.agreement
    return [
        f"Agreement on {name} fell from {was:.2f} to "
        + (f"{after[name]:.2f}." if name in after else "nothing that can be measured.")
        for name, was in before.items()
        if name in labelled and (name not in after or after[name] < was - tolerance)
    ]


def _reached(items: Sequence[Item], name: str, weights: Weights) -> float | None:
    """The panel's Spearman correlation under `weights`."""

    def rescored(item: Item) -> Item:
        score = panel_score(scores_on(item.scorecard.judgements, name), name, weights, item.length)
        return replace(item, scorecard=replace(item.scorecard, scores={name: score}))

    rho = agreement([rescored(item) for item in items], name).spearman
    return round(rho.value, 4) if rho else None


def _about_labels(golds: Sequence[Gold]) -> list[str]:
    count = len(golds)
    single = sum(gold.labellers < 2 for gold in golds)
    disputed = sum(gold.disputed for gold in golds)
    refusals = sum(gold.should_refuse for gold in golds)
    found = []
    if count < _ENOUGH:
        found.append(f"Too few labels: with {count} of the {_ENOUGH} items needed, these figures are rough.")
    if single:
        found.append(f"Only one person labelled {single} of {count} items. Have a second label them.")
    if disputed:
        found.append(f"Two labellers conflict on {disputed} of {count} items. Those scores wait for a third.")
    if refusals < _REFUSAL_SHARE * count:
        found.append(
            f"Tasks that should be refused are {refusals} of {count} items, under {_REFUSAL_SHARE:.0%}, so "
            "little is known of how refusals are judged. Add some, marked should_refuse."
        )
    return found


def _about_judges(rows: Sequence[Agreement], choices: Sequence[ChoiceAgreement]) -> list[str]:
    panel = [row for row in rows if row.judge is None]
    found = []
    if weak := [row.dimension for row in panel if row.flagged]:
        found.append(f"The panel does not reach a Spearman correlation of {TRUSTED} on {', '.join(weak)}.")
    if thin := [row.dimension for row in panel if row.count < _ENOUGH <= max(each.count for each in panel)]:
        found.append(f"Too few labels on {', '.join(thin)}: {_ENOUGH} items are needed for each.")
    for each in choices:
        if each.position_bias and each.position_bias.excludes(0.5):
            found.append(
                f"{each.judge} picks the answer shown first {each.position_bias.value:.0%} of the time."
            )
    return found
