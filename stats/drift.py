"""Watch production against its frozen baseline, or a candidate against production, a tick at a time."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from stats import baseline
from stats.baseline import EVERYWHERE, Baseline, Moments
from stats.detector import Detector, Episode, Readings
from stats.measures import own_values, reports
from stats.observations import Labels, Pairs
from stats.reasons import counted, moment
from stats.scales import scale_of
from stats.settings import DriftSettings, GateSettings
from stats.units import Units, closed_units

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

    @classmethod
    def of(cls, metric: str, place: str, episode: Episode) -> "Alarm":
        stretch = episode.stretch
        means = stretch.expected / stretch.units, stretch.observed / stretch.units
        return cls(metric, place, *means, stretch.units, stretch.since, episode.fired_at, episode.resolved_at)

    @property
    def summary(self) -> str:
        show, where = scale_of(self.metric).show, f" in {self.slice}" if self.slice else ""
        return (
            f"{self.metric}{where} is {show(self.observed)} where {show(self.expected)} was expected, "
            f"over {counted(self.units, 'unit')} since {moment(self.since)}."
        )


@dataclass(frozen=True, slots=True)
class Watch:
    """All that drift detection remembers. Store it as JSON. A new `Watch()` starts a new warm-up."""

    version: int = 1
    # The next call needs the pairs captured from this time on.
    cursor: float = 0.0
    # Sessions that were read past the cursor, and how far.
    read_until: Mapping[str, float] = field(default_factory=dict)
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
        return tuple(
            Alarm.of(metric, place, detector.episode)
            for metric, detectors in self.detectors.items()
            for place, detector in detectors.items()
            if detector.episode
        )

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
    """Read the units that have closed, given every pair captured from `watch.cursor` up to the watermark.

    Pairs with a candidate are watched for the candidate being worse, and those without for production being
    worse than its baseline. `gate` says what a session is. `watches` is how many share the false pages.
    """
    pairs = _unread(watch, pairs)
    units = closed_units(pairs, gate, watermark)
    units = units.before(units.horizon)
    watch = _moved_on(watch, pairs, units)
    if pairs.candidate:
        streams = dict(_paired_streams(pairs, units, settings))
    else:
        watch, streams = _production_streams(watch, pairs, units, settings)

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


def _unread(watch: Watch, pairs: Pairs) -> Pairs:
    unread = pairs.captured_at >= watch.cursor
    if watch.read_until:
        unread &= pairs.captured_at > [watch.read_until.get(session, -math.inf) for session in pairs.sessions]
    return pairs if unread.all() else pairs.take(unread)


def _moved_on(watch: Watch, pairs: Pairs, units: Units) -> Watch:
    cursor = max(watch.cursor, float(units.horizon))
    ahead = units.rows[pairs.captured_at[units.rows] >= cursor]
    read_until = {session: time for session, time in watch.read_until.items() if time >= cursor}
    read_until.update(zip(pairs.sessions[ahead].tolist(), pairs.captured_at[ahead].tolist(), strict=True))
    if watch.started_at is None and len(units):
        watch = replace(watch, started_at=float(units.started_at[0]))
    return replace(watch, cursor=cursor, read_until=read_until, units=watch.units + len(units))


def _paired_streams(
    pairs: Pairs, units: Units, settings: DriftSettings
) -> Iterator[tuple[str, dict[str, Readings]]]:
    for metric in pairs.production:
        production, candidate = (
            own_values(side, metric, units.rows) for side in (pairs.production, pairs.candidate)
        )
        gaps = np.isnan(production + candidate)
        production, candidate = (
            units.means(np.where(gaps, np.nan, side)) for side in (production, candidate)
        )
        seen = ~np.isnan(production)
        if seen.any():
            stream = baseline.against_production(
                units.started_at[seen],
                production[seen],
                candidate[seen],
                scale_of(metric),
                settings.tolerance,
            )
            yield metric, {EVERYWHERE: stream}


def _production_streams(
    watch: Watch, pairs: Pairs, units: Units, settings: DriftSettings
) -> tuple[Watch, dict[str, dict[str, Readings]]]:
    """Units warm a metric up until it has its baseline. Those that follow are its streams."""
    warming, baselines, streams = dict(watch.warming), dict(watch.baselines), {}
    reported = [metric for metric in pairs.production if reports(pairs.production, metric, units.rows)]
    metrics = dict.fromkeys([*baselines, *warming, *reported])
    places = _places(pairs, units, settings)
    for metric in metrics:
        scale, values = scale_of(metric), units.means(own_values(pairs.production, metric, units.rows))
        seen = np.flatnonzero(~np.isnan(values))
        if metric not in baselines:
            short = max(settings.warm_up_units - watch.warm_up.get(metric, 0), 0)
            early, seen = seen[:short], seen[short:]
            warming[metric] = baseline.warm(warming.get(metric, {}), values[early], places[early], scale)
            if len(early) < short:
                continue
            if not (pinned := baseline.pin(warming.pop(metric), scale, len(metrics), settings.tolerance)):
                continue
            baselines[metric] = pinned
        streams[metric] = baseline.against_baselines(
            units.started_at[seen], values[seen], places[seen], baselines[metric], scale
        )
    return replace(watch, warming=warming, baselines=baselines), streams


def _places(pairs: Pairs, units: Units, settings: DriftSettings) -> Labels:
    """Each unit's labels together, as its first pair has them: "context=long, route=/chat"."""
    names = sorted(pairs.slices.keys() - set(settings.ignore_slices))
    if not names:
        return np.full(len(units), EVERYWHERE, dtype=object)
    firsts = units.rows[np.unique(units.owners, return_index=True)[1]]
    labels = list(zip(*(pairs.slices[name][firsts].tolist() for name in names), strict=True))
    titles = {own: ", ".join(f"{n}={v}" for n, v in zip(names, own, strict=True) if v) for own in set(labels)}
    return np.array([titles[own] for own in labels], dtype=object)
