"""Checks labels before they are stored."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from judges.calibration import Label
from shadow.core.errors import InvalidInput
from shadow.storage.answers import known_sides
from stats.store import Store


def require_dimensions(subject: str, scored: Iterable[str], dimensions: Sequence[str]) -> None:
    """Raises InvalidInput, naming the `subject`, for a score that the rubric has no dimension for."""
    for name in scored:
        if name not in dimensions:
            raise InvalidInput(f"{subject}: the rubric has no {name}. It has {', '.join(dimensions)}.")


async def require_storable(store: Store, labels: Sequence[Label], dimensions: Sequence[str]) -> None:
    """Raises InvalidInput unless every label is of a stored answer, on the rubric's dimensions."""
    sides = defaultdict(list)
    for key in await known_sides(store, [label.item.partition(":")[0] for label in labels]):
        sides[key.sample].append(key.side)
    for label in labels:
        sample, _, side = label.item.partition(":")
        if sample not in sides:
            raise InvalidInput(f"{label.item}: no such sample is stored.")
        if side not in sides[sample]:
            known = ", ".join(sorted(sides[sample]))
            raise InvalidInput(f"{label.item}: this sample has no side {side}. It has {known}.")
        require_dimensions(label.item, label.scores, dimensions)
