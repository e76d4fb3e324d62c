"""Computes where things go on a chart. Templates draw them, as SVG.

Positions are percentages, so that a chart stretches to any width while its text and dots keep their size.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from shadow.storage.trends import IssueWeek
from stats import UNBOUNDED, Metric, Point, State

_HOUR, _DAY = 3600, 86_400
# No step is more than 2.5 times the last, so an axis has at least two ticks.
_TIME_STEPS = (
    *(10, 15, 30, 60, 120, 300, 600, 900, 1800),
    *(hours * _HOUR for hours in (1, 2, 3, 6, 12)),
    *(days * _DAY for days in (1, 2, 4, 7, 14, 28, 56, 91)),
)
_SHADES = 5


@dataclass(frozen=True, slots=True)
class Axis:
    """A scale that maps `start` to 0% and `end` to 100%. An upright axis starts at its top."""

    start: float
    end: float
    ticks: tuple[float, ...] = ()

    def __call__(self, value: float) -> float:
        return round(min(max(100 * (value - self.start) / (self.end - self.start), 0), 100), 2)


def axis(values: Iterable[float], *, upright: bool = False) -> Axis:
    """Returns an axis that holds the values and ends on round ticks."""
    ordered = sorted(values)
    low, high = ordered[0], ordered[-1]
    if high - low < 1e-9:
        low, high = low - (abs(low) or 1) / 10, high + (abs(high) or 1) / 10
    power = 10 ** math.floor(math.log10((high - low) / 5))
    step = next(size * power for size in (1, 2, 5, 10) if size * power * 5 >= high - low - 1e-12)
    first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
    ticks = _ticks(step, first, last)
    if upright:
        return Axis(ticks[-1], ticks[0], ticks)
    return Axis(ticks[0], ticks[-1], ticks)


def time_axis(times: Sequence[float]) -> Axis:
    """Returns an axis from the first time to the last, with ticks at round times."""
    start, end = min(times), max(times)
    if start == end:
        start, end = start - 10, end + 10
    span = end - start
    step = next((seconds for seconds in _TIME_STEPS if seconds * 5 > span), span / 4)
    return Axis(start, end, _ticks(step, math.ceil(start / step), int(end // step)))


def time_label(at: float, along: Axis) -> str:
    """Labels a tick with its date at midnight UTC, and otherwise with its time of day."""
    moment, span = datetime.fromtimestamp(at, UTC), along.end - along.start
    if at % _DAY == 0:
        return f"{moment.day} {moment:%b}"
    return f"{moment:%H:%M}" if span >= 150 else f"{moment:%H:%M:%S}"


def line(x: Axis, y: Axis, xs: Iterable[float], ys: Iterable[float]) -> str:
    """Returns the points of an SVG polyline through the values."""
    return " ".join(f"{x(across)},{y(up)}" for across, up in zip(xs, ys, strict=True))


def band(x: Axis, y: Axis, xs: Sequence[float], lows: Sequence[float], highs: Sequence[float]) -> str:
    """Returns the points of an SVG polygon that fills the space between `lows` and `highs`."""
    return f"{line(x, y, xs, highs)} {line(x, y, xs[::-1], lows[::-1])}"


def margin_axis(metric: Metric) -> Axis:
    """Returns the axis on which a metric's interval is drawn beside its margin.

    Worse is always to the left, and no change is in the middle, so that rows can be compared.
    """
    reach = 1.15 * max(abs(metric.difference), *(abs(end) for end in metric.interval if end < UNBOUNDED))
    if metric.margin:
        reach = max(min(reach, 5 * metric.margin), 1.15 * abs(metric.difference), 2 * metric.margin)
    reach = (reach or 1) * (1 if metric.better == "higher" else -1)
    return Axis(-reach, reach)


def deciding(metrics: Iterable[Metric]) -> Metric | None:
    """Returns the metric that the verdict waits for, or None if that cannot be estimated.

    It is the first metric that is heading for a block, or else the last to pass.
    """
    undecided = [metric for metric in metrics if metric.state is State.UNDECIDED]
    estimated = [metric for metric in undecided if metric.pairs_needed]
    estimated.sort(key=lambda metric: metric.pairs_needed or 0)
    for metric in estimated:
        below_limit = metric.difference < (metric.limit or 0)
        heading_for_block = below_limit == (metric.better == "higher")
        if heading_for_block:
            return metric
    if estimated and len(estimated) == len(undecided):
        return estimated[-1]
    return None


def history_axis(points: Sequence[Point], limit: float | None) -> Axis:
    """Returns the upright axis of a metric's history.

    The first intervals span nearly the whole scale, so they are allowed to run off the chart.
    """
    values = [0, limit or 0]
    for point in points[len(points) // 3 :]:
        values += [end for end in point.interval if end < UNBOUNDED]
    values += [point.difference for point in points]
    return axis(values, upright=True)


def heat(weeks: Sequence[IssueWeek]) -> dict[str, list[tuple[float, int]]]:
    """Returns a heat map's rows: each category's share and shade in each week, commonest category first."""
    totals = sum((Counter(week.issues) for week in weeks), Counter[str]())
    shares = {}
    for category, _ in totals.most_common():
        shares[category] = [week.issues.get(category, 0) / week.answers for week in weeks]
    highest = max(map(max, shares.values()), default=0)
    rows = {}
    for category, weekly in shares.items():
        rows[category] = [(share, shade(share, highest)) for share in weekly]
    return rows


def shade(value: float, darkest: float) -> int:
    """Returns a heat map cell's shade, from 0 for nothing to 5 for `darkest` or more."""
    return math.ceil(_SHADES * min(value / darkest, 1))


def _ticks(step: float, first: int, last: int) -> tuple[float, ...]:
    return tuple(step * multiple for multiple in range(first, last + 1))
