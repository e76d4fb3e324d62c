"""Tests each slice of the traffic, so that one that is ruined cannot hide in a good average."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from stats.measures import Measure, flagged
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
# A smaller slice must pass if its mean is beyond the margin and it has at least this share and these units.
MINOR_SHARE, MINOR_UNITS = 0.005, 3
# Only the first BLOCKING_SLICES slices to reach ADMISSION_UNITS units may block. Fewer units could not block.
BLOCKING_SLICES, ADMISSION_UNITS = 40, 10

# For each slice's name, each value's share of production's traffic.
ProductionShares = Mapping[str, Mapping[str, float]]
_WHERE = " where "


def metric_of(block: str) -> str:
    """Returns the metric that a block is on, whether in a slice or overall."""
    return block.partition(_WHERE)[0]


@dataclass(frozen=True, slots=True)
class Group:
    """The pairs that have one value of one slice."""

    name: str
    value: str
    # The positions of its pairs among the overall test's pairs, and of its units among that test's units.
    positions: Indices
    owners: Indices
    units: Units
    # Its share of production's traffic, or 0 if that is unknown.
    production_share: float
    # Whether a verdict lists its figures.
    listed: bool

    @property
    def place(self) -> str:
        """The words that name the group in messages and keys, such as "where route is /chat"."""
        return f"where {self.name} is {self.value}"


@dataclass(frozen=True, slots=True)
class SliceTest:
    """The sequential test of one gated measure of quality in one group."""

    # The test of all the traffic, whose units and looks this one follows.
    overall: SequentialTest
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
        """Returns, after each unit of the overall test, whether the slice is shown beyond its margin."""
        if not self.may_block:
            return np.zeros(len(self.overall.units), dtype=bool)
        exceeds = self.measure.exceeds(self.margin, self.block_alpha)
        # The leading False is the result before the slice's first unit.
        exceeds_so_far = np.append(False, exceeds)[self._units_so_far()]
        return np.asarray(self.overall.looks & exceeds_so_far)

    def holds(self) -> Flags:
        """Returns, after each unit of the overall test, whether the slice must pass and has not."""
        units_so_far = self._units_so_far()
        holds = np.zeros(len(units_so_far), dtype=bool)
        for view, overall_view in zip(
            self.measure.views, self.overall.measures[self.metric].views, strict=True
        ):
            passes = view.at_worst.within(self.margin).wins(self.overall.settings.alpha)
            passes_so_far = np.append(False, passes)[units_so_far]
            holds |= self._must_pass(view, overall_view, units_so_far) & ~passes_so_far
        return holds

    def _must_pass(self, view: View, overall_view: View, units_so_far: Indices) -> Flags:
        """Returns, after each unit of the overall test, whether a promotion must wait for this slice.

        It must if the slice is a major share of the units or of production's traffic, or if it is a minor one
        whose mean is beyond the margin.
        """

        def running_total(values: Floats | Flags) -> Floats:
            return np.append(0.0, values.cumsum())[units_so_far]

        contrast = view.at_worst
        counted = running_total(contrast.bases > 0)
        share = counted / np.maximum((overall_view.at_worst.bases > 0).cumsum(), 1)
        beyond_margin = running_total(contrast.losses - self.margin * contrast.bases) > 1e-9
        suspect = beyond_margin & (counted >= MINOR_UNITS) & (share >= MINOR_SHARE)
        # A grader that seldom applies in the slice is not waited for.
        eligible = units_so_far
        if view.scale.kind == "score":
            is_judged = ~flagged(self.overall.pairs.candidate, "unjudged", view.units.rows)
            eligible = running_total(view.units.sizes(is_judged) > 0).astype(np.intp)
        common_in_production = (self.group.production_share >= MAJOR_SHARE) & (2 * counted >= eligible)
        return np.asarray((share >= MAJOR_SHARE) | suspect | common_in_production)

    def _units_so_far(self) -> Indices:
        """Counts how many of the slice's units have been read after each unit of the overall test."""
        return np.bincount(self.group.owners, minlength=len(self.overall.units)).cumsum()


