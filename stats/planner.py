"""From a drop worth seeing, traffic and prices to a sampling rate, a wait and a bill."""

import math
from bisect import bisect_left
from dataclasses import dataclass, replace

import numpy as np
from pydantic import BaseModel, ConfigDict, Field
from scipy.special import ndtri

from stats import power
from stats.evidence import Contrast
from stats.measures import CAP_MULTIPLE, measure_all
from stats.observations import Pairs
from stats.scales import scale_of
from stats.settings import GateSettings
from stats.units import closed_units

LEAST_PILOT_UNITS = 30
USUAL_EFFECT_SIZE = 0.2
_NORMAL = ndtri((np.arange(200) + 0.5) / 200)
_NORMAL /= _NORMAL.std()


class PlanError(ValueError):
    """The question cannot be answered as it was put."""


class Question(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    metric: str = "correctness"
    effect_size: float | None = Field(None, ge=0.001)
    drop: float | None = Field(None, ge=0.0001)
    power: float = Field(0.8, ge=0.5, lt=1)
    # Of one side's values, and between the two sides. A pilot's take their place.
    sd: float | None = Field(None, ge=0.001)
    correlation: float = Field(0.5, gt=-1, lt=1)
    # Requests a day.
    traffic: float | None = Field(None, gt=0)
    rate: float | None = Field(None, gt=0, le=1)
    days: float = Field(7, gt=0)
    candidate_cost: float | None = Field(None, ge=0)
    judge_cost: float | None = Field(None, ge=0)


@dataclass(frozen=True, slots=True)
class Plan:
    metric: str
    effect_size: float
    drop: float
    sd: float
    difference_sd: float
    pilot_units: int | None
    alpha: float
    power: float
    # Units to notice the drop.
    unpaired_per_arm: int
    paired: int
    sequential: int
    # Units to promote a candidate as good as production, and the metric that takes longest.
    to_promote: int | None
    slowest_metric: str | None
    # Enough for both.
    pairs_needed: int
    sampling_rate: float | None = None
    pairs_per_day: float | None = None
    days_to_verdict: float | None = None
    cost_per_day: float | None = None
    cost_to_verdict: float | None = None
    # Within the days that were allowed.
    smallest_detectable_drop: float | None = None
    traffic_too_low: bool = False
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class _Noise:
    """Each metric for a candidate as good as production, with the spread of the one in question."""

    contrasts: dict[str, Contrast]
    sd: float
    units: int | None = None
    pairs_per_unit: float = 1.0
    candidate_cost: float | None = None


def plan(question: Question, settings: GateSettings, pilot: Pairs | None = None) -> Plan:
    scale = scale_of(question.metric)
    if scale.kind == "amount":
        raise PlanError(f"metric: a drop in {question.metric} cannot be planned for. Name a score or a rate.")
    if question.drop and question.effect_size:
        raise PlanError("drop and effect size: they are two ways to say one thing. Give one of them.")
    noise = _assumed(question, settings) if pilot is None else _measured(pilot, question.metric, settings)
    drop = question.drop or (question.effect_size or USUAL_EFFECT_SIZE) * noise.sd
    if drop > scale.width:
        raise PlanError(f"drop: {question.metric} cannot fall by {drop:g}. Give at most {scale.width:g}.")

    contrast, odds = noise.contrasts[question.metric], (settings.alpha, question.power)
    difference_sd = max(float(contrast.losses.std() / contrast.bases.mean()), 1e-3)
    to_notice = _to_notice(contrast, drop, *odds)
    if to_notice is None:
        raise PlanError(f"drop: {drop:g} is too small to tell from the noise. Give a larger one.")
    to_pass = {
        name: power.sequential(noise.contrasts[name].within(margin).payoffs, *odds)
        for name, margin in settings.gated.items()
        if name in noise.contrasts
    }
    slowest = max(to_pass, key=lambda name: to_pass[name] or math.inf, default=None)
    to_promote = to_pass[slowest] if slowest else None
    units = max(to_notice, to_promote or 0)

    notes = []
    if slowest and to_promote is None:
        notes.append(f"The margin on {slowest} is too tight ever to promote an equal candidate. Widen it.")
    if units > settings.unit_budget:
        notes.append(
            f"That is more than the budget of {settings.unit_budget:,} units. Raise gate.unit_budget."
        )
    sizes = Plan(
        metric=question.metric,
        effect_size=question.effect_size or round(drop / noise.sd, 9),
        drop=drop,
        sd=noise.sd,
        difference_sd=difference_sd,
        pilot_units=noise.units,
        alpha=settings.alpha,
        power=question.power,
        unpaired_per_arm=power.unpaired_per_arm(drop / noise.sd, *odds),
        paired=power.paired(drop / difference_sd, *odds),
        sequential=to_notice,
        to_promote=to_promote,
        slowest_metric=slowest,
        pairs_needed=math.ceil(units * noise.pairs_per_unit),
        notes=tuple(notes),
    )
    return _priced(_scheduled(sizes, question, noise, settings), question, noise)


def _scheduled(sizes: Plan, question: Question, noise: _Noise, settings: GateSettings) -> Plan:
    if question.traffic is None:
        return sizes
    days_of_all = sizes.pairs_needed / question.traffic
    rate = question.rate or min(days_of_all / question.days, 1)
    days = days_of_all / rate
    if settings.cycle:
        days = math.ceil(days * 86_400 / settings.cycle - 1e-9) * settings.cycle / 86_400
    notes = []
    if days_of_all > question.days:
        notes.append(
            f"Traffic is too low for shadowing: even with every request mirrored, a verdict takes "
            f"{days_of_all:,.1f} days, not {question.days:g}. Use an offline suite instead."
        )
    units = question.traffic * rate * question.days / noise.pairs_per_unit
    return replace(
        sizes,
        sampling_rate=rate,
        pairs_per_day=question.traffic * rate,
        days_to_verdict=days,
        smallest_detectable_drop=_smallest_drop(noise.contrasts[sizes.metric], units, sizes),
        traffic_too_low=days_of_all > question.days,
        notes=(*sizes.notes, *notes),
    )


def _priced(sizes: Plan, question: Question, noise: _Noise) -> Plan:
    replay = noise.candidate_cost if question.candidate_cost is None else question.candidate_cost
    if replay is None and question.judge_cost is None:
        return sizes
    unknown = "the candidate" if replay is None else "the judges" if question.judge_cost is None else None
    per_pair = (replay or 0) + 2 * (question.judge_cost or 0)
    return replace(
        sizes,
        cost_per_day=sizes.pairs_per_day and per_pair * sizes.pairs_per_day,
        cost_to_verdict=per_pair * sizes.pairs_needed,
        notes=(*sizes.notes, f"Costs leave out {unknown}: no price was given.") if unknown else sizes.notes,
    )


def _to_notice(contrast: Contrast, drop: float, alpha: float, wanted: float) -> int | None:
    """A mean falls because some units lose a whole point, which adds noise of its own."""
    points, share = divmod(drop, 1)
    losses = [contrast.losses + lost * contrast.bases for lost in (points, points + 1)]
    shares = np.repeat([1 - share, share], len(contrast.losses))
    return power.sequential(np.concatenate(losses) / contrast.bound, alpha, wanted, shares)


def _smallest_drop(contrast: Contrast, units: float, sizes: Plan) -> float | None:
    def seen(drop: float) -> bool:
        return (_to_notice(contrast, drop, sizes.alpha, sizes.power) or math.inf) <= units

    drops = np.linspace(0, contrast.bound, 4001)[1:].tolist()
    position = bisect_left(drops, True, key=seen)
    return round(drops[position], 6) if position < len(drops) else None


def _assumed(question: Question, settings: GateSettings) -> _Noise:
    """Normal differences in the metric in question, and none at all in the others."""
    sd = question.sd or (0.9 if scale_of(question.metric).kind == "score" else 0.45)
    contrasts = {}
    for name in {**settings.gated, question.metric: 0}:
        scale = scale_of(name)
        spread = sd * math.sqrt(2 * (1 - question.correlation)) if name == question.metric else 0
        bound = CAP_MULTIPLE if scale.kind == "amount" else scale.width
        contrasts[name] = Contrast(spread * _NORMAL, np.ones(len(_NORMAL)), bound, scale.kind == "amount")
    return _Noise(contrasts, sd)


def _measured(pilot: Pairs, metric: str, settings: GateSettings) -> _Noise:
    units = closed_units(pilot, settings)
    measures = measure_all(pilot, units, settings, unordered=True)
    weights, production, _ = measures[metric].views[0].sides() if metric in measures else np.zeros((3, 0))
    values = production[weights > 0] / weights[weights > 0]
    if len(values) < LEAST_PILOT_UNITS:
        raise PlanError(
            f"pilot: {len(values)} units have {metric} on both sides, and it takes {LEAST_PILOT_UNITS}. "
            "Collect more, name another metric, or plan without a pilot."
        )
    if values.std() < 1e-3:
        raise PlanError(f"pilot: production's {metric} never varies. Collect more, or plan without a pilot.")
    contrasts = {name: measure.shown().known for name, measure in measures.items()}
    priced = "cost" in measures and measures["cost"].source == "cost"
    return _Noise(
        contrasts={name: replace(c, losses=c.losses - c.loss * c.bases) for name, c in contrasts.items()},
        sd=float(values.std()),
        units=len(values),
        pairs_per_unit=len(pilot) / len(units),
        candidate_cost=float(np.nanmean(pilot.candidate["cost"])) if priced else None,
    )
