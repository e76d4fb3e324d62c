"""Compares versions by how each differs from production on the same requests, in quality, cost and latency.

Versions meet different traffic, so their own means say as much about the traffic as about them. A paired
difference from production leaves the traffic out.

The intervals are asymptotic confidence sequences (Waudby-Smith, Arbour, Sinha, Kennedy and Ramdas, 2024), so
they allow for looking at any time. They follow the spread that was seen, and so are narrower than the gate's.
That costs a verdict nothing, because dominance can only warn of a promotion or hold it.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from stats.evidence import Contrast
from stats.measures import measure_all
from stats.observations import Pairs
from stats.scales import scale_of
from stats.settings import GateSettings
from stats.units import closed_units

# A gap in points of quality, or in shares of production's cost or latency, matters only beyond these.
NEGLIGIBLE = {"quality": 0.05, "cost": 0.05, "latency": 0.05}
# The two sides are timed on different machines, so a copy of production can really be slower. Speed can
# therefore save a version from being dominated, and cannot dominate.
_DECISIVE = ("quality", "cost")
# With fewer units than this there is no interval.
FEWEST_UNITS = 30
# The intervals are at their tightest near this many units.
_TUNED_TO = 300


@dataclass(frozen=True, slots=True)
class Change:
    """A version's paired difference from production: in points for quality, and relative for an amount."""

    difference: float
    interval: tuple[float, float] | None
    units: int


# A version's changes, by the name of the figure. One that the two sides do not both report is absent.
Changes = Mapping[str, Change]


def paired_changes(pairs: Pairs, settings: GateSettings, watermark: float | None = None) -> dict[str, Change]:
    """Measures the columns `quality`, `cost` and `latency` over the gate's units, by the gate's rules."""
    units = closed_units(pairs, settings, watermark).first(settings.unit_budget)
    changes = {}
    for name, measure in measure_all(pairs, units, settings).items():
        if name not in NEGLIGIBLE:
            continue
        view = measure.shown()
        count = int((view.units.sizes(view.complete) > 0).sum())
        interval = None
        if count >= FEWEST_UNITS:
            radius = _radius(view.known, count, settings.alpha)
            lowest = -1.0 if view.known.relative else -view.bound
            interval = max(view.difference - radius, lowest), view.difference + radius
        changes[name] = Change(view.difference, interval, count)
    return changes


def unchanged(like: Changes) -> dict[str, Change]:
    """Returns production's own changes, which are exactly zero, in the figures that a version has."""
    return {name: Change(0.0, (0.0, 0.0), change.units) for name, change in like.items()}


def dominates(version: Changes, rival: Changes) -> bool:
    """Returns whether `version` is shown to be better in quality or cost, and seems worse in nothing.

    A figure that only one of them has could go either way, so it rules dominance out. So does an unknown
    quality, or too few units.
    """
    if "quality" not in version or version.keys() != rival.keys():
        return False
    is_ahead = False
    for name, ours in version.items():
        theirs, worsening = rival[name], scale_of(name).worsening
        if ours.interval is None or theirs.interval is None:
            return False
        if worsening * (ours.difference - theirs.difference) > NEGLIGIBLE[name]:
            return False
        our_worst = max(worsening * end for end in ours.interval)
        their_best = min(worsening * end for end in theirs.interval)
        if name in _DECISIVE and their_best - our_worst > NEGLIGIBLE[name]:
            is_ahead = True
    return is_ahead


def _radius(contrast: Contrast, count: int, alpha: float) -> float:
    """Returns half the width of the interval for a contrast's loss, a ratio of sums over `count` units."""
    residuals = (contrast.losses - contrast.loss * contrast.bases) * count / contrast.bases.sum()
    # One more unit is imagined, as far off as the scale is wide or as production's mean is large. Without
    # it, a run of equal answers would claim to rule out a rare difference.
    imagined = 1.0 if contrast.relative else contrast.bound
    variance = (float(residuals @ residuals) + imagined**2) / count
    log_alpha = -2 * math.log(alpha)
    tuning = (log_alpha + math.log(log_alpha + 1)) / _TUNED_TO
    growth = count * tuning + 1
    return math.sqrt(2 * variance * growth / (count**2 * tuning) * math.log(math.sqrt(growth) / alpha))
