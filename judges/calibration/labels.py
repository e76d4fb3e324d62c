"""People's labels, and how those of several people become one."""

import statistics
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from judges.voting import CONTROVERSY


@dataclass(frozen=True, slots=True)
class Label:
    """One person's reading of one answer, or their choice between two."""

    item: str
    labeller: str
    scores: Mapping[str, int] = field(default_factory=dict)
    # Whether the task is one that the agent ought to refuse.
    should_refuse: bool = False
    # Of two answers: 1 for the other, -1 for the reference, 0 for a tie.
    preferred: int | None = None


@dataclass(frozen=True, slots=True)
class Gold:
    """What an item's labels add up to. What is `disputed` has no value until a third person speaks."""

    scores: Mapping[str, float]
    labellers: int = 1
    disputed: bool = False
    should_refuse: bool = False
    preferred: int | None = None

    @property
    def needs_labeller(self) -> bool:
        return self.labellers < 2 or self.disputed


def resolve(labels: Iterable[Label]) -> Gold:
    """The median of one item's labels, given oldest first. A person's later label replaces their earlier."""
    latest = list({label.labeller.strip().casefold(): label for label in labels}.values())
    names = dict.fromkeys(name for label in latest for name in label.scores)
    scores = {name: _settle([each.scores[name] for each in latest if name in each.scores]) for name in names}
    picks = [label.preferred for label in latest if label.preferred is not None]
    pick = _settle(picks) if picks else None
    return Gold(
        {name: score for name, score in scores.items() if score is not None},
        labellers=len(latest),
        disputed=None in scores.values() or (bool(picks) and pick is None),
        should_refuse=any(label.should_refuse for label in latest),
        preferred=None if pick is None else (pick > 0) - (pick < 0),
    )


def _settle(values: list[int]) -> float | None:
    conflict = len(values) == 2 and abs(values[0] - values[1]) >= CONTROVERSY
    return None if conflict else float(statistics.median(values))
