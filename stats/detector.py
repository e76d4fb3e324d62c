"""Detects a change in a stream, and then its recovery, with a mixture Shiryaev-Roberts e-detector.

The method is that of Shin, Ramdas and Rinaldo (arXiv 2203.03532). With every unit, each gambler adds 1 to
their wealth and bets with the total that the stream has passed its limit. While it has not, their mean wealth
takes on average at least A units to reach A. Once the detector fires, the gamblers start again and bet the
other way, that the stream has come back.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from stats.evidence import log_growth, reaches
from stats.observations import Floats

# A stream that stays bad is called recovered at most once in this many units, on average.
RECOVERY_THRESHOLD = 100_000
# A stream has recovered when it is back within half of its move, and within this share of the scale.
RECOVERY_SHARE = 0.03
# A recovery is under way once a gambler on it has multiplied their wealth by this much in one streak.
_RECOVERY_BEGUN = 20
# The tolls, as shares of a unit's room, of the streaks that look for where a change began. Each suits a
# change of about twice its size.
_ONSET_TOLLS = np.array([[0.3], [0.1], [0.03], [0.01]])
_BATCH = 2048


@dataclass(frozen=True, slots=True)
class Readings:
    """A stream's units as columns. `excess` is how far a unit is past its limit, from `-limit` to `room`."""

    at: Floats
    excess: Floats
    limit: Floats
    room: Floats
    # What the metric should have been, and what it was. These are shown in alarms and decide nothing.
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
    """A run of consecutive units: when it began, how many it has, and the sums of their readings."""

    since: float = 0.0
    units: int = 0
    excess: float = 0.0
    expected: float = 0.0
    observed: float = 0.0

    def extended(self, readings: Readings) -> "Stretch":
        since = self.since
        if len(readings) and not self.units:
            since = float(readings.at[0])
        return Stretch(
            since,
            self.units + len(readings),
            self.excess + float(readings.excess.sum()),
            self.expected + float(readings.expected.sum()),
            self.observed + float(readings.observed.sum()),
        )


@dataclass(frozen=True, slots=True)
class Streak:
    """A gambler's most profitable run of units that ends at the newest one, as in a CUSUM statistic."""

    log_gain: float = 0.0
    stretch: Stretch = field(default_factory=Stretch)

    def extended(self, readings: Readings, log_gains: Floats) -> "Streak":
        """Returns the streak after these readings, given the gambler's cumulative log gains over them.

        If the streak's gain falls to zero or less, a new streak starts after the last of the lowest points.
        """
        lowest = len(log_gains) - 1 - int(log_gains[::-1].argmin())
        if log_gains[lowest] > -self.log_gain:
            return Streak(self.log_gain + float(log_gains[-1]), self.stretch.extended(readings))
        return Streak(float(log_gains[-1] - log_gains[lowest]), Stretch().extended(readings[lowest + 1 :]))


@dataclass(frozen=True, slots=True)
class Episode:
    """A change, as it stood when the detector fired."""

    # The best gambler's streak, which recovery is measured against.
    stretch: Stretch
    fired_at: float
    resolved_at: float | None = None
    # The part of that streak from the likeliest start of the change. It is shown, and decides nothing.
    change: Stretch | None = None


