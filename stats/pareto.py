"""Which versions are worth having, given their quality, cost and latency."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

# A smaller lead in quality, cost or latency is taken for noise.
_CLEAR_LEADS = (0.02, 0.05, 0.05)


@dataclass(frozen=True, slots=True)
class Version:
    """Means, on one scale for all versions. What was not measured is None."""

    name: str
    quality: float | None
    cost: float | None = None
    latency: float | None = None


def dominates(one: Version, other: Version) -> bool:
    """Whether `one` is no worse in anything, and clearly better in something.

    What only one of them reports could go either way, and so rules it out. So does an unknown quality.
    """
    if one.quality is None or other.quality is None:
        return False
    ahead = False
    lower_is_better = ((-one.quality, -other.quality), (one.cost, other.cost), (one.latency, other.latency))
    for (ours, theirs), lead in zip(lower_is_better, _CLEAR_LEADS, strict=True):
        if ours is None and theirs is None:
            continue
        if ours is None or theirs is None or ours > theirs:
            return False
        ahead |= theirs - ours > lead * abs(theirs)
    return ahead


def dominated_by(version: Version, versions: Iterable[Version]) -> tuple[str, ...]:
    return tuple(other.name for other in versions if dominates(other, version))


def frontier(versions: Sequence[Version]) -> tuple[str, ...]:
    """The versions of known quality that no other dominates."""
    return tuple(v.name for v in versions if v.quality is not None and not dominated_by(v, versions))
