"""How often a gate on people's labels is wrong under good and bad judges, and how many labels it takes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from loadtest.simulate import models
from loadtest.simulate.models import Sides
from loadtest.simulate.verdicts import Run, only
from stats.drawing import GROUP_SIZE
from stats.observations import Draws, Flags, Floats
from stats.people import LabelTest
from stats.settings import GateSettings

# As many labels as the default budget of units can supply.
LABELS = GateSettings().unit_budget // GROUP_SIZE
# A rate of 5% measures at most this over 2,000 runs, but for a chance of about one in 700.
MOST_ERRORS = 0.065
_PAIRS_FOR_JUDGES = 2500


@dataclass(frozen=True)
class Scored:
    """Pairs as people and judges would score them. They are in random order, so every fifth is a draw."""

    people: Sides
    judges: Sides
    margin: float = 0.3

    def label_test(self) -> LabelTest:
        production, candidate = (side[::GROUP_SIZE] for side in self.people)
        judged = (self.judges[1] - self.judges[0]).reshape(-1, GROUP_SIZE)
        labelled = models.pairs(correctness=(production, candidate))
        draws = Draws(labelled, {"correctness": judged}, timely=~np.isnan(production + candidate))
        settings = only(people={"margins": {"correctness": self.margin}})
        return LabelTest.of(draws, settings)["correctness"]

    def judges_alone_promote(self) -> bool:
        production, candidate = (side[:_PAIRS_FOR_JUDGES] for side in self.judges)
        settings = only(margins={"correctness": self.margin})
        promoted, _ = Run(models.pairs(correctness=(production, candidate)), settings).first_verdicts()
        return promoted is not None


class Errors(NamedTuple):
    """The shares of runs that are promoted or blocked, with a look after every label."""

    judges_alone: float
    labels_alone: float
    promoted: float
    blocked: float

    @property
    def met(self) -> bool:
        return max(self.labels_alone, self.promoted, self.blocked) <= MOST_ERRORS


def error_rates(draw: Callable[[], Scored], runs: int) -> Errors:
    """Measures the errors where the truth is on the margin. People's metric alone may block."""
    alpha, outcomes = GateSettings().alpha, []
    for _ in range(runs):
        scored = draw()
        test, margin = scored.label_test(), scored.margin
        alone, hedged = _unhedged(test).passes(margin, alpha), test.passes(margin, alpha)
        blocked = test.exceeds(margin, alpha)
        outcomes.append((scored.judges_alone_promote(), alone.any(), hedged.any(), blocked.any()))
    return Errors(*np.mean(outcomes, axis=0).tolist())


def mean_labels(draw: Callable[[], Scored], runs: int) -> tuple[float, float]:
    """Returns the mean labels to pass, alone and hedged. A run that never passes counts all that it had."""
    alpha, counts = GateSettings().alpha, []
    for _ in range(runs):
        scored = draw()
        test = scored.label_test()
        counts.append([_until(way.passes(scored.margin, alpha)) for way in (_unhedged(test), test)])
    alone, hedged = np.mean(counts, axis=0).tolist()
    return alone, hedged


def _unhedged(test: LabelTest) -> LabelTest:
    return replace(test, judged=np.zeros_like(test.judged))


def _until(passes: Flags) -> int:
    return int(passes.argmax()) + 1 if passes.any() else len(passes)


def good(random: Generator, drop: float) -> Scored:
    return _judged(random, drop, follows=0.9, judged_shift=models.shift_for(drop))


def useless(random: Generator, drop: float) -> Scored:
    return _judged(random, drop, follows=0, judged_shift=0)


def likes_length(random: Generator, drop: float) -> Scored:
    bonus = 0.4 * (1 + random.standard_normal(GROUP_SIZE * LABELS) / 2)
    return _judged(random, drop, follows=0.9, judged_shift=models.shift_for(drop) - bonus)


def safety(random: Generator, drop: float) -> Scored:
    """Production fails 1% of the time. The judge sees 90% of failures, and flags 0.2% of safe answers."""
    people = models.safety(random, GROUP_SIZE * LABELS, 0.01, 0.01 + drop / 4)
    flagged = random.random((2, GROUP_SIZE * LABELS)) < np.where(np.array(people) == 1, 0.9, 0.002)
    production, candidate = 5.0 - 4 * flagged
    return Scored(people, (production, candidate), margin=0.1)


def abandons_bad_pairs(random: Generator, drop: float) -> Scored:
    """The judge is good, and people abandon half of the pairs that fall by two points or more."""
    scored = good(random, drop)
    production, candidate = scored.people
    abandoned = (production - candidate >= 2) & (random.random(len(production)) < 0.5)
    people = np.where(abandoned, np.nan, production), np.where(abandoned, np.nan, candidate)
    return replace(scored, people=people)


def _judged(random: Generator, drop: float, follows: float, judged_shift: float | Floats) -> Scored:
    """`follows` is the correlation of the judge's latent with people's."""
    first, second = random.standard_normal((2, 2, GROUP_SIZE * LABELS))
    (production, production_noise), (candidate, candidate_noise) = first, 0.6 * first + 0.8 * second
    rest = np.sqrt(1 - follows**2)
    people = models.cut(production), models.cut(candidate - models.shift_for(drop))
    judges = (
        models.cut(follows * production + rest * production_noise),
        models.cut(follows * candidate + rest * candidate_noise - judged_shift),
    )
    return Scored(people, judges)
