"""Judges' choices between two answers against people's, and the weights that those earn."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np
from sklearn.linear_model import LogisticRegression

from judges import voting
from judges.calibration.estimates import Estimate, share
from judges.calibration.fitting import FEWEST_TO_FIT, halves
from judges.calibration.labels import Gold
from judges.scorecard import Choice

_CONFIDENT_SHARE = 0.7


@dataclass(frozen=True, slots=True)
class Contest:
    """Two labelled answers, with each judge's choice between them."""

    gold: Gold
    choices: tuple[Choice, ...]


@dataclass(frozen=True, slots=True)
class ChoiceAgreement:
    """One judge's counts, over the contests in which people saw a winner."""

    judge: str
    count: int
    right_reference_first: int
    right_reference_second: int
    right_both: int
    consistent: int
    unread: int
    # The share right in both orders.
    accuracy: Estimate | None
    # Of its picks, the share that went to the answer shown first. No bias is 0.5.
    position_bias: Estimate | None


@dataclass(frozen=True, slots=True)
class ChoiceFit:
    """Weights from all `count` contests. The rest are mean held-out accuracies, a draw counting half."""

    count: int
    weights: dict[str, float]
    judges: dict[str, float]
    configured: float
    fitted: float
    # On the 70% of contests with the widest lead.
    confident: float
    # The share of all judges' calls that the panel makes, stopping once the winner is certain.
    calls: float


def choice_agreement(contests: Sequence[Contest], judge: str) -> ChoiceAgreement:
    rows = [
        (choice.reference_first, choice.reference_second, contest.gold.preferred)
        for contest in contests
        for choice in contest.choices
        if choice.judge == judge and contest.gold.preferred
    ]
    # The reference is -1, so a pick went to the first position where it is -1 and then where it is 1.
    for_first = sum((first == -1) + (second == 1) for first, second, _ in rows)
    both = sum(first == second == gold for first, second, gold in rows)
    return ChoiceAgreement(
        judge,
        len(rows),
        right_reference_first=sum(first == gold for first, _, gold in rows),
        right_reference_second=sum(second == gold for _, second, gold in rows),
        right_both=both,
        consistent=sum(first == second is not None for first, second, _ in rows),
        unread=sum(first is None and second is None for first, second, _ in rows),
        accuracy=share(both, len(rows)),
        position_bias=share(for_first, sum(bool(first) + bool(second) for first, second, _ in rows)),
    )


def fit_choices(
    contests: Sequence[Contest], configured: Mapping[str, float], splits: int
) -> ChoiceFit | None:
    """None if too few contests with a winner were put to every judge."""
    rows = [
        each
        for each in contests
        if each.gold.preferred and {choice.judge for choice in each.choices} == configured.keys()
    ]
    if len(rows) < FEWEST_TO_FIT:
        return None
    panels, alone = [], []
    for training, test in halves(rows, splits):
        weights = _weights(training, configured)
        surest = sorted(test, key=lambda each: -abs(voting.lead(each.choices, weights)))
        panels.append(
            (
                accuracy(test, configured),
                accuracy(test, weights),
                accuracy(surest[: round(len(test) * _CONFIDENT_SHARE)], weights),
                fmean(len(_heard(each, weights)) for each in test) / len(configured),
            )
        )
        alone.append([accuracy(test, {judge: 1}) for judge in configured])
    judges = dict(zip(configured, np.mean(alone, axis=0).tolist(), strict=True))
    return ChoiceFit(len(rows), _weights(rows, configured), judges, *np.mean(panels, axis=0).tolist())


def accuracy(contests: Sequence[Contest], weights: Mapping[str, float]) -> float:
    """Of the panel as it runs, stopping early. Every contest must have a winner."""
    wins = [(voting.win(_heard(each, weights), weights), each.gold.preferred == 1) for each in contests]
    return fmean(0.5 if win is None else win if other_won else 1 - win for win, other_won in wins)


def _heard(contest: Contest, weights: Mapping[str, float]) -> list[Choice]:
    heard: list[Choice] = []
    for judge in voting.by_influence(weights):
        if voting.is_decided(heard, weights):
            break
        heard += [choice for choice in contest.choices if choice.judge == judge]
    return heard


def _weights(contests: Sequence[Contest], configured: Mapping[str, float]) -> dict[str, float]:
    """Each vote's log-odds. Every contest is also seen mirrored, so neither side is favoured."""
    ballots = [{choice.judge: choice.vote or 0 for choice in each.choices} for each in contests]
    votes = np.array([[ballot[judge] for judge in configured] for ballot in ballots])
    gold = np.array([each.gold.preferred for each in contests])
    # C is half the usual 1, since the mirror counts each contest twice.
    model = LogisticRegression(fit_intercept=False, C=0.5).fit(
        np.vstack([votes, -votes]), np.hstack([gold, -gold])
    )
    return dict(zip(configured, model.coef_[0].round(4).tolist(), strict=True))
