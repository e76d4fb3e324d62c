"""Runs a whole calibration: measures agreement, fits weights, and collects warnings for the reader."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from judges.calibration.agreements import TRUSTED, Agreement, Item, agreement, overruled
from judges.calibration.estimates import Estimate
from judges.calibration.fitting import FEWEST_TO_FIT, Fit, can_fit, fit
from judges.calibration.labels import Gold
from judges.calibration.pairwise import ChoiceAgreement, ChoiceFit, Contest, choice_agreement, fit_choices
from judges.settings import JudgeSettings
from judges.voting import panel_score, scores_on
from judges.weights import Weights

_ENOUGH_ITEMS = 100
_LEAST_REFUSAL_SHARE = 0.1
# No dimension may have this name, so pairwise accuracy can be kept beside theirs.
_WIN = "win"


@dataclass(frozen=True, slots=True)
class Report:
    """The result of a calibration. `items` counts the labelled answers and contests together."""

    items: int
    # Each labelled dimension has a row for the panel, followed by a row for each judge.
    agreement: list[Agreement]
    choices: list[ChoiceAgreement]
    # How often audits overruled a judge that stated high confidence.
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
    """Measures the judges against people's labels, and fits their weights.

    It fits on `splits` random halves, which blocks for long enough that a server should use a thread.
    """
    configured = {judge.name: judge.weight for judge in judges}
    labelled = _labelled_dimensions(items, dimensions)
    agreements = _agreements(items, labelled, judges)
    choices = []
    if contests:
        choices = [choice_agreement(contests, judge) for judge in configured]

    fits = []
    unfitted = []
    for dimension in labelled:
        dimension_fit = fit(items, dimension, configured, splits)
        if dimension_fit:
            fits.append(dimension_fit)
        else:
            unfitted.append(dimension)
    choice_fit = fit_choices(contests, configured, splits)
    if contests and not choice_fit:
        unfitted.append(_WIN)

    weights = _fitted_weights(configured, fits, choice_fit)
    reached = _correlations_under(weights, items, labelled)
    if choice_fit:
        reached[_WIN] = choice_fit.fitted
    weights = weights.model_copy(update={"agreement": reached})

    golds = [item.gold for item in items] + [contest.gold for contest in contests]
    warnings = _label_warnings(golds) + _judge_warnings(agreements, choices) + _fit_warnings(unfitted)
    audit = overruled(item.scorecard for item in items)
    return Report(len(golds), agreements, choices, audit, fits, choice_fit, weights, warnings)


def warnings_on(
    items: Sequence[Item], dimensions: Sequence[str], judges: Sequence[JudgeSettings] = ()
) -> list[str]:
    """Returns what `calibrate` would warn of, without fitting any weights. Without `judges`, none are due."""
    labelled = _labelled_dimensions(items, dimensions)
    rows = _agreements(items, labelled, judges=())
    configured = {judge.name: judge.weight for judge in judges}
    unfitted = [dimension for dimension in labelled if judges and not can_fit(items, dimension, configured)]
    warnings = _label_warnings([item.gold for item in items]) + _judge_warnings(rows, choices=())
    return warnings + _fit_warnings(unfitted)


def falls(before: Mapping[str, float], report: Report, tolerance: float) -> list[str]:
    """Writes a sentence for each labelled dimension whose agreement fell by more than `tolerance`."""
    labelled = {row.dimension for row in report.agreement}
    if report.choices:
        labelled.add(_WIN)
    after = report.weights.agreement
    sentences = []
    for name, was in before.items():
        if name not in labelled:
            continue
        fell = f"Agreement on {_in_words([name])} fell from {was:.2f}"
        if name not in after:
            sentences.append(f"{fell} to nothing that can be measured.")
        elif after[name] < was - tolerance:
            sentences.append(f"{fell} to {after[name]:.2f}.")
    return sentences


def _in_words(dimensions: Sequence[str]) -> str:
    return ", ".join(dimensions).replace("_", " ")


def _fit_warnings(unfitted: Sequence[str]) -> list[str]:
    if not unfitted:
        return []
    return [
        f"No weights were fitted for {_in_words(unfitted)}. That takes {FEWEST_TO_FIT} labelled items, "
        "good and bad, that were put to every judge. Label more, or use `shadow calibrate --rejudge`."
    ]


def _labelled_dimensions(items: Sequence[Item], dimensions: Sequence[str]) -> list[str]:
    """Selects the dimensions on which people scored at least one item."""
    scored: set[str] = set()
    for item in items:
        scored.update(item.gold.scores)
    return [dimension for dimension in dimensions if dimension in scored]


def _agreements(
    items: Sequence[Item], dimensions: Sequence[str], judges: Sequence[JudgeSettings]
) -> list[Agreement]:
    """Measures, on each dimension, the panel's agreement with people and then each judge's."""
    panel_models = [judge.model for judge in judges]
    model_by_judge = {judge.name: judge.model for judge in judges}
    rows = []
    for dimension in dimensions:
        rows.append(agreement(items, dimension, None, panel_models))
        for judge, model in model_by_judge.items():
            rows.append(agreement(items, dimension, judge, [model]))
    return rows


def _fitted_weights(
    configured: Mapping[str, float], fits: Sequence[Fit], choice_fit: ChoiceFit | None
) -> Weights:
    """Gathers the fits into one set of weights. The configured weights apply wherever nothing was fitted."""
    by_dimension, corrections = {}, {}
    for dimension_fit in fits:
        by_dimension[dimension_fit.dimension] = dimension_fit.weights
        if dimension_fit.length:
            corrections[dimension_fit.dimension] = dimension_fit.length
    total = sum(configured.values())
    shares = {judge: weight / total for judge, weight in configured.items()}
    pairwise = {}
    if choice_fit:
        pairwise = choice_fit.weights
    return Weights(judges=shares, dimensions=by_dimension, length=corrections, pairwise=pairwise)


def _correlations_under(
    weights: Weights, items: Sequence[Item], dimensions: Sequence[str]
) -> dict[str, float]:
    """Measures the panel's Spearman correlation under `weights`, on each dimension that has one."""
    correlations = {}
    for dimension in dimensions:
        rescored = []
        for item in items:
            judge_scores = scores_on(item.scorecard.judgements, dimension)
            score = panel_score(judge_scores, dimension, weights, item.length)
            rescored.append(replace(item, scorecard=replace(item.scorecard, scores={dimension: score})))
        rho = agreement(rescored, dimension).spearman
        if rho:
            correlations[dimension] = round(rho.value, 4)
    return correlations