def find_groups(test: SequentialTest, production_shares: ProductionShares) -> list[Group]:
    """Returns a group for each slice's commonest values, and for each value that is common in production.

    A group of the second kind may have no pairs.
    """
    configured = [*BUILT_IN_SLICES, *test.settings.slices]
    in_production = [name for name in configured if name in production_shares]
    names = dict.fromkeys([*test.pairs.slices, *in_production])
    unlabelled = np.full(len(test.pairs), "", dtype=object)
    groups = []
    for name in names:
        labels = test.pairs.slices.get(name, unlabelled)[test.units.rows]
        counts = Counter(labels.tolist())
        shares = {
            value: share
            for value, share in production_shares.get(name, {}).items()
            if not test.settings.excludes(f"{name}={value}")
        }
        by_frequency = sorted(filter(None, counts), key=lambda value: (-counts[value], value))
        commonest = by_frequency[:TESTED_VALUES]
        major = [value for value, share in shares.items() if value and share >= MAJOR_SHARE]
        for value in sorted({*commonest, *major}):
            positions = np.flatnonzero(labels == value)
            owners, units = _units_of(test.units, positions)
            listed = len(counts) > 1 and value in commonest[:LISTED_VALUES]
            groups.append(Group(name, value, positions, owners, units, shares.get(value, 0.0), listed))
    return groups


def slice_tests(test: SequentialTest, groups: list[Group]) -> Iterator[SliceTest]:
    """Yields a test of each gated measure of quality in each group that has pairs."""
    metrics = [name for name in test.margins if is_quality(name)]
    groups = _distinct_groups(groups)
    admitted = _places_that_may_block(groups, test.unordered)
    alpha = SLICES_SHARE * test.settings.alpha / (BLOCKING_SLICES * max(len(metrics), 1))
    for metric in metrics:
        overall_measure = test.measures[metric]
        margin = max(MARGIN_SHARE * overall_measure.scale.width, test.margins[metric])
        for group in groups:
            measure = overall_measure.only(group.positions, group.units)
            yield SliceTest(test, group, metric, measure, margin, alpha, group.place in admitted)


def compare_slices(test: SequentialTest, groups: list[Group]) -> tuple[Slice, ...]:
    """Returns the gated metrics' figures in each listed group. All their findings share one error rate."""
    listed = [group for group in groups if group.listed]
    alpha = test.settings.alpha / max(2 * len(listed) * len(test.margins), 1)
    slices = []
    for group in listed:
        metrics = {}
        for metric in test.margins:
            measure = test.measures[metric].only(group.positions, group.units)
            if measure.has_figures:
                metrics[metric] = figures(measure, alpha)
        slices.append(Slice(group.name, group.value, len(group.positions), metrics))
    return tuple(slices)


def figures(measure: Measure, alpha: float) -> SliceMetric:
    """Returns a measure's means, difference and finding, from the view in which the candidate does worst."""
    shown = measure.shown()
    finding = shown.known.finding(alpha / len(measure.blocking_views))
    return SliceMetric(*shown.means(), shown.difference, finding)


def _units_of(units: Units, positions: Indices) -> tuple[Indices, Units]:
    """Returns the indices of the units that own the pairs at these positions, and those units cut to them."""
    owners, renumbered = np.unique(units.owners[positions], return_inverse=True)
    return owners, replace(
        units, rows=units.rows[positions], owners=renumbered, started_at=units.started_at[owners]
    )


def _distinct_groups(groups: list[Group]) -> list[Group]:
    """Leaves out empty groups, and keeps one of those that have the same pairs, as route and model may."""
    by_pairs: dict[bytes, Group] = {}
    major_first = sorted(groups, key=lambda group: (group.production_share < MAJOR_SHARE, group.name))
    for group in major_first:
        if len(group.positions):
            by_pairs.setdefault(group.positions.tobytes(), group)
    return list(by_pairs.values())


def _places_that_may_block(groups: list[Group], unordered: bool) -> set[str]:
    """Returns the places of the groups that may block. They are chosen by their units, never by scores."""
    large_enough = [group for group in groups if len(group.owners) >= ADMISSION_UNITS]
    if unordered:
        large_enough.sort(key=lambda group: -len(group.owners))
    else:
        large_enough.sort(key=lambda group: int(group.owners[ADMISSION_UNITS - 1]))
    return {group.place for group in large_enough[:BLOCKING_SLICES]}
