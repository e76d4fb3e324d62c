"""Lays out the chart of versions' cost against their quality."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from shadow.gate.versions import Version
from shadow.reports.charts import Axis, axis

# The room that a dot or a two-digit tag takes on a phone's chart, in percent of its width and height.
_TAG_WIDTH, _TAG_HEIGHT = 8, 8
# The smallest changes in cost and in quality that the axes reach, so that noise looks small.
_LEAST_COST_REACH, _LEAST_QUALITY_REACH = 0.1, 0.1


@dataclass(frozen=True, slots=True)
class Mark:
    """A version's place on the chart, in the axes' units. `number` is its row in the table."""

    version: Version
    number: int
    cost: float
    quality: float
    cost_interval: tuple[float, float] | None = None
    quality_interval: tuple[float, float] | None = None
    # Where its number is written, in percent of the chart's width and height.
    tag: tuple[float, float] = (0, 0)


@dataclass(frozen=True, slots=True)
class Chart:
    x: Axis
    y: Axis
    marks: list[Mark]

    @property
    def frontier(self) -> str:
        """Returns the points of a stepped line that shows the best quality to be had at each cost."""
        best = sorted(
            (mark for mark in self.marks if is_on_frontier(mark.version)), key=lambda mark: mark.cost
        )
        if not best:
            return ""
        corners, height = [], self.y(best[0].quality)
        for mark in best:
            across, before = self.x(mark.cost), height
            height = min(height, self.y(mark.quality))
            corners.append(f"{across},{before} {across},{height}")
        return " ".join([*corners, f"100,{height}"])


def groups(versions: Iterable[Version]) -> list[list[Version]]:
    """Groups the versions that can be set beside each other."""
    by_group = defaultdict(list)
    for version in versions:
        by_group[version.group].append(version)
    return list(by_group.values())


def is_on_frontier(version: Version) -> bool:
    return version.is_ranked and not (version.blocked or version.dominated_by)


def chart(group: Sequence[Version]) -> Chart | None:
    """Lays out a group's chart, or returns None if no candidate has both a cost and a quality."""
    marks = [mark for number, version in enumerate(group, 1) if (mark := _mark(version, number))]
    if not any(mark.version.comparison for mark in marks):
        return None
    if group[0].suite:
        costs, qualities = [0.0], [4.5, 5.0]
    else:
        costs, qualities = (
            [-_LEAST_COST_REACH, _LEAST_COST_REACH],
            [-_LEAST_QUALITY_REACH, _LEAST_QUALITY_REACH],
        )
    for mark in marks:
        costs += mark.cost_interval or [mark.cost]
        qualities += mark.quality_interval or [mark.quality]
    x, y = axis(costs), axis(qualities, upright=True)
    # Nothing can cost less than nothing, however far apart the ticks are.
    x = replace(x, ticks=tuple(tick for tick in x.ticks if tick >= -1))
    return Chart(x, y, _tagged(marks, x, y))


def _mark(version: Version, number: int) -> Mark | None:
    """Places a suite's run at its means, and any other version at its change from production."""
    if version.comparison is None:
        return Mark(version, number, 0, 0)
    if version.suite:
        if version.cost is None or version.quality is None:
            return None
        return Mark(version, number, version.cost, version.quality)
    cost, quality = version.changes.get("cost"), version.changes.get("quality")
    if not (cost and quality):
        return None
    return Mark(version, number, cost.difference, quality.difference, cost.interval, quality.interval)


def _tagged(marks: Sequence[Mark], x: Axis, y: Axis) -> list[Mark]:
    """Gives each mark the nearest place for its number that covers no dot and no other number."""
    dots = [(x(mark.cost), y(mark.quality)) for mark in marks]
    taken = list(dots)
    reach = 100 // _TAG_WIDTH
    steps = [(right, down) for down in range(-reach, reach + 1) for right in range(-reach, reach + 1)]
    # Among equally near places, those that are off the dot's own whiskers come first.
    steps.sort(key=lambda step: (max(map(abs, step)), 0 in step, step[0] ** 2 + step[1] ** 2, -step[0]))
    tagged = []
    for mark, (across, down) in zip(marks, dots, strict=True):
        places = ((across + right * _TAG_WIDTH, down + lower * _TAG_HEIGHT) for right, lower in steps)
        place = next((place for place in places if _is_free(place, taken)), (across, down))
        taken.append(place)
        tagged.append(replace(mark, tag=place))
    return tagged


def _is_free(place: tuple[float, float], taken: Sequence[tuple[float, float]]) -> bool:
    across, down = place
    if not (0 <= across <= 100 and 0 <= down <= 100):
        return False
    for other_across, other_down in taken:
        if round(abs(across - other_across)) < _TAG_WIDTH and round(abs(down - other_down)) < _TAG_HEIGHT:
            return False
    return True
