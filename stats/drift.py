"""Detects drift in production against its frozen baseline, or in a candidate against production.

The caller keeps a `Watch` and passes it to `advance` with each new batch of pairs. A stream is one metric's
units in one place, and a place is a combination of slice labels or all the traffic. Each stream has its own
change detector (see `stats.detector`).
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from stats import baseline
from stats.baseline import EVERYWHERE, Baseline, Moments, Tolerance
from stats.detector import Detector, Episode, Readings, Stretch
from stats.measures import reported_values, reports
from stats.observations import MARKERS, Labels, Pairs
from stats.scales import scale_of
from stats.settings import DriftSettings, GateSettings
from stats.turns import OpenSession, comparable_values, split_turns
from stats.words import counted, figure, moment, sentence, title

MONTH = 30 * 86_400
# However thin the traffic, false pages stay at least this many units apart on average.
LEAST_UNITS_BETWEEN_PAGES = 100_000
# The rate of traffic is averaged over at least this many seconds.
_SHORTEST_TRAFFIC_WINDOW = 3600


@dataclass(frozen=True, slots=True)
class Alarm:
    """A metric that has drifted, and where. `slice` is "" for all traffic.

    `expected` and `observed` are the means from the likeliest start of the change until the alarm.
    """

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
    # The newest units, if they look like a recovery. The alarm stays the same one as they grow.
    recovery: Stretch | None = field(default=None, compare=False)

    @classmethod
    def of(cls, metric: str, place: str, episode: Episode, recovery: Stretch | None = None) -> "Alarm":
        stretch = episode.change or episode.stretch
        return cls(
            metric=metric,
            slice=place,
            expected=stretch.expected / stretch.units,
            observed=stretch.observed / stretch.units,
            units=stretch.units,
            since=stretch.since,
            fired_at=episode.fired_at,
            resolved_at=episode.resolved_at,
            recovery=recovery,
        )

    @property
    def summary(self) -> str:
        return self._describe("is", self.observed, self.expected, self.units, self.since)

    @property
    def recovery_summary(self) -> str | None:
        if self.recovery is None:
            return None
        units = self.recovery.units
        observed, expected = self.recovery.observed / units, self.recovery.expected / units
        return self._describe("is back at", observed, expected, units, self.recovery.since)

    def _describe(self, verb: str, observed: float, expected: float, units: int, since: float) -> str:
        where = f" in {self.slice}" if self.slice else ""
        if self.later_turns:
            where += " after a session's first turn"
        return (
            f"{sentence(title(self.metric))}{where} {verb} {figure(observed, self.metric)} "
            f"where {figure(expected, self.metric)} was expected, "
            f"over {counted(units, 'unit')} since {moment(since)}."
        )


@dataclass(frozen=True, slots=True)
class Watch:
    """The whole state of drift detection, which is stored as JSON. A new `Watch()` starts a new warm-up."""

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
    # The mean wealth at which a detector fires, which sets the average run length to a false alarm.
    threshold: float = LEAST_UNITS_BETWEEN_PAGES
    # These three are keyed by metric, then by slice. A metric leaves `warming` when it gets its baselines.
    warming: Mapping[str, Mapping[str, Moments]] = field(default_factory=dict)
    baselines: Mapping[str, Mapping[str, Baseline]] = field(default_factory=dict)
    detectors: Mapping[str, Mapping[str, Detector]] = field(default_factory=dict)
    # The alarms that ended in the last call.
    resolved: tuple[Alarm, ...] = ()

    @property
    def firing(self) -> tuple[Alarm, ...]:
        """The alarms that have fired and not yet resolved, for first turns and then for later turns."""
        alarms = []
        for metric, detectors in self.detectors.items():
            for place, detector in detectors.items():
                if detector.episode:
                    alarms.append(Alarm.of(metric, place, detector.episode, detector.recovery))
        if self.later:
            alarms.extend(_of_later_turns(self.later.firing))
        return tuple(alarms)

    @property
    def warm_up(self) -> dict[str, int]:
        """The number of units read so far for each metric that has no baseline yet."""
        return {metric: sum(tally.values(), Moments()).units for metric, tally in self.warming.items()}

    @property
    def expected(self) -> dict[str, float]:
        """The mean over the warm-up of each metric that has a baseline."""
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
    """Returns the watch after it has read every pair captured from `watch.cursor` up to the watermark.

    Pairs with a candidate are watched for the candidate being worse, and those without for production being
    worse than its baseline. `gate` defines when a session closes. `watches` is how many watches share the
    allowance of false pages.
    """
    paired = bool(pairs.candidate) or watch.paired
    pairs = pairs.take((pairs.captured_at >= watch.cursor) & (pairs.captured_at < watermark))
    turns = split_turns(watch.open_sessions, pairs, watermark, gate)
    watch = replace(watch, open_sessions=turns.still_open, paired=paired)
    if watch.later is None and not len(turns.later):
        return _feed_detectors(watch, turns.first, watermark, settings, watches)
    # First turns and later turns have a watch each, so twice as many watches share the false pages.
    later = replace(watch.later or Watch(), paired=paired)
    later = _feed_detectors(later, turns.later, watermark, settings, 2 * watches)
    watch = _feed_detectors(watch, turns.first, watermark, settings, 2 * watches)
    return replace(watch, later=later, resolved=watch.resolved + _of_later_turns(later.resolved))


def _of_later_turns(alarms: tuple[Alarm, ...]) -> tuple[Alarm, ...]:
    return tuple(replace(alarm, later_turns=True) for alarm in alarms)


def _feed_detectors(
    watch: Watch, units: Pairs, watermark: float, settings: DriftSettings, watches: int
) -> Watch:
    """Returns the watch after its detectors have read these units. Each row is independent of the others."""
    if watch.started_at is None and len(units):
        watch = replace(watch, started_at=float(units.captured_at[0]))
    watch = replace(watch, cursor=max(watch.cursor, watermark), units=watch.units + len(units))
    if watch.paired:
        streams = dict(_paired_streams(units, settings))
    else:
        watch, streams = _production_streams(watch, units, settings)

    # A unit feeds two detectors of a sliced metric: its slice's, and the one for all traffic.
    detectors_per_unit = sum(min(len(places), 2) for places in {**watch.detectors, **streams}.values())
    units_between_pages = watch.units_per_second * MONTH * watches / settings.false_pages_per_month
    threshold = max(units_between_pages, LEAST_UNITS_BETWEEN_PAGES) * max(detectors_per_unit, 1)
    detectors = {metric: dict(places) for metric, places in watch.detectors.items()}
    resolved: list[Alarm] = []
    for metric, places in streams.items():
        metric_detectors = detectors.setdefault(metric, {})
        for place, readings in places.items():
            detector = metric_detectors.get(place, Detector())
            metric_detectors[place], ended = detector.feed(readings, threshold)
            resolved += [Alarm.of(metric, place, episode) for episode in ended]
    return replace(watch, threshold=threshold, detectors=detectors, resolved=tuple(resolved))


def expected_delay(watch: Watch, metric: str, change: float) -> int | None:
    """Estimates the detection delay: how many units pass before a worsening of all production is paged.

    For an amount the change is relative. Returns None if the metric has no baseline, or the change is inside
    its limit. Divide the result by `watch.units_per_second` for the time.
    """
    if metric not in watch.baselines:
        return None
    scale, pinned = scale_of(metric), watch.baselines[metric]
    slice_limits = [pinned[place].limit for place in pinned if place != EVERYWHERE]
    limit = float(np.mean(slice_limits or [pinned[EVERYWHERE].limit]))
    mean, jump = pinned[EVERYWHERE].mean, pinned[EVERYWHERE].jump
    if scale.kind == "amount":
        mean, jump = mean * (1 + change), jump * (1 + change)
    else:
        mean = min(mean + change, scale.width)
    jump = max(jump, mean)
    stakes = baseline.stakes(np.array([limit]), scale)
    # A unit's badness is modelled as either `jump` or zero. `growth` is the best expected log gain per unit.
    excesses, chances = [jump - limit, -limit], [mean / jump, 1 - mean / jump]
    growth = float((np.log1p(stakes * excesses) @ chances).max())
    if growth <= 0:
        return None
    # `distance` is the log wealth still to gain. The wealth added before the change shortens it, and about
    # two of the gamblers contribute nearly all of the mean.
    distance = math.log(watch.threshold * len(stakes) / 2 * min(growth, 1)) - 1 - np.euler_gamma
    return math.ceil(max(distance, 1) / growth)


def _paired_streams(units: Pairs, settings: DriftSettings) -> Iterator[tuple[str, dict[str, Readings]]]:
    """Yields each metric's one stream, which holds the candidate to production's answers."""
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
    """Returns the watch with its warm-ups and baselines updated, and the streams by metric and place.

    A metric's units go to its warm-up until it has a baseline. Only the units after that enter its streams.
    """
    warming, baselines, streams = dict(watch.warming), dict(watch.baselines), {}
    rows = np.arange(len(units))
    reported = [
        name for name in units.production if name not in MARKERS and reports(units.production, name, rows)
    ]
    metrics = dict.fromkeys([*baselines, *warming, *reported])
    places = _places(units, settings)
    for metric in metrics:
        scale, values = scale_of(metric), reported_values(units.production, metric, rows)
        seen = np.flatnonzero(~np.isnan(values))
        if metric not in baselines:
            still_needed = max(settings.warm_up_units - watch.warm_up.get(metric, 0), 0)
            early, seen = seen[:still_needed], seen[still_needed:]
            warming[metric] = baseline.warm(warming.get(metric, {}), values[early], places[early], scale)
            if len(early) < still_needed:
                continue
            pinned = pin(metric, warming.pop(metric), len(metrics), settings)
            if not pinned:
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
    """Returns each unit's place, which joins its slice labels as in "context=long, route=/chat"."""
    names = sorted(units.slices.keys() - set(settings.ignore_slices))
    if not names:
        return np.full(len(units), EVERYWHERE, dtype=object)
    columns = [units.slices[name].tolist() for name in names]
    combinations = list(zip(*columns, strict=True))
    titles = {}
    for combination in set(combinations):
        parts = [f"{name}={value}" for name, value in zip(names, combination, strict=True) if value]
        titles[combination] = ", ".join(parts)
    return np.array([titles[combination] for combination in combinations], dtype=object)
