"""A mixture Shiryaev-Roberts e-detector (Shin, Ramdas and Rinaldo, arXiv 2203.03532), with a way back.

Each gambler gets a fresh coin with every unit, and bets all they have that the stream has passed its limit.
While it has not, their mean wealth takes on average at least A units to reach A. Once it fires, the gamblers
start again and bet the other way, that the stream has come back.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from stats.evidence import log_growth, reaches
from stats.observations import Floats

# A stream that stays bad is called recovered at most once in this many units, on average.
RECOVERY_THRESHOLD = 100_000
# Recovered is back within half of the move, and within this share of the scale.
RECOVERY_SHARE = 0.03
_BATCH = 2048


@dataclass(frozen=True, slots=True)
class Readings:
    """A stream's units. `excess` is how far each is past its limit, from `-limit` up to `room`."""

    at: Floats
    excess: Floats
    limit: Floats
    room: Floats
    # For people: what the metric should have been, and what it was.
    expected: Floats
    observed: Floats
    # A row for each gambler: the share of their wealth that they stake on one point of excess.
    stakes: Floats

    def __len__(self) -> int:
        return len(self.at)

    def __getitem__(self, chosen: slice | np.ndarray) -> "Readings":
        columns = (self.at, self.excess, self.limit, self.room, self.expected, self.observed, self.stakes)
        return Readings(*(column[..., chosen] for column in columns))


@dataclass(frozen=True, slots=True)
class Stretch:
    """Sums over consecutive units."""

    since: float = 0.0
    units: int = 0
    excess: float = 0.0
    expected: float = 0.0
    observed: float = 0.0

    def extended(self, readings: Readings) -> "Stretch":
        return Stretch(
            float(readings.at[0]) if len(readings) and not self.units else self.since,
            self.units + len(readings),
            self.excess + float(readings.excess.sum()),
            self.expected + float(readings.expected.sum()),
            self.observed + float(readings.observed.sum()),
        )


@dataclass(frozen=True, slots=True)
class Streak:
    """A gambler's best run that ends now. The best of all is the likeliest start of a change."""

    log_gain: float = 0.0
    stretch: Stretch = field(default_factory=Stretch)

    def extended(self, readings: Readings, log_gains: Floats) -> "Streak":
        low = int(log_gains.argmin())
        if log_gains[low] > -self.log_gain:
            return Streak(self.log_gain + float(log_gains[-1]), self.stretch.extended(readings))
        return Streak(float(log_gains[-1] - log_gains[low]), Stretch().extended(readings[low + 1 :]))


@dataclass(frozen=True, slots=True)
class Episode:
    """A change, as it stood when the detector fired."""

    stretch: Stretch
    fired_at: float
    resolved_at: float | None = None


@dataclass(frozen=True, slots=True)
class Detector:
    wealth: tuple[float, ...] = ()
    streaks: tuple[Streak, ...] = ()
    episode: Episode | None = None

    def feed(self, readings: Readings, threshold: float) -> tuple["Detector", list[Episode]]:
        """The detector after these readings, and the episodes that they ended."""
        detector, ended, done = self, [], 0
        while done < len(readings):
            batch = readings[done : done + _BATCH]
            if episode := detector.episode:
                detector, crossed = detector._watch_for_recovery(batch, episode)
                if crossed:
                    ended.append(replace(episode, resolved_at=float(batch.at[crossed - 1])))
            else:
                detector, crossed = detector._watch_for_change(batch, threshold)
            done += crossed or len(batch)
        return detector, ended

    def _watch_for_change(self, readings: Readings, threshold: float) -> tuple["Detector", int]:
        log_gains = np.log1p(readings.stakes * readings.excess).cumsum(axis=1)
        wealth, crossed = self._play(log_gains, threshold)
        end = crossed or len(readings)
        before = self.streaks or (Streak(),) * len(log_gains)
        played = readings[:end]
        streaks = tuple(
            old.extended(played, gains[:end]) for old, gains in zip(before, log_gains, strict=True)
        )
        best = max(streaks, key=lambda streak: streak.log_gain)
        if crossed and best.stretch.units:
            return Detector(episode=Episode(best.stretch, float(played.at[-1]))), crossed
        return Detector(wealth, streaks), crossed

    def _watch_for_recovery(self, readings: Readings, episode: Episode) -> tuple["Detector", int]:
        move = episode.stretch.excess / episode.stretch.units
        slack = np.minimum(move / 2, RECOVERY_SHARE * (readings.limit + readings.room))
        payoffs = (slack - readings.excess) / np.maximum(readings.room - slack, slack)
        wealth, crossed = self._play(log_growth(payoffs).cumsum(axis=1), RECOVERY_THRESHOLD)
        return Detector() if crossed else replace(self, wealth=wealth), crossed

    def _play(self, log_gains: Floats, threshold: float) -> tuple[tuple[float, ...], int]:
        """The wealth where play stops, and after how many units its mean reached the threshold, or 0."""
        # R = (R + 1) * gain unrolls to a sum of the gains since each earlier unit.
        start = np.log1p(self.wealth or np.zeros(len(log_gains)))
        log_wealth = log_gains + np.logaddexp.accumulate(np.column_stack([start, -log_gains[:, :-1]]), axis=1)
        reached = np.flatnonzero(reaches(log_wealth, threshold))
        crossed = int(reached[0]) + 1 if len(reached) else 0
        return tuple(np.exp(log_wealth[:, crossed - 1]).tolist()), crossed
