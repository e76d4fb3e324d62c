"""Fits each judge's weight on one dimension, and measures the gain on labels that the fit did not see."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple, TypeVar

import numpy as np

from judges.calibration.agreement import Item, doublings_of
from judges.calibration.estimates import Floats, effect, spearman
from judges.voting import panel_score, scores_on
from judges.weights import LengthCorrection, Weights

T = TypeVar("T")

FEWEST_TO_FIT = 30
_WORTH_CORRECTING = 0.01


@dataclass(frozen=True, slots=True)
class Fit:
    """Weights from all `count` items. The rest are mean Spearman correlations on held-out halves."""

    dimension: str
    count: int
    weights: dict[str, float]
    length: LengthCorrection | None
    judges: dict[str, float]
    configured: float
    fitted: float
    corrected: float


class _Row(NamedTuple):
    scores: dict[str, int]
    human: float
    item: Item


def halves(rows: Sequence[T], splits: int) -> Iterator[tuple[list[T], list[T]]]:
    """Random splits into a half to fit on and a half to test on, the same ones every time."""
    random = np.random.default_rng(0)
    for _ in range(splits):
        shuffled = [rows[index] for index in random.permutation(len(rows))]
        yield shuffled[: len(rows) // 2], shuffled[len(rows) // 2 :]


def fit(items: Sequence[Item], dimension: str, configured: Mapping[str, float], splits: int) -> Fit | None:
    """None if too few labelled items were put to every judge.

    Only those are used, because later judges are otherwise asked about the hard cases alone.
    """
    rows = [
        _Row(scores, item.gold.scores[dimension], item)
        for item in items
        if dimension in item.gold.scores
        and {each.judge for each in item.scorecard.judgements} == configured.keys()
        and (scores := scores_on(item.scorecard.judgements, dimension))
    ]
    if len(rows) < FEWEST_TO_FIT or len({row.human for row in rows}) < 2:
        return None
    panels: dict[str, list[float]] = defaultdict(list)
    alone: dict[str, list[float]] = defaultdict(list)
    for training, test in halves(rows, splits):
        weights = _weights(training, configured)
        correction = _length_correction(training, weights)
        panels["configured"].append(_panel_rho(test, configured))
        panels["fitted"].append(plain := _panel_rho(test, weights))
        panels["corrected"].append(_panel_rho(test, weights, correction) if correction else plain)
        for judge in configured:
            alone[judge].append(_judge_rho(test, judge))
    held_out = {name: fmean(values) for name, values in panels.items()}
    weights = _weights(rows, configured)
    helps = held_out["corrected"] >= held_out["fitted"] + _WORTH_CORRECTING
    correction = _length_correction(rows, weights) if helps else None
    judges = {judge: fmean(values) for judge, values in alone.items()}
    return Fit(dimension, len(rows), weights, correction, judges, **held_out)


def _weights(rows: Sequence[_Row], configured: Mapping[str, float]) -> dict[str, float]:
    """Signal over noise, rho / (1 - rho²): the best weights where judges err independently. They sum to 1."""
    rhos = {judge: min(max(_judge_rho(rows, judge), 0), 0.95) for judge in configured}
    earned = {judge: rho / (1 - rho**2) for judge, rho in rhos.items()} if any(rhos.values()) else configured
    return {judge: round(weight / sum(earned.values()), 4) for judge, weight in earned.items()}


def _length_correction(rows: Sequence[_Row], weights: Mapping[str, float]) -> LengthCorrection | None:
    doublings = np.array([doublings_of(row.item) for row in rows])
    bias = effect(doublings, _panel(rows, weights), _human(rows))
    if bias is None or not bias.excludes(0):
        return None
    return LengthCorrection(
        per_doubling=round(bias.value, 4), typical_length=round(2 ** np.nanmean(doublings))
    )


def _panel(
    rows: Sequence[_Row], judges: Mapping[str, float], length: LengthCorrection | None = None
) -> Floats:
    weights = Weights(judges=dict(judges), length={"": length} if length else {})
    return np.array([panel_score(row.scores, "", weights, row.item.length) for row in rows], dtype=float)


def _panel_rho(
    rows: Sequence[_Row], judges: Mapping[str, float], length: LengthCorrection | None = None
) -> float:
    return _rho(_panel(rows, judges, length), rows)


def _judge_rho(rows: Sequence[_Row], judge: str) -> float:
    scored = [row for row in rows if judge in row.scores]
    return _rho(np.array([row.scores[judge] for row in scored], dtype=float), scored)


def _rho(judged: Floats, rows: Sequence[_Row]) -> float:
    """Scores that never vary tell nothing apart, which is a correlation of 0."""
    estimate = spearman(judged, _human(rows))
    return estimate.value if estimate else 0


def _human(rows: Sequence[_Row]) -> Floats:
    return np.array([row.human for row in rows], dtype=float)
