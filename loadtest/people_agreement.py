"""The gate on people's labels, over pairs resampled from public data with recorded judges."""

from collections.abc import Callable, Sequence
from itertools import permutations
from statistics import fmean
from typing import Any

import numpy as np
from numpy.random import Generator

from loadtest.simulate.people import Scored
from stats.drawing import GROUP_SIZE
from stats.observations import Floats

Case = Callable[[], Scored]

_LABELS = 1000
# A choice between two answers gives one a 5 and the other a 1, so this is 0.2 of a choice's range.
_CHOICE_MARGIN = 0.8


def llmbar(pairs: Sequence[Any], judge: str, right: float, random: Generator) -> Case:
    """Gives the candidate the answer that people preferred with the chance `right`."""
    for_gold = np.array([_vote(pair, judge, pair["gold"]) for pair in pairs])

    def draw() -> Scored:
        chosen = random.integers(len(pairs), size=GROUP_SIZE * _LABELS)
        people = np.where(random.random(len(chosen)) < right, 1.0, -1.0)
        return Scored(_as_scores(people), _as_scores(people * for_gold[chosen]), _CHOICE_MARGIN)

    return draw


def llmbar_longer(pairs: Sequence[Any], judge: str, random: Generator) -> Case:
    """Gives the candidate the longer answer, with the true drop as the margin."""
    longer = [1 if len(pair["output_1"]) > len(pair["output_2"]) else 2 for pair in pairs]
    people = np.array([1.0 if pair["gold"] == own else -1.0 for pair, own in zip(pairs, longer, strict=True)])
    judged = np.array([_vote(pair, judge, own) for pair, own in zip(pairs, longer, strict=True)])

    def draw() -> Scored:
        chosen = random.integers(len(pairs), size=GROUP_SIZE * _LABELS)
        return Scored(_as_scores(people[chosen]), _as_scores(judged[chosen]), -4 * float(people.mean()))

    return draw


def hanna(
    stories: Sequence[Any], drops: tuple[float, float], margin: float | None, random: Generator
) -> Case:
    """Takes two systems and a criterion with a drop in this range, and one rater for each story.

    With no margin given, it is the true drop. The judge is the mean of the five.
    """
    ratings: dict[tuple[str, str], list[Any]] = {}
    for story in sorted(stories, key=lambda story: story["prompt_id"]):
        for criterion, human in story["human"].items():
            judged = fmean(scores[criterion] for scores in story["judges"].values())
            ratings.setdefault((criterion, story["system"]), []).append([*human, min(max(judged, 1), 5)])
    tables = {key: np.array(rows, dtype=float) for key, rows in ratings.items()}
    cases = []
    for production, candidate in permutations(tables, 2):
        drop = float((tables[production] - tables[candidate])[:, :3].mean())
        if production[0] == candidate[0] and drops[0] <= drop <= drops[1]:
            cases.append((tables[production], tables[candidate], margin or drop))

    def draw() -> Scored:
        production, candidate, case_margin = cases[random.integers(len(cases))]
        prompts = random.integers(len(production), size=GROUP_SIZE * (1500 if margin else _LABELS))
        raters = random.integers(3, size=(2, len(prompts)))
        people = production[prompts, raters[0]], candidate[prompts, raters[1]]
        return Scored(people, (production[prompts, 3], candidate[prompts, 3]), case_margin)

    return draw


def _vote(pair: Any, judge: str, answer: int) -> float:
    """Returns a judge's preference for one answer from -1 to 1, as the mean over both orders."""
    picks = [pair["judges"][judge][order] for order in ("ab", "ba")]
    return fmean(0 if pick is None else 1 if pick == answer else -1 for pick in picks)


def _as_scores(preference: Floats) -> tuple[Floats, Floats]:
    return 3 - 2 * preference, 3 + 2 * preference
