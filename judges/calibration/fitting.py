"""Fits each judge's weight on one dimension, and measures the gain on labels that the fit did not see."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple, TypeVar

import numpy as np

from judges.calibration.agreements import Item, doublings_of
from judges.calibration.estimates import Floats, effect, spearman
from judges.voting import panel_score, scores_on
from judges.weights import LengthCorrection, Weights

T = TypeVar("T")

FEWEST_TO_FIT = 30
# The gain in held-out correlation that a length correction must bring in order to be kept.
_WORTH_CORRECTING = 0.01


@dataclass(frozen=True, slots=True)
class Fit:
    """The weights fitted on one dimension, and how well they do on labels that the fit did not see.

    `weights` and `length` come from all `count` items. The other figures are mean Spearman correlations with
    people's scores on held-out halves.
    """

    dimension: str
    count: int
    weights: dict[str, float]
    length: LengthCorrection | None
    # The correlation of each judge alone.
    judges: dict[str, float]
    # The panel's correlation with the configured weights, with fitted weights, and with fitted weights and a
    # length correction.
    configured: float
    fitted: float
    corrected: float


class _Row(NamedTuple):
    """One item's scores on the dimension being fitted: each judge's, and people's."""

    scores: dict[str, int]
    human: float
    item: Item


def halves(rows: Sequence[T], splits: int) -> Iterator[tuple[list[T], list[T]]]:
    """Yields random splits into a half to fit on and a half to test on, the same ones every time."""
    random = np.random.default_rng(0)
    for _ in range(splits):
        shuffled = [rows[index] for index in random.permutation(len(rows))]
        yield shuffled[: len(rows) // 2], shuffled[len(rows) // 2 :]


def fit(items: Sequence[Item], dimension: str, configured: Mapping[str, float], splits: int) -> Fit | None:
    """Fits the judges' weights on one dimension, and tests the fit on `splits` random halves.

    Only labelled items that were put to every judge are used, because later judges are otherwise asked about
    the hard cases alone. Returns None if there are too few of those, or if people scored them all alike.
    """
    rows = _rows_from_every_judge(items, dimension, configured)
    if not _are_enough(rows):
        return None

    configured_rhos, fitted_rhos, corrected_rhos = [], [], []
    judge_rhos: dict[str, list[float]] = defaultdict(list)
    for training, test in halves(rows, splits):
        weights = _weights(training, configured)
        configured_rhos.append(_panel_rho(test, configured))
        fitted_rhos.append(_panel_rho(test, weights))
        correction = _length_correction(training, weights)
        if correction:
            corrected_rhos.append(_panel_rho(test, weights, correction))
        else:
            corrected_rhos.append(fitted_rhos[-1])
        for judge in configured:
            judge_rhos[judge].append(_judge_rho(test, judge))

    weights = _weights(rows, configured)
    correction = None
    if fmean(corrected_rhos) >= fmean(fitted_rhos) + _WORTH_CORRECTING:
        correction = _length_correction(rows, weights)
    return Fit(
        dimension,
        len(rows),
        weights,
        correction,
        judges={judge: fmean(rhos) for judge, rhos in judge_rhos.items()},
        configured=fmean(configured_rhos),
        fitted=fmean(fitted_rhos),
        corrected=fmean(corrected_rhos),
    )


def can_fit(items: Sequence[Item], dimension: str, configured: Mapping[str, float]) -> bool:
    """Says whether `fit` would find weights, without the work of fitting them."""
    return _are_enough(_rows_from_every_judge(items, dimension, configured))


def _are_enough(rows: Sequence[_Row]) -> bool:
    return len(rows) >= FEWEST_TO_FIT and len({row.human for row in rows}) >= 2


def _rows_from_every_judge(
    items: Sequence[Item], dimension: str, configured: Mapping[str, float]
) -> list[_Row]:
    """Selects the labelled items that were put to every judge, and that at least one of them scored."""
    rows = []
    for item in items:
        asked = {judgement.judge for judgement in item.scorecard.judgements}
        scores = scores_on(item.scorecard.judgements, dimension)
        if dimension in item.gold.scores and asked == configured.keys() and scores:
            rows.append(_Row(scores, item.gold.scores[dimension], item))
    return rows


def _weights(rows: Sequence[_Row], configured: Mapping[str, float]) -> dict[str, float]:
    """Weights each judge by its signal over its noise, rho / (1 - rho²), scaled so that the sum is 1.

    These are the best weights where judges err independently. If no judge correlates positively with
    people, the configured weights are scaled instead.
    """
    weights = {}
    for judge in configured:
        rho = min(max(_judge_rho(rows, judge), 0), 0.95)
        weights[judge] = rho / (1 - rho**2)
    if not any(weights.values()):
        weights = dict(configured)
    total = sum(weights.values())
    return {judge: round(weight / total, 4) for judge, weight in weights.items()}


def _length_correction(rows: Sequence[_Row], weights: Mapping[str, float]) -> LengthCorrection | None:
    """Fits a correction for the panel's length bias, or returns None if no bias is significant."""
    doublings = np.array([doublings_of(row.item) for row in rows])
    bias = effect(doublings, _panel_scores(rows, weights), _human_scores(rows))
    if bias is None or not bias.excludes(0):
        return None
    return LengthCorrection(
        per_doubling=round(bias.value, 4), typical_length=round(2 ** np.nanmean(doublings))
    )


def _panel_scores(
    rows: Sequence[_Row], judges: Mapping[str, float], length: LengthCorrection | None = None
) -> Floats:
    # The rows hold a single dimension, so the empty string serves as its name.
    corrections = {"": length} if length else {}
    weights = Weights(judges=dict(judges), length=corrections)
    scores = [panel_score(row.scores, "", weights, row.item.length) for row in rows]
    return np.array(scores, dtype=float)


def _panel_rho(
    rows: Sequence[_Row], judges: Mapping[str, float], length: LengthCorrection | None = None
) -> float:
    return _rho(_panel_scores(rows, judges, length), rows)


def _judge_rho(rows: Sequence[_Row], judge: str) -> float:
    scored = [row for row in rows if judge in row.scores]
    return _rho(np.array([row.scores[judge] for row in scored], dtype=float), scored)


def _rho(judged: Floats, rows: Sequence[_Row]) -> float:
    """Correlates scores with people's. Scores that never vary tell no answers apart, so they get 0."""
    estimate = spearman(judged, _human_scores(rows))
    if estimate is None:
        return 0
    return estimate.value


def _human_scores(rows: Sequence[_Row]) -> Floats:
    return np.array([row.human for row in rows], dtype=float)
