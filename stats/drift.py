"""Watch production against its frozen baseline, or a candidate against production, a tick at a time."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from stats import baseline
from stats.baseline import EVERYWHERE, Baseline, Moments, Tolerance
from stats.detector import Detector, Episode, Readings
from stats.measures import own_values, reports
from stats.observations import MARKERS, Labels, Pairs
from stats.reasons import counted, moment
from stats.scales import scale_of
from stats.settings import DriftSettings, GateSettings
from stats.turns import OpenSession, comparable_values, split_turns

MONTH = 30 * 86_400
# However thin the traffic, false pages stay at least this many units apart on average.
LEAST_UNITS_BETWEEN_PAGES = 100_000
_SHORTEST_TRAFFIC_WINDOW = 3600


@dataclass(frozen=True, slots=True)
class Alarm:
    """What moved, and where: `slice` is "" for all traffic. The means are those that made it fire."""

    metric: str
    slice: str
    expected: float
    observed: float
    units: int
    since: float
    fired_at: float
    resolved_at: float | None
    # Whether it is about the later turns of sessions, which are watched apart from their first.
    later_turns: bool = False

    @classmethod
    def of(cls, metric: str, place: str, episode: Episode) -> "Alarm":
        stretch = episode.stretch
        means = stretch.expected / stretch.units, stretch.observed / stretch.units
        return cls(metric, place, *means, stretch.units, stretch.since, episode.fired_at, episode.resolved_at)

    @property
    def summary(self) -> str:
        show, where = scale_of(self.metric).show, f" in {self.slice}" if self.slice else ""
        if self.later_turns:
            where += " after a session's first turn"
        return (
            f"{self.metric}{where} is {show(self.observed)} where {show(self.expected)} was expected, "
            f"over {counted(self.units, 'unit')} since {moment(self.since)}."
        )


@dataclass(frozen=True, slots=True)
class Watch:
    """All that drift detection remembers. Store it as JSON. A new `Watch()` starts a new warm-up."""

    version: int = 2
    # The next call needs the pairs captured from this time on.
    cursor: float = 0.0
    open_sessions: Mapping[str, OpenSession] = field(default_factory=dict)
    # The watch over sessions' later turns, once there have been any. This one reads first turns.
    later: "Watch | None" = None
    # Whether it watches a candidate against production.
    paired: bool = False
    units: int = 0
    started_at: float | None = None
    threshold: float = LEAST_UNITS_BETWEEN_PAGES
    # By metric, then by slice.
    warming: Mapping[str, Mapping[str, Moments]] = field(default_factory=dict)
    baselines: Mapping[str, Mapping[str, Baseline]] = field(default_factory=dict)
    detectors: Mapping[str, Mapping[str, Detector]] = field(default_factory=dict)
    # The alarms that ended in the last call.
    resolved: tuple[Alarm, ...] = ()

    @property
    def firing(self) -> tuple[Alarm, ...]:
        own = tuple(
            Alarm.of(metric, place, detector.episode)
            for metric, detectors in self.detectors.items()
            for place, detector in detectors.items()
            if detector.episode
        )
        return own + _of_later_turns(self.later.firing if self.later else ())

    @property
    def warm_up(self) -> dict[str, int]:
        """The units so far of each metric that has no baseline yet."""
        return {metric: sum(tally.values(), Moments()).units for metric, tally in self.warming.items()}

    @property
    def expected(self) -> dict[str, float]:
        """Each pinned metric's mean over its warm-up."""
        return {
            metric: float(baseline.badness(np.array(pinned[EVERYWHERE].mean), scale_of(metric)))
            for metric, pinned in self.baselines.items()
        }

    @property
    def units_per_second(self) -> float:
        elapsed = 0 if self.started_at is None else self.cursor - self.started_at
        return self.units / max(elapsed, _SHORTEST_TRAFFIC_WINDOW)


def advance(
    watch: Watch,
    pairs: Pairs,
    watermark: float,
    settings: DriftSettings,
    gate: GateSettings,
    watches: int = 1,
) -> Watch:
    """Reads every pair captured from `watch.cursor` up to the watermark.

    Pairs with a candidate are watched for the candidate being worse, and those without for production being
    worse than its baseline. `gate` says what a session is. `watches` is how many share the false pages.
    """
    paired = bool(pairs.candidate) or watch.paired
    pairs = pairs.take((pairs.captured_at >= watch.cursor) & (pairs.captured_at < watermark))
    turns = split_turns(watch.open_sessions, pairs, watermark, gate)
    watch = replace(watch, open_sessions=turns.still_open, paired=paired)
    if watch.later is None and not len(turns.later):
        return _read(watch, turns.first, watermark, settings, watches)
    later = _read(
        replace(watch.later or Watch(), paired=paired), turns.later, watermark, settings, 2 * watches
    )
    watch = _read(watch, turns.first, watermark, settings, 2 * watches)
    return replace(watch, later=later, resolved=watch.resolved + _of_later_turns(later.resolved))


def _of_later_turns(alarms: tuple[Alarm, ...]) -> tuple[Alarm, ...]:
    return tuple(replace(alarm, later_turns=True) for alarm in alarms)


