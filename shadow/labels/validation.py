"""Checks labels before they are stored."""

from collections.abc import Iterable, Sequence

from judges.calibration import Label
from shadow.core.errors import InvalidInput
from shadow.storage.samples import known_samples
from stats.store import Store


def require_dimensions(subject: str, scored: Iterable[str], dimensions: Sequence[str]) -> None:
    """Raises InvalidInput, naming the `subject`, for a score that the rubric has no dimension for."""
    for name in scored:
        if name not in dimensions:
            raise InvalidInput(f"{subject}: the rubric has no {name}. It has {', '.join(dimensions)}.")


async def require_storable(store: Store, labels: Sequence[Label], dimensions: Sequence[str]) -> None:
    """Raises InvalidInput unless every label is of a stored sample, on the rubric's dimensions."""
    samples = [label.item.partition(":")[0] for label in labels]
    known = await known_samples(store, samples)
    for sample, label in zip(samples, labels, strict=True):
        if sample not in known:
            raise InvalidInput(f"{label.item}: no such sample is stored.")
        require_dimensions(label.item, label.scores, dimensions)
