"""What a stream is held to: production's own past, or production's answer to the same request.

Every metric is first turned into a badness, which is zero at best.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv

from stats.detector import Readings
from stats.evidence import FRACTIONS
from stats.observations import Floats, Labels
from stats.scales import Scale

EVERYWHERE = ""
ELSEWHERE = "other slices"
# A slice has a baseline of its own if it brings this share of the warm-up.
SLICE_SHARE = 0.05
# The chance that a warm-up was lucky enough to set any limit below the truth.
LUCK = 0.1
# One request that costs more than this many limits is no more alarming.
AMOUNT_RANGE = 10

_SCORE_STAKES = np.array([[0.05], [0.1], [0.2], [0.4], [0.8]])
_PAIRED_FRACTIONS = np.array([[0.12], [0.24], [0.48], [0.72], [0.96]])


def badness(values: Floats, scale: Scale) -> Floats:
    """Its own inverse."""
    return scale.high - values if scale.better == "higher" else values


@dataclass(frozen=True, slots=True)
class Tolerance:
    """The rise in an amount that is not worth a page: a share of it, and at least so much."""

    share: float
    least: float = 0.0

    def allowed(self, amounts: Floats | float) -> Floats:
        return np.asarray(amounts + np.maximum(self.share * amounts, self.least))


@dataclass(frozen=True, slots=True)
class Moments:
    units: int = 0
    total: float = 0.0
    squares: float = 0.0

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(self.units + other.units, self.total + other.total, self.squares + other.squares)


@dataclass(frozen=True, slots=True)
class Baseline:
    """In badness. The stream is summed up as events of size `jump` that add up to `mean`."""

    mean: float
    jump: float
    limit: float

    @classmethod
    def pinned(cls, moments: Moments, scale: Scale, luck: float, tolerance: Tolerance) -> "Baseline":
        """For a flag the limit is the exact binomial bound, so a spotless warm-up still allows some."""
        # The worst value may not have come up yet, so one of it is imagined.
        unseen = 0 if scale.kind == "amount" else scale.width
        jump = (moments.squares + unseen**2) / (moments.total + unseen)
        events = moments.total / jump
        rest = moments.units - events
        limit = jump * (float(betaincinv(events + 1, rest, 1 - luck)) if rest > 1e-6 else 1)
        if scale.kind == "amount":
            limit = float(tolerance.allowed(limit))
        return cls(moments.total / moments.units, jump, limit)


def warm(tally: Mapping[str, Moments], values: Floats, places: Labels, scale: Scale) -> dict[str, Moments]:
    warmed = dict(tally)
    for place in dict.fromkeys(places.tolist()):
        bad = badness(values[places == place], scale)
        warmed[place] = warmed.get(place, Moments()) + Moments(len(bad), float(bad.sum()), float(bad @ bad))
    return warmed


def pin(
    tally: Mapping[str, Moments], scale: Scale, metrics: int, tolerance: Tolerance
) -> dict[str, Baseline]:
    """A baseline for all the traffic and, if it is sliced, for each common slice and for the rest.

    Empty for an amount that was always zero, of which no rise can be stated.
    """

    def enough(moments: Moments) -> bool:
        return moments.units >= SLICE_SHARE * whole.units and (moments.total > 0 or scale.kind != "amount")

    whole = sum(tally.values(), Moments())
    if not enough(whole):
        return {}
    groups = {place: moments for place, moments in tally.items() if place and enough(moments)}
    if len(tally) == 1 or not groups:
        groups = {}
    else:
        rest = sum((moments for place, moments in tally.items() if place not in groups), Moments())
        groups[ELSEWHERE] = rest if enough(rest) else whole
    luck = LUCK / (metrics * max(len(groups), 1))
    groups[EVERYWHERE] = whole
    return {place: Baseline.pinned(moments, scale, luck, tolerance) for place, moments in groups.items()}


def stakes(limits: Floats, scale: Scale) -> Floats:
    return np.asarray(
        np.minimum(_SCORE_STAKES, 0.95 / limits) if scale.kind == "score" else FRACTIONS / limits
    )


def against_baselines(
    at: Floats, values: Floats, places: Labels, baselines: Mapping[str, Baseline], scale: Scale
) -> dict[str, Readings]:
    """A stream for each slice, and one for all. Even there a unit is held to its own slice's baseline."""
    own = {place: places == place for place in baselines if place not in (EVERYWHERE, ELSEWHERE)}
    rest = baselines.get(ELSEWHERE, baselines[EVERYWHERE])
    means, limits = np.full(len(at), rest.mean), np.full(len(at), rest.limit)
    for place, chosen in own.items():
        means[chosen], limits[chosen] = baselines[place].mean, baselines[place].limit
    if own:
        own[ELSEWHERE] = ~np.any(list(own.values()), axis=0)
    top = AMOUNT_RANGE * limits if scale.kind == "amount" else scale.width
    excess = np.minimum(badness(values, scale), top) - limits
    everywhere = Readings(
        at, excess, limits, top - limits, badness(means, scale), values, stakes(limits, scale)
    )
    return {EVERYWHERE: everywhere} | {place: everywhere[chosen] for place, chosen in own.items()}


def against_production(
    at: Floats, production: Floats, candidate: Floats, scale: Scale, tolerance: Tolerance
) -> Readings:
    """Pairing cancels the traffic mix, so it needs neither warm-up nor slices."""
    if scale.kind == "amount":
        allowed = tolerance.allowed(production)
        excess = (candidate - allowed) / np.maximum(candidate + allowed, 1e-300)
    else:
        excess = scale.worsening * (candidate - production) / scale.width
    ones = np.ones(len(at))
    return Readings(at, excess, ones, ones, production, candidate, _PAIRED_FRACTIONS * ones)