def _read(watch: Watch, units: Pairs, watermark: float, settings: DriftSettings, watches: int) -> Watch:
    """Feeds the detectors. Each row of `units` is independent of the others."""
    if watch.started_at is None and len(units):
        watch = replace(watch, started_at=float(units.captured_at[0]))
    watch = replace(watch, cursor=max(watch.cursor, watermark), units=watch.units + len(units))
    if watch.paired:
        streams = dict(_paired_streams(units, settings))
    else:
        watch, streams = _production_streams(watch, units, settings)

    # A unit feeds two detectors of a sliced metric: its slice's, and the one for all traffic.
    fed = sum(min(len(places), 2) for places in {**watch.detectors, **streams}.values())
    between_pages = watch.units_per_second * MONTH * watches / settings.false_pages_per_month
    threshold = max(between_pages, LEAST_UNITS_BETWEEN_PAGES) * max(fed, 1)
    detectors = {metric: dict(places) for metric, places in watch.detectors.items()}
    resolved: list[Alarm] = []
    for metric, places in streams.items():
        own = detectors.setdefault(metric, {})
        for place, readings in places.items():
            own[place], ended = own.get(place, Detector()).feed(readings, threshold)
            resolved += [Alarm.of(metric, place, episode) for episode in ended]
    return replace(watch, threshold=threshold, detectors=detectors, resolved=tuple(resolved))


def expected_delay(watch: Watch, metric: str, change: float) -> int | None:
    """About how many units pass before a worsening of all production's traffic is paged.

    For an amount the change is relative. None where there is no baseline, or the change is inside its limit.
    Divide by `watch.units_per_second` for the time.
    """
    if metric not in watch.baselines:
        return None
    scale, pinned = scale_of(metric), watch.baselines[metric]
    limit = float(np.mean([own.limit for place, own in pinned.items() if place or len(pinned) == 1]))
    mean, jump = pinned[EVERYWHERE].mean, pinned[EVERYWHERE].jump
    if scale.kind == "amount":
        mean, jump = mean * (1 + change), jump * (1 + change)
    else:
        mean = min(mean + change, scale.width)
    jump = max(jump, mean)
    stakes = baseline.stakes(np.array([limit]), scale)
    growth = float((np.log1p(stakes * [jump - limit, -limit]) @ [mean / jump, 1 - mean / jump]).max())
    if growth <= 0:
        return None
    # The coins of a quiet spell are a head start, and about two of the gamblers do the winning.
    distance = math.log(watch.threshold * len(stakes) / 2 * min(growth, 1)) - 1 - np.euler_gamma
    return math.ceil(max(distance, 1) / growth)


def _paired_streams(units: Pairs, settings: DriftSettings) -> Iterator[tuple[str, dict[str, Readings]]]:
    for metric, (production, candidate) in comparable_values(units).items():
        seen = ~np.isnan(production)
        if seen.any():
            stream = baseline.against_production(
                units.captured_at[seen],
                production[seen],
                candidate[seen],
                scale_of(metric),
                _tolerance(metric, settings),
            )
            yield metric, {EVERYWHERE: stream}


def _production_streams(
    watch: Watch, units: Pairs, settings: DriftSettings
) -> tuple[Watch, dict[str, dict[str, Readings]]]:
    """Units warm a metric up until it has its baseline. Those that follow are its streams."""
    warming, baselines, streams = dict(watch.warming), dict(watch.baselines), {}
    rows = np.arange(len(units))
    reported = [
        name for name in units.production if name not in MARKERS and reports(units.production, name, rows)
    ]
    metrics = dict.fromkeys([*baselines, *warming, *reported])
    places = _places(units, settings)
    for metric in metrics:
        scale, values = scale_of(metric), own_values(units.production, metric, rows)
        seen = np.flatnonzero(~np.isnan(values))
        if metric not in baselines:
            short = max(settings.warm_up_units - watch.warm_up.get(metric, 0), 0)
            early, seen = seen[:short], seen[short:]
            warming[metric] = baseline.warm(warming.get(metric, {}), values[early], places[early], scale)
            if len(early) < short:
                continue
            if not (pinned := pin(metric, warming.pop(metric), len(metrics), settings)):
                continue
            baselines[metric] = pinned
        streams[metric] = baseline.against_baselines(
            units.captured_at[seen], values[seen], places[seen], baselines[metric], scale
        )
    return replace(watch, warming=warming, baselines=baselines), streams


def pin(
    metric: str, tally: Mapping[str, Moments], metrics: int, settings: DriftSettings
) -> dict[str, Baseline]:
    """Turns a metric's warm-up into its baselines, given how many metrics are watched."""
    return baseline.pin(tally, scale_of(metric), metrics, _tolerance(metric, settings))


def _tolerance(metric: str, settings: DriftSettings) -> Tolerance:
    return Tolerance(settings.tolerance, settings.latency_floor if metric == "latency" else 0)


def _places(units: Pairs, settings: DriftSettings) -> Labels:
    """Each unit's labels together: "context=long, route=/chat"."""
    names = sorted(units.slices.keys() - set(settings.ignore_slices))
    if not names:
        return np.full(len(units), EVERYWHERE, dtype=object)
    labels = list(zip(*(units.slices[name].tolist() for name in names), strict=True))
    titles = {own: ", ".join(f"{n}={v}" for n, v in zip(names, own, strict=True) if v) for own in set(labels)}
    return np.array([titles[own] for own in labels], dtype=object)
