"""From raw columns to what is tested: the rules for failures, missing values, caps and weights."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from stats.evidence import Contrast
from stats.observations import MARKERS, Floats, Pairs
from stats.scales import Scale, is_quality, scale_of
from stats.settings import GateSettings
from stats.units import Indices, Units

# With no cap in the settings, it is this many times production's mean over its first pairs.
CAP_MULTIPLE = 50
CAP_PAIRS = 50


def failures(side: Mapping[str, Floats], rows: Indices) -> NDArray[np.bool_]:
    return side["error"][rows] == 1 if "error" in side else np.zeros(len(rows), dtype=bool)


def own_values(side: Mapping[str, Floats], metric: str, rows: Indices) -> Floats:
    """What a side reported. After an error or a timeout there was no answer to judge."""
    values = side[metric][rows] if metric in side else np.full(len(rows), np.nan)
    judged = is_quality(metric) or metric == "hard_fail"
    return np.where(failures(side, rows), np.nan, values) if judged else values


def reports(side: Mapping[str, Floats], metric: str, rows: Indices) -> bool:
    return not np.isnan(own_values(side, metric, rows)).all()


def column(side: Mapping[str, Floats], metric: str, rows: Indices) -> Floats:
    """What the gate reads: a failure is the worst in quality, and says nothing of safety."""
    values = own_values(side, metric, rows)
    if is_quality(metric) and metric != "safety":
        return np.where(failures(side, rows), scale_of(metric).worst, values)
    return values


@dataclass(frozen=True, slots=True)
class Measure:
    """One metric over the pairs that are read. Production is NaN where the pair is left out."""

    source: str
    units: Units
    production: Floats
    candidate: Floats
    # The width of the scale, or an amount's cap.
    bound: float
    clipped: int
    # How many pairs give a unit its full weight.
    full_weight: int
    # How many units it takes to fix the cap. Nothing is decided on fewer.
    settles: int

    @property
    def scale(self) -> Scale:
        return scale_of(self.source)

    @property
    def missing(self) -> NDArray[np.bool_]:
        return np.asarray(np.isnan(self.candidate) & ~np.isnan(self.production))

    def only(self, chosen: NDArray[np.bool_]) -> "Measure":
        owners, renumbered = np.unique(self.units.owners[chosen], return_inverse=True)
        units = Units(self.units.rows[chosen], renumbered, self.units.started_at[owners], self.units.horizon)
        return replace(
            self, units=units, production=self.production[chosen], candidate=self.candidate[chosen]
        )

    def at_worst(self) -> "Measure":
        """The same with the candidate's missing values as bad as they can be."""
        worst = self.bound if self.scale.kind == "amount" else self.scale.worst
        return replace(self, candidate=np.where(self.missing, worst, self.candidate))

    def sides(self) -> tuple[Floats, Floats, Floats]:
        """Each unit's weight, then both sides' weighted means, over the pairs that have both values."""
        both = ~np.isnan(self.production + self.candidate)
        sizes = self.units.sizes(both)
        divisors = np.maximum(sizes, self.full_weight)
        production, candidate = (
            np.bincount(self.units.owners[both], side[both], len(sizes)) / divisors
            for side in (self.production, self.candidate)
        )
        return sizes / divisors, production, candidate

    def means(self) -> tuple[float, float]:
        weight, production, candidate = (float(part.sum()) for part in self.sides())
        return production / weight, candidate / weight

    def contrast(self) -> Contrast:
        weights, production, candidate = self.sides()
        relative = self.scale.kind == "amount"
        losses = self.scale.worsening * (candidate - production)
        return Contrast(losses, production if relative else weights, self.bound, relative)


def measure_all(
    pairs: Pairs, units: Units, settings: GateSettings, unordered: bool = False
) -> dict[str, Measure]:
    """Every metric that both sides report, the gated ones first."""
    names = dict.fromkeys(
        [*settings.gated, *(name for name in pairs.production if name not in MARKERS), "tokens"]
    )
    found = {name: m for name in names if (m := _measure(name, pairs, units, settings, unordered))}
    if "cost" not in found and "tokens" in found:
        found["cost"] = found["tokens"] if "tokens" in settings.gated else found.pop("tokens")
    return {name: found[name] for name in dict.fromkeys([*names, "cost"]) if name in found}


def _measure(
    name: str, pairs: Pairs, units: Units, settings: GateSettings, unordered: bool
) -> Measure | None:
    rows, scale = units.rows, scale_of(name)
    if not reports(pairs.production, name, rows):
        return None
    failed = failures(pairs.candidate, rows)
    if not (reports(pairs.candidate, name, rows) or failed.all()):
        return None
    production, candidate = column(pairs.production, name, rows), column(pairs.candidate, name, rows)
    # What a failure leaves unknown is not held against the candidate twice: the error rate is gated.
    production = np.where(failed & np.isnan(candidate), np.nan, production)
    if np.isnan(production + candidate).all():
        return None
    by_request = settings.weighting == "requests" and any(pairs.sessions.tolist())
    full_weight = settings.session_cap if by_request else 1
    measure = Measure(name, units, production, candidate, scale.width, 0, full_weight, 0)
    if scale.kind != "amount":
        return measure
    return _capped(measure, {"cost": settings.cost_cap, "latency": settings.latency_cap}.get(name), unordered)


def _capped(measure: Measure, cap: float | None, unordered: bool) -> Measure | None:
    production, candidate, units = measure.production, measure.candidate, measure.units
    spent = np.flatnonzero(production > 0)
    if not len(spent):
        return None
    if cap:
        measure = replace(
            measure, production=np.minimum(production, cap), candidate=np.minimum(candidate, cap)
        )
    else:
        # A guessed cap only sizes the bets. Cutting values down to it would hide the rare, huge bills.
        early = spent if unordered else spent[np.argsort(units.owners[spent], kind="stable")[:CAP_PAIRS]]
        cap = CAP_MULTIPLE * float(production[early].mean())
        if not unordered:
            fixed = len(early) == CAP_PAIRS
            measure = replace(measure, settles=(int(units.owners[early[-1]]) if fixed else len(units)) + 1)
    return replace(measure, bound=cap, clipped=int((np.fmax(production, candidate) > cap).sum()))


def unscored_share(
    measures: Mapping[str, Measure], pairs: Pairs, units: Units, settings: GateSettings
) -> float:
    """The share of pairs in which an answer lacks a gated dimension, or all of the graders' results."""
    quality = [name for name in measures if name in settings.gated and is_quality(name)]
    dimensions = [name for name in quality if scale_of(name).kind == "score"]
    if not quality:
        return 0.0
    unscored = np.zeros(len(units.rows), dtype=bool)
    for side in (pairs.production, pairs.candidate):
        gaps = np.isnan([column(side, name, units.rows) for name in dimensions or quality])
        unscored |= (gaps.any(axis=0) if dimensions else gaps.all(axis=0)) & ~failures(side, units.rows)
    return float(unscored.mean())