@dataclass(frozen=True, slots=True)
class Detector:
    """The state of one stream's detector, with a wealth and a streak for each gambler.

    It watches for a change while `episode` is None, and otherwise for recovery from that episode.
    """

    wealth: tuple[float, ...] = ()
    streaks: tuple[Streak, ...] = ()
    episode: Episode | None = None
    # A streak of excess for each of the onset tolls.
    onsets: tuple[Streak, ...] = ()

    @property
    def recovery(self) -> Stretch | None:
        """The newest units, if they are well on the way to resolving the episode."""
        if self.episode is None or not self.streaks:
            return None
        best = _best(self.streaks)
        return best.stretch if best.log_gain >= math.log(_RECOVERY_BEGUN) else None

    def feed(self, readings: Readings, threshold: float) -> tuple["Detector", list[Episode]]:
        """Returns the detector after these readings, and the episodes that they resolved."""
        detector, ended, done = self, [], 0
        while done < len(readings):
            batch = readings[done : done + _BATCH]
            episode = detector.episode
            if episode:
                detector, crossed_after = detector._watch_for_recovery(batch, episode)
                if crossed_after:
                    ended.append(replace(episode, resolved_at=float(batch.at[crossed_after - 1])))
            else:
                detector, crossed_after = detector._watch_for_change(batch, threshold)
            done += crossed_after or len(batch)
        return detector, ended

    def _watch_for_change(self, readings: Readings, threshold: float) -> tuple["Detector", int]:
        """Reads until the detector fires. Returns the new state, and the units that took or else 0."""
        log_gains = np.log1p(readings.stakes * readings.excess).cumsum(axis=1)
        wealth, crossed_after = self._accumulate_wealth(log_gains, threshold)
        consumed = readings[: crossed_after or len(readings)]
        streaks = _extended(self.streaks, consumed, log_gains)
        past_tolls = (consumed.excess - _ONSET_TOLLS * consumed.room).cumsum(axis=1)
        onsets = _extended(self.onsets, consumed, past_tolls)
        best = _best(streaks).stretch
        if crossed_after and best.units:
            episode = Episode(best, float(consumed.at[-1]), change=_from_onset(best, onsets))
            return Detector(episode=episode), crossed_after
        return Detector(wealth, streaks, onsets=onsets), crossed_after

    def _watch_for_recovery(self, readings: Readings, episode: Episode) -> tuple["Detector", int]:
        """Reads until the stream recovers. Returns the new state, and the units that took or else 0."""
        move = episode.stretch.excess / episode.stretch.units
        slack = np.minimum(move / 2, RECOVERY_SHARE * (readings.limit + readings.room))
        payoffs = (slack - readings.excess) / np.maximum(readings.room - slack, slack)
        log_gains = log_growth(payoffs).cumsum(axis=1)
        wealth, crossed_after = self._accumulate_wealth(log_gains, RECOVERY_THRESHOLD)
        if crossed_after:
            return Detector(), crossed_after
        return replace(self, wealth=wealth, streaks=_extended(self.streaks, readings, log_gains)), 0

    def _accumulate_wealth(self, log_gains: Floats, threshold: float) -> tuple[tuple[float, ...], int]:
        """Returns each gambler's wealth, and after how many units their mean reached the threshold.

        If the mean never reached it, the count is 0 and the wealth is that after the last unit.
        """
        # The Shiryaev-Roberts recursion, R = (R + 1) * gain, unrolls to a sum of the gains since each
        # earlier unit.
        start = np.log1p(self.wealth or np.zeros(len(log_gains)))
        log_wealth = log_gains + np.logaddexp.accumulate(np.column_stack([start, -log_gains[:, :-1]]), axis=1)
        reached = np.flatnonzero(reaches(log_wealth, threshold))
        crossed_after = int(reached[0]) + 1 if len(reached) else 0
        return tuple(np.exp(log_wealth[:, crossed_after - 1]).tolist()), crossed_after


def _extended(streaks: Sequence[Streak], readings: Readings, gains: Floats) -> tuple[Streak, ...]:
    """Extends each streak by the readings, given a row of cumulative gains for each."""
    earlier = streaks or (Streak(),) * len(gains)
    return tuple(
        streak.extended(readings, row[: len(readings)]) for streak, row in zip(earlier, gains, strict=True)
    )


def _best(streaks: Sequence[Streak]) -> Streak:
    return max(streaks, key=lambda streak: streak.log_gain)


def _from_onset(streak: Stretch, onsets: Sequence[Streak]) -> Stretch:
    """Returns the end of a gambler's streak that best fits a shift in the mean, by least squares.

    A good unit costs a gambler little or nothing, so one stray bad unit can begin their streak long before
    the change. An end must hold half of the streak's excess, or the last bad unit alone might fit best.
    """
    ends = [
        onset.stretch
        for onset in onsets
        if 0 < onset.stretch.units < streak.units and onset.stretch.excess > streak.excess / 2
    ]
    return max([streak, *ends], key=lambda stretch: stretch.excess**2 / stretch.units)
