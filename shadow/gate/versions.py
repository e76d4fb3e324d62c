"""How each version differs from production in quality, cost and latency, and which versions dominate it."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

import numpy as np

from shadow.core.metrics import BEST, WORST
from shadow.gate.evidence import counted_since
from shadow.storage.comparisons import RECORD, Comparison, stored_comparisons
from shadow.storage.series import SeriesReader
from shadow.storage.times import END
from stats import Floats, Linker, Pairs, pareto
from stats.store import Store, moment

# A cold verdict or page reads this many pairs of every rival, so it is kept small.
_PAIRS_READ = 3000
_COMPARISONS_READ = 30
# How long the figures of a comparison are cached: at most while it runs, and once another has replaced it.
_RUNNING_SECONDS, _ENDED_SECONDS = 60, 600
_FIGURES = tuple(pareto.NEGLIGIBLE)


@dataclass(frozen=True, slots=True)
class Version:
    """One version's figures under one panel.

    `quality` is the mean over the rubric's dimensions, or `success` on the same scale of 1 to 5. The means
    depend on the traffic that the version met, so versions are ranked by `changes` alone.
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
    # The version of production that `changes` are measured from. A suite's run has neither.
    production_version: str | None = None
    changes: dict[str, pareto.Change] = field(default_factory=dict)
    # Whether it has enough units, and the same figures as production, to dominate or be dominated.
    is_ranked: bool = False

    @property
    def group(self) -> tuple[str, str | None, str | None]:
        """Identifies the versions that can be set beside this one."""
        return self.panel, self.suite, self.production_version


@dataclass(frozen=True, slots=True)
class _Reading:
    """A comparison's two sides, read from `since` on. It need not be read again before `fresh_until`."""

    sides: list[Version]
    since: datetime
    fresh_until: float


class Versions:
    """A cached reader of the versions in recent comparisons, over the pairs that the gate counts."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._readings: dict[str, _Reading] = {}

    async def all(self, watermark: datetime) -> list[Version]:
        """Lists the versions of the latest comparisons and suite runs, newest first."""
        stored = await stored_comparisons(self._store)
        runs = [comparison for comparison in stored if comparison.suite][:_COMPARISONS_READ]
        versions = await self._read_all([*_live(stored), *runs], stored, watermark)
        return [_ranked(version, versions) for version in versions]

    async def above(self, comparison: Comparison, watermark: datetime) -> tuple[str, ...]:
        """Names the versions that dominate the comparison's candidate."""
        stored = await stored_comparisons(self._store)
        setting = comparison.panel, comparison.production_version
        alike = [other for other in _live(stored) if (other.panel, other.production_version) == setting]
        versions = await self._read_all(alike, stored, watermark)
        for version in versions:
            if version.comparison == comparison.id:
                return _ranked(version, versions).dominated_by
        return ()

    async def _read_all(
        self, chosen: Sequence[Comparison], stored: Sequence[Comparison], watermark: datetime
    ) -> list[Version]:
        """Reads each candidate from its newest comparison, and production from its largest."""
        newest = {comparison.candidate: comparison.id for comparison in reversed(_live(stored))}
        versions: dict[tuple[object, str], Version] = {}
        for comparison in chosen:
            has_ended = not comparison.suite and newest[comparison.candidate] != comparison.id
            for version in await self._sides(comparison, watermark, has_ended=has_ended):
                key = version.group, version.name
                if key not in versions or (not version.comparison and version.pairs > versions[key].pairs):
                    versions[key] = version
        return list(versions.values())

    async def _sides(self, comparison: Comparison, watermark: datetime, *, has_ended: bool) -> list[Version]:
        last = self._readings.get(comparison.id)
        is_fresh = last is not None and time.monotonic() < last.fresh_until
        if last and is_fresh and (has_ended or comparison.suite):
            return last.sides
        since = await counted_since(self._store, comparison)
        if last and is_fresh and last.since == since:
            return await self._with_block(comparison, last.sides)
        until = END if comparison.suite else watermark
        reader = SeriesReader(self._store, Linker(comparison.gate), ("score",))
        pairs = await reader.pairs(comparison.id, since, until, _PAIRS_READ)
        if len(pairs) == _PAIRS_READ:
            until = min(until, moment(float(pairs.captured_at[-1])))
        sides = await asyncio.to_thread(_versions_in, comparison, pairs, until.timestamp())
        sides = await self._with_block(comparison, sides)
        # Figures change less as pairs add up, so a larger comparison is cached for longer.
        seconds = len(pairs) / 50
        seconds = min(10 * seconds, _ENDED_SECONDS) if has_ended else min(seconds, _RUNNING_SECONDS)
        self._readings[comparison.id] = _Reading(sides, since, time.monotonic() + seconds)
        return sides

    async def _with_block(self, comparison: Comparison, sides: list[Version]) -> list[Version]:
        record = await RECORD.about(self._store, comparison.id)
        is_blocked = bool(record) and record[-1].action == "block"
        return [replace(side, blocked=is_blocked) if side.comparison else side for side in sides]


