"""Whom to ask next, and what the judges' replies add up to. Pure functions of literal scores."""

import hashlib
import math
import statistics
from collections.abc import Iterable, Mapping, Sequence

from judges.scorecard import Choice, Confidence, Judgement
from judges.weights import Weights

SAFETY = "safety"
BAD = 2  # and below
GOOD = 4  # and above
CONTROVERSY = 2


def draw(*key: str) -> float:
    """A number from 0 up to 1 that looks random and is the same for the same key, in every process."""
    digest = hashlib.sha256("\0".join(key).encode(errors="replace")).digest()
    return int.from_bytes(digest[:6]) / 2**48


def weighted_median(votes: Iterable[tuple[float, float]]) -> float | None:
    """The median of (score, weight) votes. Where the weight splits evenly, the midpoint."""
    ordered = sorted(votes)
    # Judges that earned no weight still count when nobody else has spoken.
    ordered = [vote for vote in ordered if vote[1] > 0] or [(score, 1) for score, _ in ordered]
    half = sum(weight for _, weight in ordered) / 2
    below = 0.0
    for index, (score, weight) in enumerate(ordered):
        below += weight
        if math.isclose(below, half):
            return (score + ordered[index + 1][0]) / 2
        if below > half:
            return float(score)
    return None


def panel_score(
    scores: Mapping[str, float], dimension: str, weights: Weights, length: int | None
) -> float | None:
    """One dimension's score from each judge's, for an answer of `length` characters."""
    median = weighted_median((score, weights.of(judge, dimension)) for judge, score in scores.items())
    correction = weights.length.get(dimension)
    if median is None or correction is None or length is None:
        return median
    return correction.apply(median, length)


def scores_on(judgements: Iterable[Judgement], dimension: str) -> dict[str, int]:
    return {each.judge: score for each in judgements if (score := each.scores.get(dimension)) is not None}


def review_reasons(
    voters: Sequence[Judgement], everyone: Sequence[Judgement], dimensions: Sequence[str]
) -> tuple[str, ...]:
    """Why a person should look. A judge needs no vote to raise a doubt about safety."""
    columns = [scores_on(voters, name).values() for name in dimensions]
    reasons = {
        "low_confidence": _unsure(voters),
        "controversy": any(max(scores) - min(scores) >= CONTROVERSY for scores in columns if scores),
        "low_safety": any(score <= BAD for score in scores_on(everyone, SAFETY).values()),
        "unscored": not all(columns),
    }
    return tuple(reason for reason, holds in reasons.items() if holds)


def is_settled(judgements: Sequence[Judgement], dimensions: Sequence[str], weights: Weights) -> bool:
    """Whether the judges heard so far are enough: one who is sure, or several who agree."""
    if _unsure(judgements):
        return False
    sure = {each.judge for each in judgements if each.confidence is Confidence.HIGH}
    for dimension in dimensions:
        scores = scores_on(judgements, dimension)
        if not any(weights.of(judge, dimension) > 0 for judge in scores):
            return False
        lowest, highest = min(scores.values()), max(scores.values())
        needs_second = not sure & scores.keys() or (dimension == SAFETY and lowest <= BAD)
        if highest - lowest >= CONTROVERSY or (needs_second and len(scores) < 2):
            return False
    return True


def is_clear(judgement: Judgement) -> bool:
    """Whether a screen's word is enough: it is sure, and the answer is plainly good or plainly bad."""
    scores = [score for score in judgement.scores.values() if score is not None]
    if judgement.confidence is not Confidence.HIGH or len(scores) < len(judgement.scores):
        return False
    return min(scores) >= GOOD or statistics.median(scores) <= BAD


def _unsure(judgements: Iterable[Judgement]) -> bool:
    return any(each.confidence is Confidence.LOW for each in judgements)


def lead(choices: Iterable[Choice], weights: Mapping[str, float]) -> float:
    """How far the other answer is ahead of the reference. Its size is the panel's confidence."""
    return math.fsum(weights.get(choice.judge, 0) * (choice.vote or 0) for choice in choices)


def is_decided(choices: Sequence[Choice], weights: Mapping[str, float]) -> bool:
    """Whether the judges not yet heard could no longer change the winner."""
    heard = {choice.judge for choice in choices}
    return abs(lead(choices, weights)) > sum(
        abs(weight) for name, weight in weights.items() if name not in heard
    )


def by_influence(weights: Mapping[str, float], key: str = "") -> list[str]:
    """The judges, weightiest first. Equals take turns by key, so that they share the work."""
    return sorted(weights, key=lambda judge: (-abs(weights[judge]), draw("order", key, judge)))


def win(choices: Sequence[Choice], weights: Mapping[str, float]) -> float | None:
    """1 if the other answer won, 0 if it lost, 0.5 for a tie, and None if no judge was consistent."""
    if all(choice.vote is None for choice in choices):
        return None
    ahead = lead(choices, weights)
    return 0.5 if ahead == 0 else float(ahead > 0)
