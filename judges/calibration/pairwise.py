"""Judges' choices between two answers against people's, and the weights that those earn."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np
from scipy import optimize, special

from judges import voting
from judges.calibration.estimates import Estimate, Floats, share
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
    """Fits each judge's weight: the log-odds that its vote adds to an answer's being people's choice."""
    votes = []
    for contest in contests:
        ballot = {choice.judge: choice.vote or 0 for choice in contest.choices}
        votes.append([ballot[judge] for judge in configured])
    winners = [contest.gold.preferred for contest in contests]
    coefficients = _logistic_regression(np.array(votes, dtype=float), np.array(winners, dtype=float))
    return dict(zip(configured, coefficients.round(4).tolist(), strict=True))


def _logistic_regression(votes: Floats, winners: Floats) -> Floats:
    """Fits one coefficient for each column of `votes` to `winners` of 1 and -1, with an L2 penalty of 1.

    The model has no intercept, so that it favours neither the reference nor the other answer.
    """
    count, judge_count = votes.shape
    votes_for_winner = votes * winners[:, None]

    def loss_and_gradient(coefficients: Floats) -> tuple[float, Floats]:
        margins = votes_for_winner @ coefficients
        loss = coefficients @ coefficients / 2 - special.log_expit(margins).sum()
        gradient = coefficients - special.expit(-margins) @ votes_for_winner
        return loss / count, gradient / count

    tolerances = {"gtol": 1e-4, "ftol": 1e-14}
    result = optimize.minimize(
        loss_and_gradient, np.zeros(judge_count), jac=True, method="L-BFGS-B", options=tolerances
    )
    return np.asarray(result.x, dtype=float)