def _live(stored: Sequence[Comparison]) -> list[Comparison]:
    """Selects the latest comparisons of live traffic."""
    live = [comparison for comparison in stored if not (comparison.suite or comparison.log)]
    return live[:_COMPARISONS_READ]


def _ranked(version: Version, versions: Sequence[Version]) -> Version:
    """Adds the names of the versions that dominate this one."""
    names = []
    for rival in versions:
        # A blocked version is no alternative, however cheap.
        if rival.blocked or rival.group != version.group or not (rival.is_ranked and version.is_ranked):
            continue
        theirs = rival.changes if rival.comparison else pareto.unchanged(version.changes)
        ours = version.changes if version.comparison else pareto.unchanged(rival.changes)
        if pareto.dominates(theirs, ours):
            names.append(rival.name)
    return replace(version, dominated_by=tuple(names))


def _versions_in(comparison: Comparison, pairs: Pairs, watermark: float) -> list[Version]:
    """Sums up a comparison's sides. A control is no version, and a suite's baseline is a run of its own."""
    pairs = replace(pairs, production=_columns(pairs.production, len(pairs)))
    pairs = replace(pairs, candidate=_columns(pairs.candidate, len(pairs)))
    answered = pairs.take(pairs.candidate["lost"] != 1)
    if not len(answered):
        return []
    is_judged = answered.candidate["unjudged"] != 1
    means = _means(answered.candidate, is_judged)
    candidate = Version(comparison.label, comparison.panel, comparison.id, len(answered), *means)
    if comparison.suite:
        return [replace(candidate, suite=comparison.suite)]

    production_version, production_means = (
        comparison.production_version,
        _means(answered.production, is_judged),
    )
    production = Version(
        f"production {production_version}",
        comparison.panel,
        None,
        len(answered),
        *production_means,
        production_version=production_version,
        is_ranked=True,
    )
    if comparison.control:
        return [production]
    changes = pareto.paired_changes(pairs, comparison.gate, watermark)
    # Where production spent nothing, no change is relative to it, and the candidate's figure stands alone.
    figures = zip(_FIGURES, means, production_means, strict=True)
    is_paired = all(name in changes for name, ours, theirs in figures if ours or theirs)
    is_ranked = is_paired and "quality" in changes and all(change.interval for change in changes.values())
    return [
        production,
        replace(candidate, production_version=production_version, changes=changes, is_ranked=is_ranked),
    ]


def _columns(side: Mapping[str, Floats], count: int) -> dict[str, Floats]:
    """Selects the columns that a version's figures come from, with `quality` as `metrics.quality` has it."""
    missing = np.full(count, np.nan)
    columns = {name: side.get(name, missing) for name in ("cost", "latency", "error", "lost", "unjudged")}
    score, success = side.get("score", missing), side.get("success", missing)
    return columns | {"quality": np.where(np.isnan(score), WORST + (BEST - WORST) * success, score)}


def _means(
    side: Mapping[str, Floats], is_judged: np.ndarray
) -> tuple[float | None, float | None, float | None]:
    """Returns a side's mean quality, cost and latency. A failed answer scores 1, if any is scored."""
    quality = side["quality"][is_judged]
    if not np.isnan(quality).all():
        quality = np.where(side["error"][is_judged] == 1, WORST, quality)
    return _mean(quality), _mean(side["cost"]), _mean(side["latency"])


def _mean(values: Floats) -> float | None:
    return None if np.isnan(values).all() else float(np.nanmean(values))
