"""How well one judge's scores, or the panel's, agree with people's."""

import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from judges.calibration import estimates
from judges.calibration.estimates import Estimate, share
from judges.calibration.labels import Gold
from judges.families import family
from judges.scorecard import Confidence, Scorecard
from judges.voting import BAD, CONTROVERSY, scores_on

TRUSTED = 0.7


@dataclass(frozen=True, slots=True)
class Item:
    """A labelled answer beside its scorecard. `length` is None where the text is gone."""

    gold: Gold
    scorecard: Scorecard
    length: int | None = None
    agent_model: str | None = None


@dataclass(frozen=True, slots=True)
class Agreement:
    """One judge on one dimension. The panel's `judge` is None."""

    judge: str | None
    dimension: str
    count: int
    spearman: Estimate | None
    # Spearman's correlation is under 0.7, or cannot be computed.
    flagged: bool
    kendall: Estimate | None
    kappa: Estimate | None
    # People's scores down, the judge's across.
    confusion: list[list[int]]
    # On bad answers.
    precision: Estimate | None
    recall: Estimate | None
    # The share within half a point of people, by the confidence that the judge stated.
    accuracy: dict[Confidence, Estimate]
    # Points beyond people's: for each doubling of length, and for an agent of the judge's own family.
    length_bias: Estimate | None
    family_bias: Estimate | None


def agreement(
    items: Sequence[Item], dimension: str, judge: str | None = None, models: Sequence[str] = ()
) -> Agreement:
    """Over the items that both scored. `models` are the judge's model, or all of the panel's."""
    read = [
        (item, *_reading(item.scorecard, dimension, judge)) for item in items if dimension in item.gold.scores
    ]
    read = [each for each in read if each[1] is not None]
    judged = np.array([score for _, score, _ in read], dtype=float)
    human = np.array([item.gold.scores[dimension] for item, _, _ in read], dtype=float)
    doublings = np.array([doublings_of(item) for item, _, _ in read], dtype=float)
    families = set(map(family, models))
    kin = [family(item.agent_model) in families if item.agent_model else math.nan for item, _, _ in read]

    table = estimates.confusion(judged, human)
    caught = table[:BAD, :BAD].sum()
    close = np.abs(judged - human) <= 0.5
    stated = {level: close[[each[2] is level for each in read]] for level in Confidence} if read else {}
    rho = estimates.spearman(judged, human)
    return Agreement(
        judge,
        dimension,
        len(read),
        spearman=rho,
        flagged=rho is None or rho.value < TRUSTED,
        kendall=estimates.kendall(judged, human),
        kappa=estimates.kappa(table),
        confusion=table.tolist(),
        precision=share(caught, table[:, :BAD].sum()),
        recall=share(caught, table[:BAD].sum()),
        accuracy={level: rate for level, hits in stated.items() if (rate := share(hits.sum(), len(hits)))},
        length_bias=estimates.effect(doublings, judged, human),
        family_bias=estimates.effect(np.array(kin, dtype=float), judged, human),
    )


def overruled(scorecards: Iterable[Scorecard]) -> Estimate | None:
    """How often "high" is wrong, by the audits alone, with no labels.

    Of the audited answers whose first judge was sure, the share where the median of the others is two
    points away on some dimension.
    """
    wrong = []
    for card in scorecards:
        spoke = [each for each in card.judgements if each.abstention is None]
        if card.audited and len(spoke) > 1 and spoke[0].confidence is Confidence.HIGH:
            gaps = [
                abs(score - statistics.median(others.values()))
                for name, score in spoke[0].scores.items()
                if score is not None and (others := scores_on(spoke[1:], name))
            ]
            wrong.append(max(gaps, default=0) >= CONTROVERSY)
    return share(sum(wrong), len(wrong))


def doublings_of(item: Item) -> float:
    return math.nan if item.length is None else math.log2(max(item.length, 1))


def _reading(card: Scorecard, dimension: str, judge: str | None) -> tuple[float | None, Confidence | None]:
    """A score and the confidence behind it. The panel is as sure as its least sure judge."""
    if judge is None:
        stated = {each.confidence for each in card.judgements}
        return card.scores.get(dimension), next(
            (level for level in reversed(Confidence) if level in stated), None
        )
    own = (each for each in card.judgements if each.judge == judge)
    return next(((each.scores.get(dimension), each.confidence) for each in own), (None, None))