def _label_warnings(golds: Sequence[Gold]) -> list[str]:
    """Warns of labels that are too few, unconfirmed, disputed, or short of tasks to refuse."""
    count = len(golds)
    labelled_once = sum(gold.labellers < 2 for gold in golds)
    disputed = sum(gold.disputed for gold in golds)
    refusals = sum(gold.should_refuse for gold in golds)
    warnings = []
    if count < _ENOUGH_ITEMS:
        warnings.append(
            f"Too few labels: with {count} of the {_ENOUGH_ITEMS} items needed, these figures are rough."
        )
    if labelled_once:
        warnings.append(
            f"Only one person labelled {labelled_once} of {count} items. Have a second label them."
        )
    if disputed:
        warnings.append(
            f"Two labellers conflict on {disputed} of {count} items. Those scores wait for a third."
        )
    if refusals < _LEAST_REFUSAL_SHARE * count:
        warnings.append(
            f"Tasks that should be refused are {refusals} of {count} items, "
            f"under {_LEAST_REFUSAL_SHARE:.0%}, so little is known of how refusals are judged. "
            "Add some, and mark them in Review or in a file's column `should_refuse`."
        )
    return warnings


def _judge_warnings(rows: Sequence[Agreement], choices: Sequence[ChoiceAgreement]) -> list[str]:
    """Warns of dimensions with weak agreement or few labels, and of judges with a position bias."""
    panel = [row for row in rows if row.judge is None]
    warnings = []
    weak = [row.dimension for row in panel if row.flagged]
    if weak:
        warnings.append(f"The panel does not reach a Spearman correlation of {TRUSTED} on {_in_words(weak)}.")
    # Single dimensions are named only if another has enough labels. Otherwise the whole set is too small.
    thin = [row.dimension for row in panel if row.count < _ENOUGH_ITEMS]
    if thin and len(thin) < len(panel):
        warnings.append(f"Too few labels on {_in_words(thin)}: {_ENOUGH_ITEMS} items are needed for each.")
    for choice in choices:
        bias = choice.position_bias
        if bias and bias.excludes(0.5):
            warnings.append(f"{choice.judge} picks the answer shown first {bias.value:.0%} of the time.")
    return warnings
