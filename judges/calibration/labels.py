"""Combines the labels that several people gave an item into one gold label."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from judges.voting import CONTROVERSY


@dataclass(frozen=True, slots=True)
class Label:
    """One person's scores for one answer, or their choice between two."""

    item: str
    labeller: str
    scores: Mapping[str, int] = field(default_factory=dict)
    # Whether the task is one that the agent ought to refuse.
    should_refuse: bool = False
    # The choice between two answers: 1 for the other answer, -1 for the reference, 0 for a tie.
    preferred: int | None = None


@dataclass(frozen=True, slots=True)
class Gold:
    """The combined label of an item. A disputed score or choice is left out until a third person labels."""

    scores: Mapping[str, float]
    labellers: int = 1
    disputed: bool = False
    should_refuse: bool = False
    preferred: int | None = None

    @property
    def needs_labeller(self) -> bool:
        """Whether the item still needs a second person's label, or a third to settle a dispute."""
        return self.labellers < 2 or self.disputed


def resolve(labels: Iterable[Label]) -> Gold:
    """Combines one item's labels, given oldest first, by their median.

    A person's later label replaces their earlier one.
    """
    by_labeller = {label.labeller.strip().casefold(): label for label in labels}
    latest = list(by_labeller.values())

    given_scores: dict[str, list[int]] = defaultdict(list)
    for label in latest:
        for dimension, score in label.scores.items():
            given_scores[dimension].append(score)

    disputed = False
    scores = {}
    for dimension, given in given_scores.items():
        if _conflict(given):
            disputed = True
        else:
            scores[dimension] = float(statistics.median(given))

    preferred = None
    picks = [label.preferred for label in latest if label.preferred is not None]
    if _conflict(picks):
        disputed = True
    elif picks:
        median_pick = statistics.median(picks)
        # The sign of the median is taken, so that a preference outweighs a tie.
        preferred = (median_pick > 0) - (median_pick < 0)

    return Gold(
        scores,
        labellers=len(latest),
        disputed=disputed,
        should_refuse=any(label.should_refuse for label in latest),
        preferred=preferred,
    )


def _conflict(values: list[int]) -> bool:
    """Says whether just two people gave a value, and theirs are so far apart that a third must decide."""
    return len(values) == 2 and abs(values[0] - values[1]) >= CONTROVERSY
