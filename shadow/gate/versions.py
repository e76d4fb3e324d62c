"""Every version's mean quality, cost and latency, and which versions beat it on all three."""

import time
from dataclasses import dataclass, replace

from shadow.storage.comparisons import RECORD, Comparison, side_means, stored_comparisons
from stats import pareto
from stats.store import Store

_PAIRS_READ = 10_000
# A version with fewer pairs is shown, but neither dominates nor is dominated.
_PAIRS_NEEDED = 30
_COMPARISONS_READ = 30
_FRESH_SECONDS = 60


@dataclass(frozen=True, slots=True)
class Version:
    """One version's mean quality, cost and latency under one panel.

    `quality` is the mean over the rubric's dimensions, or `success` on the same scale of 1 to 5.
    """

    name: str
    panel: str
    # The comparison is None for a version of production.
    comparison: str | None
    pairs: int
    quality: float | None
    cost: float | None
    latency: float | None
    blocked: bool = False
    suite: str | None = None
    dominated_by: tuple[str, ...] = ()

    @property
    def point(self) -> pareto.Version:
        """Returns the version as a point to rank, which has no quality while it has too few pairs."""
        return pareto.Version(
            self.name, self.quality if self.pairs >= _PAIRS_NEEDED else None, self.cost, self.latency
        )


class Versions:
    """A cached reader of the versions in recent comparisons."""

    def __init__(self, store: Store) -> None:
        self._store = store
        # Each comparison's two versions, and until when they need not be read again.
        self._known: dict[str, tuple[float, list[Version]]] = {}

    async def all(self) -> list[Version]:
        """Lists the versions of the latest comparisons. Only those scored by one panel are compared."""
        versions: dict[tuple[str, str], Version] = {}
        known = await stored_comparisons(self._store)
        live = [comparison for comparison in known if not (comparison.suite or comparison.log)]
        runs = [comparison for comparison in known if comparison.suite]
        for comparison in live[:_COMPARISONS_READ] + runs[:_COMPARISONS_READ]:
            for version in await self._sides(comparison):
                versions.setdefault((version.name, version.panel), version)
        # A blocked version is no alternative, however cheap.
        rivals = [version for version in versions.values() if not version.blocked]
        ranked = []
        for version in versions.values():
            points = [rival.point for rival in rivals if rival.panel == version.panel]
            ranked.append(replace(version, dominated_by=pareto.dominated_by(version.point, points)))
        return ranked

    async def above(self, comparison: Comparison) -> tuple[str, ...]:
        """Names the versions that dominate the comparison's candidate on quality, cost and latency."""
        for version in await self.all():
            if version.comparison == comparison.id:
                return version.dominated_by
        return ()

    async def _sides(self, comparison: Comparison) -> list[Version]:
        until, sides = self._known.get(comparison.id, (0, []))
        if time.monotonic() > until:
            sides = await self._read(comparison)
            pairs = max((side.pairs for side in sides), default=0)
            # Means change less as pairs add up, so a larger comparison is cached for longer.
            self._known[comparison.id] = (time.monotonic() + min(pairs / 100, _FRESH_SECONDS), sides)
        return sides

    async def _read(self, comparison: Comparison) -> list[Version]:
        versions = []
        for means in await side_means(self._store, comparison.id, _PAIRS_READ):
            numbers = (means.pairs, means.quality if means.scored else None, means.cost, means.latency)
            if means.side_name == "production":
                if comparison.suite:
                    continue  # The baseline is a run of its own.
                versions.append(
                    Version(f"production {comparison.production_version}", comparison.panel, None, *numbers)
                )
            elif not comparison.control:
                record = await RECORD.about(self._store, comparison.id)
                blocked = bool(record) and record[-1].action == "block"
                versions.append(
                    Version(
                        comparison.label, comparison.panel, comparison.id, *numbers, blocked, comparison.suite
                    )
                )
        return versions
