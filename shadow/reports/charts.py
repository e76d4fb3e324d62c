"""Where things go on a chart. Templates draw them, as SVG.

Positions are percentages, so that a chart stretches to any width while its text and dots keep their size.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from shadow.gate.versions import Version
from shadow.storage.trends import IssueWeek
from stats import Metric, Point, State

_HOUR, _DAY = 3600, 86_400
# None is more than 2.5 times the last, so an axis has at least two ticks.
_TIME_STEPS = (
    *(10, 15, 30, 60, 120, 300, 600, 900, 1800),
    *(n * _HOUR for n in (1, 2, 3, 6, 12)),
    *(n * _DAY for n in (1, 2, 4, 7, 14, 28, 56, 91)),
)
_SHADES = 5
# The room that a name takes on a chart.
_LINE_HEIGHT, _NAME_WIDTH = 7, 35


@dataclass(frozen=True, slots=True)
class Axis:
    """From `start` at 0% to `end` at 100%. An upright axis starts at its top."""

    start: float
    end: float
    ticks: tuple[float, ...] = ()

    def __call__(self, value: float) -> float:
        return round(min(max(100 * (value - self.start) / (self.end - self.start), 0), 100), 2)


def axis(values: Iterable[float], *, upright: bool = False) -> Axis:
    """Holds the values, between round ticks."""
    ordered = sorted(values)
    low, high = ordered[0], ordered[-1]
    if high - low < 1e-9:
        low, high = low - (abs(low) or 1) / 10, high + (abs(high) or 1) / 10
    power = 10 ** math.floor(math.log10((high - low) / 5))
    step = next(size * power for size in (1, 2, 5, 10) if size * power * 5 >= high - low - 1e-12)
    ticks = tuple(step * n for n in range(math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9) + 1))
    return Axis(ticks[-1], ticks[0], ticks) if upright else Axis(ticks[0], ticks[-1], ticks)


def time_axis(times: Sequence[float]) -> Axis:
    start, end = (min(times), max(times)) if max(times) > min(times) else (times[0] - 10, times[0] + 10)
    step = next((each for each in _TIME_STEPS if each * 5 > end - start), (end - start) / 4)
    return Axis(start, end, tuple(step * n for n in range(math.ceil(start / step), int(end // step) + 1)))


def time_label(at: float, along: Axis) -> str:
    moment, span = datetime.fromtimestamp(at, UTC), along.end - along.start
    if at % _DAY == 0:
        return f"{moment.day} {moment:%b}"
    return f"{moment:%H:%M}" if span >= 150 else f"{moment:%H:%M:%S}"


def line(x: Axis, y: Axis, xs: Iterable[float], ys: Iterable[float]) -> str:
    return " ".join(f"{x(across)},{y(up)}" for across, up in zip(xs, ys, strict=True))


def band(x: Axis, y: Axis, xs: Sequence[float], lows: Sequence[float], highs: Sequence[float]) -> str:
    return f"{line(x, y, xs, highs)} {line(x, y, xs[::-1], lows[::-1])}"


def margin_axis(metric: Metric) -> Axis:
    """Worse is always to the left, and no change in the middle, so that rows can be read down."""
    reach = 1.15 * max(abs(metric.difference), *map(abs, metric.interval))
    if metric.margin:
        reach = max(min(reach, 5 * metric.margin), 1.15 * abs(metric.difference), 2 * metric.margin)
    reach = (reach or 1) * (1 if metric.better == "higher" else -1)
    return Axis(-reach, reach)


def deciding(metrics: Iterable[Metric]) -> Metric | None:
    """What the verdict waits for: the first metric that is heading for a block, or else the last to pass."""
    undecided = [each for each in metrics if each.state is State.UNDECIDED]
    timed = sorted((each for each in undecided if each.pairs_needed), key=lambda each: each.pairs_needed or 0)
    for each in timed:
        if (each.difference < (each.limit or 0)) == (each.better == "higher"):
            return each
    return timed[-1] if timed and len(timed) == len(undecided) else None


def history_axis(points: Sequence[Point], limit: float | None) -> Axis:
    """The first intervals span nearly the whole scale, so they are allowed to run off the chart."""
    settled = (end for point in points[len(points) // 3 :] for end in point.interval)
    return axis([0, limit or 0, *settled, *(point.difference for point in points)], upright=True)


def frontier(versions: Iterable[Version]) -> list[Version]:
    """Of the versions that can be placed, those that are neither blocked nor beaten, cheapest first."""
    best = (each for each in versions if not (each.blocked or each.dominated_by))
    return sorted((each for each in best if each.point.quality is not None), key=lambda each: each.cost or 0)


def stairs(cheapest_first: Sequence[Version], x: Axis, y: Axis) -> str:
    """The best quality to be had at each cost."""
    corners, height = [], y(cheapest_first[0].quality or 0)
    for version in cheapest_first:
        across, before = x(version.cost or 0), height
        height = min(height, y(version.quality or 0))
        corners.append(f"{across},{before} {across},{height}")
    return " ".join([*corners, f"100,{height}"])


def labelled(versions: Iterable[Version], x: Axis, y: Axis) -> list[tuple[Version, float, float]]:
    """Where each version's name goes: beside its dot, or as far below as it takes to clear the others."""
    placed: list[tuple[Version, float, float]] = []
    for version in sorted(versions, key=lambda each: y(each.quality or 0)):
        across, down = x(version.cost or 0), y(version.quality or 0)
        above = [other + _LINE_HEIGHT for _, beside, other in placed if abs(beside - across) < _NAME_WIDTH]
        placed.append((version, across, max([down, *above])))
    return [each for each in placed if each[2] <= 100]


def heat(weeks: Sequence[IssueWeek]) -> dict[str, list[tuple[float, int]]]:
    """Each category's share and shade in each week, commonest first."""
    totals = sum((Counter(week.issues) for week in weeks), Counter[str]())
    shares = {name: [w.issues.get(name, 0) / w.answers for w in weeks] for name, _ in totals.most_common()}
    highest = max(map(max, shares.values()), default=0)
    return {name: [(share, shade(share, highest)) for share in row] for name, row in shares.items()}


def shade(value: float, darkest: float) -> int:
    """A heat map's class, from 0 for nothing."""
    return math.ceil(_SHADES * min(value / darkest, 1))
