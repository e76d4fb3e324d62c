"""Tests each slice of the traffic, so that one that is ruined cannot hide in a good average."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from stats.measures import Measure
from stats.observations import Flags, Floats
from stats.scales import is_quality
from stats.sequential import SLICES_SHARE, SequentialTest
from stats.settings import BUILT_IN_SLICES
from stats.units import Indices, Units
from stats.verdict import Slice, SliceMetric
from stats.views import View

# How many of a slice's commonest values are tested, and how many of those a verdict lists.
TESTED_VALUES = 50
LISTED_VALUES = 20
# A slice's margin, as a share of the metric's scale: one point of a score.
MARGIN_SHARE = 0.25
# A slice with this share of the units, or of production's traffic, must pass.
MAJOR_SHARE = 0.05
# A smaller one must pass if its mean is beyond the margin, unless it is smaller even than this.
MINOR_SHARE, MINOR_UNITS = 0.005, 3
# The slices that may block are the first so many to reach so many units. Fewer units could not block.
BLOCKING_SLICES, ADMISSION_UNITS = 40, 10

ProductionShares = Mapping[str, Mapping[str, float]]
_WHERE = " where "


def metric_of(block: str) -> str:
    """The metric that a block is on, be it in a slice or overall."""
    return block.partition(_WHERE)[0]


@dataclass(frozen=True, slots=True)
class Group:
    """The pairs that have one value of one slice."""

    name: str
    value: str
    # Where its pairs are among those of the trial, and where its units are among the trial's.
    positions: Indices
    owners: Indices
    units: Units
    # Its share of production's traffic, or 0 if that is unknown.
    production_share: float
    listed: bool

    @property
    def place(self) -> str:
        return f"where {self.name} is {self.value}"


@dataclass(frozen=True, slots=True)
class SliceTest:
    """One gated measure of quality in one slice."""

    trial: SequentialTest
    group: Group
    metric: str
    measure: Measure
    margin: float
    block_alpha: float
    may_block: bool

    @property
    def key(self) -> str:
        """The name under which its block is latched and approved."""
        return f"{self.metric} {self.group.place}"

    def blocks(self) -> Flags:
        """After each of the trial's units, whether the slice is shown to be beyond its margin."""
        if not self.may_block:
            return np.zeros(len(self.trial.units), dtype=bool)
        exceeds = self.measure.exceeds(self.margin, self.block_alpha)
        return np.asarray(self.trial.looks & np.append(False, exceeds)[self._units_so_far()])

    def holds(self) -> Flags:
        """After each of the trial's units, whether the slice must pass and has not."""
        so_far = self._units_so_far()
        holds = np.zeros(len(so_far), dtype=bool)
        for view, whole in zip(self.measure.views, self.trial.measures[self.metric].views, strict=True):
            passes = view.at_worst.within(self.margin).wins(self.trial.settings.alpha)
            holds |= self._must_pass(view, whole, so_far) & ~np.append(False, passes)[so_far]
        return holds

    def _must_pass(self, view: View, whole: View, so_far: Indices) -> Flags:
        def running_total(values: Floats | Flags) -> Floats:
            return np.append(0.0, values.cumsum())[so_far]

        contrast = view.at_worst
        counted = running_total(contrast.bases > 0)
        share = counted / np.maximum((whole.at_worst.bases > 0).cumsum(), 1)
        beyond_margin = running_total(contrast.losses - self.margin * contrast.bases) > 1e-9
        suspect = beyond_margin & (counted >= MINOR_UNITS) & (share >= MINOR_SHARE)
        # A grader that seldom applies in the slice is not waited for.
        common_in_production = (self.group.production_share >= MAJOR_SHARE) & (2 * counted >= so_far)
        return np.asarray((share >= MAJOR_SHARE) | suspect | common_in_production)

    def _units_so_far(self) -> Indices:
        """After each of the trial's units, how many of the slice's have been read."""
        return np.bincount(self.group.owners, minlength=len(self.trial.units)).cumsum()


