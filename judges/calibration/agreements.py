"""Measures how well one judge's scores, or the panel's, agree with people's."""

import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from judges.calibration import estimates
from judges.calibration.estimates import Estimate, share
from judges.calibration.labels import Gold
from judges.families import family
from judges.scorecard import Confidence, Scorecard
from judges.voting import BAD, CONTROVERSY, lowest_confidence, replied, scores_on

# The Spearman correlation with people's scores below which a judge is flagged.
TRUSTED = 0.7


@dataclass(frozen=True, slots=True)
class Item:
    """A labelled answer with its scorecard. `length` is None if the answer's text is no longer stored."""

    gold: Gold
    scorecard: Scorecard
    length: int | None = None
    agent_model: str | None = None


@dataclass(frozen=True, slots=True)
class Agreement:
    """One judge's agreement with people on one dimension. `judge` is None for the panel as a whole."""

    judge: str | None
    dimension: str
    count: int
    spearman: Estimate | None
    # Whether Spearman's correlation is under 0.7, or cannot be computed.
    flagged: bool
    kendall: Estimate | None
    kappa: Estimate | None
    # Counts of answers, with a row for each of people's scores and a column for each of the judge's.
    confusion: list[list[int]]
    # Precision and recall measure how well the judge finds the answers that people scored as bad.
    precision: Estimate | None
    recall: Estimate | None
    # The share of scores within half a point of people's, by the confidence that the judge stated.
    accuracy: dict[Confidence, Estimate]
    # The points that the judge gives beyond people's for each doubling of an answer's length, and for an
    # agent of the judge's own model family.
    length_bias: Estimate | None
    family_bias: Estimate | None


class _Rating(NamedTuple):
    """The score that a judge or the panel gave an item on one dimension, with its stated confidence."""

    item: Item
    score: float
    confidence: Confidence | None


def agreement(
    items: Sequence[Item], dimension: str, judge: str | None = None, models: Sequence[str] = ()
) -> Agreement:
    """Measures a judge's agreement with people over the items that both scored on `dimension`.

    A `judge` of None means the panel. `models` holds the judge's model, or all of the panel's.
    """
    ratings = _ratings(items, dimension, judge)
    judged = np.array([rating.score for rating in ratings], dtype=float)
    human = np.array([rating.item.gold.scores[dimension] for rating in ratings], dtype=float)
    doublings = np.array([doublings_of(rating.item) for rating in ratings], dtype=float)
    families = set(map(family, models))
    same_family = np.array([_in_families(rating.item, families) for rating in ratings], dtype=float)

    table = estimates.confusion(judged, human)
    bad_to_both = table[:BAD, :BAD].sum()
    rho = estimates.spearman(judged, human)
    return Agreement(
        judge,
        dimension,
        len(ratings),
        spearman=rho,
        flagged=rho is None or rho.value < TRUSTED,
        kendall=estimates.kendall(judged, human),
        kappa=estimates.kappa(table),
        confusion=table.tolist(),
        precision=share(bad_to_both, table[:, :BAD].sum()),
        recall=share(bad_to_both, table[:BAD].sum()),
        accuracy=_accuracy_by_confidence(ratings, dimension),
        length_bias=estimates.effect(doublings, judged, human),
        family_bias=estimates.effect(same_family, judged, human),
    )


def overruled(scorecards: Iterable[Scorecard]) -> Estimate | None:
    """Estimates how often a judge that states high confidence is wrong, from audits and without labels.

    Of the audited answers whose first judge had high confidence, this is the share where the median of the
    other judges is at least two points away on some dimension.
    """
    outcomes = []
    for card in scorecards:
        judgements = replied(card.judgements)
        if not card.audited or len(judgements) < 2:
            continue
        first, *later = judgements
        if first.confidence is not Confidence.HIGH:
            continue
        gaps = []
        for dimension, score in first.scores.items():
            later_scores = scores_on(later, dimension)
            if score is not None and later_scores:
                gaps.append(abs(score - statistics.median(later_scores.values())))
        outcomes.append(max(gaps, default=0) >= CONTROVERSY)
    return share(sum(outcomes), len(outcomes))


def doublings_of(item: Item) -> float:
    """Returns the base-2 logarithm of the answer's length, or NaN if the length is unknown."""
    if item.length is None:
        return math.nan
    return math.log2(max(item.length, 1))


def _ratings(items: Sequence[Item], dimension: str, judge: str | None) -> list[_Rating]:
    """Collects the judge's ratings of the items that both it and people scored on `dimension`."""
    ratings = []
    for item in items:
        if dimension in item.gold.scores:
            score, confidence = _score_and_confidence(item.scorecard, dimension, judge)
            if score is not None:
                ratings.append(_Rating(item, score, confidence))
    return ratings


def _score_and_confidence(
    card: Scorecard, dimension: str, judge: str | None
) -> tuple[float | None, Confidence | None]:
    """Reads a judge's score and confidence. The panel is as confident as its least confident judge."""
    if judge is None:
        return card.scores.get(dimension), lowest_confidence(card.judgements)
    for judgement in card.judgements:
        if judgement.judge == judge:
            return judgement.scores.get(dimension), judgement.confidence
    return None, None


def _in_families(item: Item, families: set[str]) -> float:
    """Returns 1 if the agent's model is from one of `families`, 0 if it is not, and NaN if it is unknown."""
    if not item.agent_model:
        return math.nan
    return float(family(item.agent_model) in families)


def _accuracy_by_confidence(ratings: Sequence[_Rating], dimension: str) -> dict[Confidence, Estimate]:
    """Measures the share of scores within half a point of people's, at each confidence that was stated."""
    accuracy = {}
    for level in Confidence:
        is_close = []
        for rating in ratings:
            if rating.confidence is level:
                is_close.append(abs(rating.score - rating.item.gold.scores[dimension]) <= 0.5)
        rate = share(sum(is_close), len(is_close))
        if rate:
            accuracy[level] = rate
    return accuracy
