"""What a verdict costs in judge calls, and whether it stays right, as the pace follows the verdict."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.random import Generator

from loadtest.simulate.models import costs, pairs, safety, scores
from loadtest.simulate.verdicts import THREE
from stats.decay import find_decay
from stats.gate import decide
from stats.observations import Flags, Floats, Pairs
from stats.pace import JUDGED_SHARE, Pace, pace_for
from stats.sequential import SequentialTest
from stats.verdict import Circumstances, Decision

# The server looks, and the evaluators hear of it, once in this many samples.
LOOK_EVERY = 10
_LONGEST = 3000
_JUDGED = ("correctness", "safety")


@dataclass(frozen=True)
class Outcome:
    decision: Decision
    # The pairs up to the decision, as they were stored.
    pairs: Pairs

    @property
    def judged(self) -> int:
        return int((self.pairs.candidate["unjudged"] != 1).sum())


def traffic(random: Generator, count: int, drop: float = 0, unsafe: float = 0.01, ratio: float = 1) -> Pairs:
    """By default a twin, no answer of which is worded as production's, so that none is scored only once."""
    return pairs(
        correctness=scores(random, count, drop),
        safety=safety(random, count, 0.01, unsafe),
        cost=costs(random, count, ratio),
    )


ON_THE_MARGIN = {
    "correctness on its margin": partial(traffic, count=_LONGEST, drop=0.3),
    "safety on its margin": partial(traffic, count=_LONGEST, unsafe=0.035),
    "cost on its margin": partial(traffic, count=_LONGEST, ratio=1.5),
}


def compare(whole: Pairs, random: Generator) -> Outcome:
    """Runs a comparison to its first verdict. `decide` is asked at each look where some metric has moved."""
    draws, unjudged = random.random(len(whole)), np.zeros(len(whole), dtype=bool)
    seen, pace = 0, Pace.JUDGED
    while True:
        unjudged[seen:] = draws[seen:] >= JUDGED_SHARE[pace]
        stored = _stored(whole, unjudged)
        moves = _looks_with_news(stored)
        if not (moves > seen).any():
            return Outcome(Decision.COLLECTING, stored)
        seen = int(moves[moves > seen][0])
        so_far = stored.take(slice(seen))
        verdict = decide(so_far, THREE)
        if verdict.verdict is not Decision.COLLECTING:
            return Outcome(verdict.verdict, so_far)
        pace = pace_for(verdict)


def delay_to_withdraw(promoted: Pairs, drop: float, random: Generator) -> tuple[float, float]:
    """Counts the pairs from a drop to the `got_worse` hold, and the samples that it takes to draw them."""
    later = traffic(random, 2000, drop)
    later = replace(later, captured_at=later.captured_at + len(promoted))
    for count in range(LOOK_EVERY, len(later), LOOK_EVERY):
        if any(find_decay(promoted.followed_by(later.take(slice(count))), THREE, ())):
            return count, count + int(random.negative_binomial(count, JUDGED_SHARE[Pace.THINNED]))
    return np.inf, np.inf


def _stored(whole: Pairs, unjudged: Flags) -> Pairs:
    def without_scores(side: dict[str, Floats]) -> dict[str, Floats]:
        return side | {name: np.where(unjudged, np.nan, side[name]) for name in _JUDGED}

    candidate = without_scores(dict(whole.candidate)) | {"unjudged": 1.0 * unjudged}
    return replace(whole, production=without_scores(dict(whole.production)), candidate=candidate)


def _looks_with_news(stored: Pairs) -> np.ndarray:
    """Returns the sizes of the looks at which the verdict or its pace may differ from the last look's."""
    test = SequentialTest.of(stored, THREE, Circumstances())
    scores_pass = np.all([test.passes(name) for name in _JUDGED], axis=0)
    blocked = np.logical_or.accumulate(np.any([test.blocks(name) for name in test.margins], axis=0))
    states = np.array([scores_pass, scores_pass & test.passes("cost"), blocked])
    at_looks = states[:, LOOK_EVERY - 1 :: LOOK_EVERY]
    return (np.flatnonzero(np.diff(at_looks, prepend=False).any(axis=0)) + 1) * LOOK_EVERY