def find_groups(trial: SequentialTest, production_shares: ProductionShares) -> list[Group]:
    """Each slice's commonest values, and those that are common in production, which may have no pairs."""
    configured = [*BUILT_IN_SLICES, *trial.settings.slices]
    names = dict.fromkeys([*trial.pairs.slices, *(name for name in configured if name in production_shares)])
    groups = []
    for name in names:
        labels = trial.pairs.slices.get(name, np.full(len(trial.pairs), "", dtype=object))[trial.units.rows]
        counts = Counter(labels.tolist())
        shares = {
            value: share
            for value, share in production_shares.get(name, {}).items()
            if not trial.settings.excludes(f"{name}={value}")
        }
        commonest = sorted(filter(None, counts), key=lambda value: (-counts[value], value))[:TESTED_VALUES]
        major = [value for value, share in shares.items() if value and share >= MAJOR_SHARE]
        for value in sorted({*commonest, *major}):
            positions = np.flatnonzero(labels == value)
            owners, units = _units_of(trial.units, positions)
            listed = len(counts) > 1 and value in commonest[:LISTED_VALUES]
            groups.append(Group(name, value, positions, owners, units, shares.get(value, 0.0), listed))
    return groups


def slice_tests(trial: SequentialTest, groups: list[Group]) -> Iterator[SliceTest]:
    """Yields a test of each gated measure of quality in each group that has pairs."""
    metrics = [name for name in trial.margins if is_quality(name)]
    groups = _distinct(groups)
    admitted = _admitted(groups, trial.unordered)
    alpha = SLICES_SHARE * trial.settings.alpha / (BLOCKING_SLICES * max(len(metrics), 1))
    for metric in metrics:
        whole = trial.measures[metric]
        margin = max(MARGIN_SHARE * whole.scale.width, trial.margins[metric])
        for group in groups:
            measure = whole.only(group.positions, group.units)
            yield SliceTest(trial, group, metric, measure, margin, alpha, group.place in admitted)


def compare_slices(trial: SequentialTest, groups: list[Group]) -> tuple[Slice, ...]:
    """The gated metrics in the groups that a verdict lists, with one error rate for all their findings."""
    listed = [group for group in groups if group.listed]
    alpha = trial.settings.alpha / max(2 * len(listed) * len(trial.margins), 1)
    slices = []
    for group in listed:
        metrics = {}
        for metric in trial.margins:
            measure = trial.measures[metric].only(group.positions, group.units)
            if measure.has_figures:
                metrics[metric] = figures(measure, alpha)
        slices.append(Slice(group.name, group.value, len(group.positions), metrics))
    return tuple(slices)


def figures(measure: Measure, alpha: float) -> SliceMetric:
    shown = measure.shown()
    finding = shown.known.finding(alpha / len(measure.blocking_views))
    return SliceMetric(*shown.means(), shown.difference, finding)


def _units_of(units: Units, positions: Indices) -> tuple[Indices, Units]:
    """The units that own the pairs at these positions: their numbers, and themselves cut to those pairs."""
    owners, renumbered = np.unique(units.owners[positions], return_inverse=True)
    return owners, replace(
        units, rows=units.rows[positions], owners=renumbered, started_at=units.started_at[owners]
    )


def _distinct(groups: list[Group]) -> list[Group]:
    """Leaves out empty groups, and keeps one of those that have the same pairs, as route and model may."""
    by_pairs: dict[bytes, Group] = {}
    for group in sorted(groups, key=lambda group: (group.production_share < MAJOR_SHARE, group.name)):
        if len(group.positions):
            by_pairs.setdefault(group.positions.tobytes(), group)
    return list(by_pairs.values())


def _admitted(groups: list[Group], unordered: bool) -> set[str]:
    """The places of the groups that may block. No score has a say in which they are."""
    large_enough = [group for group in groups if len(group.owners) >= ADMISSION_UNITS]
    if unordered:
        large_enough.sort(key=lambda group: -len(group.owners))
    else:
        large_enough.sort(key=lambda group: int(group.owners[ADMISSION_UNITS - 1]))
    return {group.place for group in large_enough[:BLOCKING_SLICES]}
