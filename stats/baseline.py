"""Builds the streams that drift detectors read, each measured against a reference.

The reference is production's past, or production's answer to the same request. Every metric is first turned
into a badness, which is zero at best.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import scipy

from stats.detector import Readings
from stats.evidence import FRACTIONS
from stats.observations import Floats, Labels
from stats.scales import Scale

# Two places that are not slices: all the traffic, and the slices too rare for a baseline each.
EVERYWHERE = ""
ELSEWHERE = "other slices"
# A slice has a baseline of its own if it brings this share of the warm-up.
SLICE_SHARE = 0.05
# This is the chance that an unusually good warm-up sets any limit below the true mean.
LIMITS_ALPHA = 0.1
# An amount is clipped at this many times its limit, so a dearer request is no more alarming.
AMOUNT_RANGE = 10

_SCORE_STAKES = np.array([[0.05], [0.1], [0.2], [0.4], [0.8]])
_PAIRED_FRACTIONS = np.array([[0.12], [0.24], [0.48], [0.72], [0.96]])


def badness(values: Floats, scale: Scale) -> Floats:
    """Converts a metric's values to badness, which is zero at best. It also converts badness back."""
    return scale.high - values if scale.better == "higher" else values


@dataclass(frozen=True, slots=True)
class Tolerance:
    """The rise in an amount that is not worth a page: a `share` of the amount, and no less than `least`."""

    share: float
    least: float = 0.0

    def allowed(self, amounts: Floats | float) -> Floats:
        """Returns the amounts plus the rise that is tolerated."""
        return np.asarray(amounts + np.maximum(self.share * amounts, self.least))


@dataclass(frozen=True, slots=True)
class Moments:
    """The count, sum and sum of squares of some units' badness."""

    units: int = 0
    total: float = 0.0
    squares: float = 0.0

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(self.units + other.units, self.total + other.total, self.squares + other.squares)


@dataclass(frozen=True, slots=True)
class Baseline:
    """A stream's mean badness over its warm-up, and the limit above which its mean counts as drift.

    The stream is modelled as events of size `jump`, which come often enough to give `mean`.
    """

    mean: float
    jump: float
    limit: float

    @classmethod
    def pinned(cls, moments: Moments, scale: Scale, alpha: float, tolerance: Tolerance) -> "Baseline":
        """Fixes a baseline whose limit is an upper confidence bound on the mean, at the error rate `alpha`.

        For a flag it is the exact binomial (Clopper-Pearson) bound, so a warm-up with no failure still allows
        some.
        """
        # The worst value may not have come up yet, so `jump` includes one pseudo-observation of it.
        unseen = 0 if scale.kind == "amount" else scale.width
        jump = (moments.squares + unseen**2) / (moments.total + unseen)
        events = moments.total / jump
        non_events = moments.units - events
        highest_rate = (
            float(scipy.special.betaincinv(events + 1, non_events, 1 - alpha)) if non_events > 1e-6 else 1
        )
        limit = jump * highest_rate
        if scale.kind == "amount":
            limit = float(tolerance.allowed(limit))
        return cls(moments.total / moments.units, jump, limit)


def warm(tally: Mapping[str, Moments], values: Floats, places: Labels, scale: Scale) -> dict[str, Moments]:
    """Returns the warm-up's moments for each place, with these values added."""
    warmed = dict(tally)
    for place in dict.fromkeys(places.tolist()):
        bad = badness(values[places == place], scale)
        warmed[place] = warmed.get(place, Moments()) + Moments(len(bad), float(bad.sum()), float(bad @ bad))
    return warmed


def pin(
    tally: Mapping[str, Moments], scale: Scale, metrics: int, tolerance: Tolerance
) -> dict[str, Baseline]:
    """Returns a baseline for all the traffic and, if it is sliced, for each common slice and for the rest.

    `metrics` is how many metrics share the limits' error rate. The result is empty for an amount that was
    always zero, because no rise can be relative to zero.
    """

    whole = sum(tally.values(), Moments())

    def supports_baseline(moments: Moments) -> bool:
        return moments.units >= SLICE_SHARE * whole.units and (moments.total > 0 or scale.kind != "amount")

    if not supports_baseline(whole):
        return {}
    groups = {place: moments for place, moments in tally.items() if place and supports_baseline(moments)}
    if len(tally) == 1 or not groups:
        groups = {}
    else:
        rest = sum((moments for place, moments in tally.items() if place not in groups), Moments())
        groups[ELSEWHERE] = rest if supports_baseline(rest) else whole
    alpha = LIMITS_ALPHA / (metrics * max(len(groups), 1))
    groups[EVERYWHERE] = whole
    return {place: Baseline.pinned(moments, scale, alpha, tolerance) for place, moments in groups.items()}


def stakes(limits: Floats, scale: Scale) -> Floats:
    """Returns the share of wealth to stake on one point of excess, in a row for each gambler."""
    if scale.kind == "score":
        return np.asarray(np.minimum(_SCORE_STAKES, 0.95 / limits))
    return np.asarray(FRACTIONS / limits)


def against_baselines(
    at: Floats, values: Floats, places: Labels, baselines: Mapping[str, Baseline], scale: Scale
) -> dict[str, Readings]:
    """Returns production's streams: one for each slice with a baseline, and one for all the traffic.

    Even in the stream for all the traffic, a unit is held to the baseline of its slice.
    """
    in_place = {place: places == place for place in baselines if place not in (EVERYWHERE, ELSEWHERE)}
    fallback = baselines.get(ELSEWHERE, baselines[EVERYWHERE])
    means, limits = np.full(len(at), fallback.mean), np.full(len(at), fallback.limit)
    for place, chosen in in_place.items():
        means[chosen], limits[chosen] = baselines[place].mean, baselines[place].limit
    if in_place:
        in_place[ELSEWHERE] = ~np.any(list(in_place.values()), axis=0)
    ceiling = AMOUNT_RANGE * limits if scale.kind == "amount" else scale.width
    excess = np.minimum(badness(values, scale), ceiling) - limits
    everywhere = Readings(
        at, excess, limits, ceiling - limits, badness(means, scale), values, stakes(limits, scale)
    )
    slice_streams = {place: everywhere[chosen] for place, chosen in in_place.items()}
    return {EVERYWHERE: everywhere, **slice_streams}


def against_production(
    at: Floats, production: Floats, candidate: Floats, scale: Scale, tolerance: Tolerance
) -> Readings:
    """Returns the stream of how much worse the candidate is than production on the same requests.

    Pairing cancels the traffic mix, so this stream needs neither a warm-up nor slices.
    """
    if scale.kind == "amount":
        allowed = tolerance.allowed(production)
        excess = (candidate - allowed) / np.maximum(candidate + allowed, 1e-300)
    else:
        excess = scale.worsening * (candidate - production) / scale.width
    ones = np.ones(len(at))
    return Readings(at, excess, ones, ones, production, candidate, _PAIRED_FRACTIONS * ones)
