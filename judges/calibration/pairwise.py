"""Compares judges' choices between two answers with people's, and fits the judges' pairwise weights."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np
import scipy

from judges import voting
from judges.calibration.estimates import Estimate, Floats, share
from judges.calibration.fitting import FEWEST_TO_FIT, halves
from judges.calibration.labels import Gold
from judges.scorecard import Choice

_CONFIDENT_SHARE = 0.7


@dataclass(frozen=True, slots=True)
class Contest:
    """Two answers, with people's choice between them and each judge's."""

    gold: Gold
    choices: tuple[Choice, ...]


@dataclass(frozen=True, slots=True)
class ChoiceAgreement:
    """One judge's agreement with people, over the contests in which people saw a winner."""

    judge: str
    count: int
    # How often it picked people's winner with the reference shown first, shown second, and in both orders.
    right_reference_first: int
    right_reference_second: int
    right_both: int
    # How often it made the same pick in both orders.
    consistent: int
    # How often it gave no pick in either order.
    unread: int
    # The share of contests that it got right in both orders.
    accuracy: Estimate | None
    # The share of its picks that went to the answer shown first. An unbiased judge has 0.5.
    position_bias: Estimate | None


@dataclass(frozen=True, slots=True)
class ChoiceFit:
    """The fitted pairwise weights, and how well they do on contests that the fit did not see.

    `weights` comes from all `count` contests. The other figures are means over held-out halves, and a draw
    counts half towards an accuracy.
    """

    count: int
    weights: dict[str, float]
    # The accuracy of each judge alone.
    judges: dict[str, float]
    # The panel's accuracy with the configured weights, and with fitted ones.
    configured: float
    fitted: float
    # The fitted panel's accuracy on the 70% of contests with the widest lead.
    confident: float
    # The share of all judges' calls that the panel makes, stopping once the winner is certain.
    calls: float


def choice_agreement(contests: Sequence[Contest], judge: str) -> ChoiceAgreement:
    """Counts how often a judge picks people's winner, and how much the order of the answers sways it."""
    count = right_reference_first = right_reference_second = right_both = consistent = unread = 0
    picks = picks_of_first_shown = 0
    for contest in contests:
        winner = contest.gold.preferred
        for choice in contest.choices:
            if choice.judge != judge or not winner:
                continue
            count += 1
            right_reference_first += choice.reference_first == winner
            right_reference_second += choice.reference_second == winner
            right_both += choice.vote == winner
            consistent += choice.vote is not None
            unread += choice.reference_first is None and choice.reference_second is None
            picks += bool(choice.reference_first) + bool(choice.reference_second)
            # The answer shown first is the reference (-1) in one order, and the other answer (1) in the next.
            picks_of_first_shown += (choice.reference_first == -1) + (choice.reference_second == 1)
    return ChoiceAgreement(
        judge,
        count,
        right_reference_first=right_reference_first,
        right_reference_second=right_reference_second,
        right_both=right_both,
        consistent=consistent,
        unread=unread,
        accuracy=share(right_both, count),
        position_bias=share(picks_of_first_shown, picks),
    )


def fit_choices(
    contests: Sequence[Contest], configured: Mapping[str, float], splits: int
) -> ChoiceFit | None:
    """Fits the judges' pairwise weights, and tests the fit on `splits` random halves.

    Returns None if too few contests with a winner were put to every judge.
    """
    usable = []
    for contest in contests:
        asked = {choice.judge for choice in contest.choices}
        if contest.gold.preferred and asked == configured.keys():
            usable.append(contest)
    if len(usable) < FEWEST_TO_FIT:
        return None

    panel_figures, judge_accuracies = [], []
    for training, test in halves(usable, splits):
        weights = _weights(training, configured)
        widest_lead_first = sorted(test, key=lambda contest: -abs(voting.lead(contest.choices, weights)))
        confident = widest_lead_first[: round(len(test) * _CONFIDENT_SHARE)]
        judges_asked = fmean(len(_choices_until_decided(contest, weights)) for contest in test)
        # These are in the order of ChoiceFit's last four fields.
        panel_figures.append(
            (
                accuracy(test, configured),
                accuracy(test, weights),
                accuracy(confident, weights),
                judges_asked / len(configured),
            )
        )
        judge_accuracies.append([accuracy(test, {judge: 1}) for judge in configured])
    judge_means = dict(zip(configured, np.mean(judge_accuracies, axis=0).tolist(), strict=True))
    panel_means = np.mean(panel_figures, axis=0).tolist()
    return ChoiceFit(len(usable), _weights(usable, configured), judge_means, *panel_means)


def accuracy(contests: Sequence[Contest], weights: Mapping[str, float]) -> float:
    """Measures how often the panel picks people's winner, when it stops early as it does in a real run.

    A tie, or no consistent choice, counts half. People must have seen a winner in every contest.
    """
    credits = []
    for contest in contests:
        win = voting.win(_choices_until_decided(contest, weights), weights)
        if win is None:
            credits.append(0.5)
        elif contest.gold.preferred == 1:
            credits.append(win)
        else:
            credits.append(1 - win)
    return fmean(credits)


def _choices_until_decided(contest: Contest, weights: Mapping[str, float]) -> list[Choice]:
    """Lists the choices that the panel would ask for before the winner became certain."""
    choices: list[Choice] = []
    for judge in voting.by_influence(weights):
        if voting.is_decided(choices, weights):
            break
        choices += [choice for choice in contest.choices if choice.judge == judge]
    return choices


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
        loss = coefficients @ coefficients / 2 - scipy.special.log_expit(margins).sum()
        gradient = coefficients - scipy.special.expit(-margins) @ votes_for_winner
        return loss / count, gradient / count

    tolerances = {"gtol": 1e-4, "ftol": 1e-14}
    result = scipy.optimize.minimize(
        loss_and_gradient, np.zeros(judge_count), jac=True, method="L-BFGS-B", options=tolerances
    )
    return np.asarray(result.x, dtype=float)
