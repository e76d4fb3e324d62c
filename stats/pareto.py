"""Compares versions by Pareto dominance in quality, cost and latency."""

from collections.abc import Iterable
from dataclasses import dataclass

# A relative lead in quality, cost or latency that is smaller than these is taken for noise.
_CLEAR_LEADS = (0.02, 0.05, 0.05)


@dataclass(frozen=True, slots=True)
class Version:
    """A version's mean quality, cost and latency, on one scale for all versions.

    What was not measured is None.
    """

    name: str
    quality: float | None
    cost: float | None = None
    latency: float | None = None


def dominates(version: Version, rival: Version) -> bool:
    """Returns whether `version` is no worse than `rival` in anything, and clearly better in something.

    A figure that only one of them reports could go either way, so it rules dominance out. So does an unknown
    quality.
    """
    if version.quality is None or rival.quality is None:
        return False
    ahead = False
    lower_is_better = (
        (-version.quality, -rival.quality),
        (version.cost, rival.cost),
        (version.latency, rival.latency),
    )
    for (ours, theirs), lead in zip(lower_is_better, _CLEAR_LEADS, strict=True):
        if ours is None and theirs is None:
            continue
        if ours is None or theirs is None or ours > theirs:
            return False
        ahead |= theirs - ours > lead * abs(theirs)
    return ahead


def dominated_by(version: Version, versions: Iterable[Version]) -> tuple[str, ...]:
    """Returns the names of the versions that dominate this one."""
    return tuple(rival.name for rival in versions if dominates(rival, version))
