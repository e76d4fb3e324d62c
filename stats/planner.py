"""Plans a comparison by power analysis: the sample size, sampling rate, time and cost to detect a drop."""

import math
from bisect import bisect_left
from dataclasses import dataclass, replace

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from stats import power
from stats.drawing import GROUP_SIZE
from stats.evidence import NORMAL_QUANTILES, Contrast
from stats.measures import CAP_MULTIPLE, measure_all
from stats.observations import Pairs
from stats.people import typical_labels
from stats.scales import scale_of
from stats.settings import GateSettings
from stats.units import closed_units

LEAST_PILOT_UNITS = 30
USUAL_EFFECT_SIZE = 0.2
_SCORE_SD = 0.9


class PlanError(ValueError):
    """The question cannot be answered as it was put."""


class Question(BaseModel):
    """The drop to detect, in points or as an effect size, and what is known of noise, traffic and prices."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    metric: str = "correctness"
    effect_size: float | None = Field(None, ge=0.001)
    drop: float | None = Field(None, ge=0.0001)
    power: float = Field(0.8, ge=0.5, lt=1)
    # The standard deviation of one side's values, and the correlation between the sides.
    # A pilot overrides both.
    sd: float | None = Field(None, ge=0.001)
    correlation: float = Field(0.5, gt=-1, lt=1)
    # Production's requests a day, the share of them to sample, and the days that a verdict may take.
    traffic: float | None = Field(None, gt=0)
    rate: float | None = Field(None, gt=0, le=1)
    days: float = Field(7, gt=0)
    # Dollars to replay one request, and for the panel to score one answer.
    candidate_cost: float | None = Field(None, ge=0)
    judge_cost: float | None = Field(None, ge=0)


@dataclass(frozen=True, slots=True)
class Plan:
    """The sample sizes for a question, with a schedule if it gave traffic and costs if prices are known."""

    metric: str
    effect_size: float
    drop: float
    sd: float
    difference_sd: float
    pilot_units: int | None
    alpha: float
    power: float
    # The units needed to detect the drop, by an unpaired t-test, a paired t-test and the sequential test.
    unpaired_per_arm: int
    paired: int
    sequential: int
    # The units needed to promote a candidate as good as production, and the metric that takes longest.
    to_promote: int | None
    slowest_metric: str | None
    # The pairs that are enough both to detect the drop and to promote.
    pairs_needed: int
    # With [gate.people], the labels that typically promote such a candidate if the judges save none.
    labels_needed: int | None = None
    sampling_rate: float | None = None
    pairs_per_day: float | None = None
    days_to_verdict: float | None = None
    cost_per_day: float | None = None
    cost_to_verdict: float | None = None
    # The smallest drop that can be detected within the days that were allowed.
    smallest_detectable_drop: float | None = None
    traffic_too_low: bool = False
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class _Noise:
    """Each metric's contrast for a candidate as good as production, and the planned metric's `sd`.

    The last three fields are known only from a pilot.
    """

    contrasts: dict[str, Contrast]
    sd: float
    units: int | None = None
    pairs_per_unit: float = 1.0
    candidate_cost: float | None = None


def plan(question: Question, settings: GateSettings, pilot: Pairs | None = None) -> Plan:
    """Answers the question, with the noise measured on the pilot's pairs or else assumed.

    Raises PlanError if the metric is an amount, the drop is given twice or is too large or too small, or the
    pilot has too few units or no variance.
    """
    scale = scale_of(question.metric)
    if scale.kind == "amount":
        raise PlanError(f"metric: a drop in {question.metric} cannot be planned for. Name a score or a rate.")
    if question.drop and question.effect_size:
        raise PlanError("drop and effect size: they are two ways to say one thing. Give one of them.")
    noise = (
        _assumed_noise(question, settings)
        if pilot is None
        else _pilot_noise(pilot, question.metric, settings)
    )
    drop = question.drop or (question.effect_size or USUAL_EFFECT_SIZE) * noise.sd
    if drop > scale.width:
        raise PlanError(f"drop: {question.metric} cannot fall by {drop:g}. Give at most {scale.width:g}.")

    contrast = noise.contrasts[question.metric]
    difference_sd = max(float(contrast.losses.std() / contrast.bases.mean()), 1e-3)
    to_notice = _units_to_notice(contrast, drop, settings.alpha, question.power)
    if to_notice is None:
        raise PlanError(f"drop: {drop:g} is too small to tell from the noise. Give a larger one.")
    to_pass = {}
    for name, margin in settings.gated.items():
        if name in noise.contrasts:
            payoffs = noise.contrasts[name].within(margin).payoffs
            to_pass[name] = power.sequential(payoffs, settings.alpha, question.power)
    slowest = max(to_pass, key=lambda name: to_pass[name] or math.inf, default=None)
    to_promote = to_pass[slowest] if slowest else None
    labels = _labels_to_promote(noise, question, settings)
    units = max(to_notice, to_promote or 0, GROUP_SIZE * (labels or 0))

    notes = []
    if settings.people.margins and labels is None:
        notes.append("A margin in gate.people is too tight to promote an equal candidate. Widen it.")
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
        unpaired_per_arm=power.unpaired_per_arm(drop / noise.sd, settings.alpha, question.power),
        paired=power.paired(drop / difference_sd, settings.alpha, question.power),
        sequential=to_notice,
        to_promote=to_promote,
        slowest_metric=slowest,
        pairs_needed=math.ceil(units * noise.pairs_per_unit),
        labels_needed=labels,
        notes=tuple(notes),
    )
    return _priced(_scheduled(sizes, question, noise, settings), question, noise)


def _labels_to_promote(noise: _Noise, question: Question, settings: GateSettings) -> int | None:
    """Returns the labels that pass every margin of people's, or None if there is none or one is too tight.

    People are taken to be as noisy as a pilot's judges, but never less so than is assumed without a pilot.
    Judges that give every answer the same score say nothing of how people differ.
    """
    assumed_sd = (question.sd or _SCORE_SD) * math.sqrt(2 * (1 - question.correlation))
    if scale_of(question.metric).kind != "score":
        assumed_sd = _SCORE_SD
    counts = []
    for name, margin in settings.people.margins.items():
        judges_sd = float(noise.contrasts[name].losses.std()) if name in noise.contrasts else 0
        counts.append(typical_labels(margin, settings.alpha, max(assumed_sd, judges_sd)))
    most = max(counts, default=math.inf)
    return int(most) if math.isfinite(most) else None


def _scheduled(sizes: Plan, question: Question, noise: _Noise, settings: GateSettings) -> Plan:
    """Adds the sampling rate, the time to a verdict and the smallest detectable drop, if traffic is given."""
    if question.traffic is None:
        return sizes
    days_at_full_rate = sizes.pairs_needed / question.traffic
    rate = question.rate or min(days_at_full_rate / question.days, 1)
    days = days_at_full_rate / rate
    if settings.cycle:
        days = math.ceil(days * 86_400 / settings.cycle - 1e-9) * settings.cycle / 86_400
    notes = []
    if days_at_full_rate > question.days:
        notes.append(
            f"Traffic is too low for shadowing: even with every request mirrored, a verdict takes "
            f"{days_at_full_rate:,.1f} days, not {question.days:g}. Use an offline suite instead."
        )
    units = question.traffic * rate * question.days / noise.pairs_per_unit
    return replace(
        sizes,
        sampling_rate=rate,
        pairs_per_day=question.traffic * rate,
        days_to_verdict=days,
        smallest_detectable_drop=_smallest_drop(noise.contrasts[sizes.metric], units, sizes),
        traffic_too_low=days_at_full_rate > question.days,
        notes=(*sizes.notes, *notes),
    )


def _priced(sizes: Plan, question: Question, noise: _Noise) -> Plan:
    """Adds the costs, if the price of the candidate or of the judges is known."""
    replay_cost = noise.candidate_cost if question.candidate_cost is None else question.candidate_cost
    if replay_cost is None and question.judge_cost is None:
        return sizes
    notes = sizes.notes
    if replay_cost is None or question.judge_cost is None:
        unpriced = "the candidate" if replay_cost is None else "the judges"
        notes += (f"Costs leave out {unpriced}: no price was given.",)
    # The judges score both answers of a pair.
    per_pair = (replay_cost or 0) + 2 * (question.judge_cost or 0)
    return replace(
        sizes,
        cost_per_day=sizes.pairs_per_day and per_pair * sizes.pairs_per_day,
        cost_to_verdict=per_pair * sizes.pairs_needed,
        notes=notes,
    )


def _units_to_notice(contrast: Contrast, drop: float, alpha: float, target_power: float) -> int | None:
    """Returns how many units the sequential test needs to detect the drop, or None if it never does.

    The drop is modelled as some units losing a whole point, which adds noise of its own.
    """
    whole_points, fraction = divmod(drop, 1)
    losses = [contrast.losses + points * contrast.bases for points in (whole_points, whole_points + 1)]
    shares = np.repeat([1 - fraction, fraction], len(contrast.losses))
    return power.sequential(np.concatenate(losses) / contrast.bound, alpha, target_power, shares)


def _smallest_drop(contrast: Contrast, units: float, sizes: Plan) -> float | None:
    """Finds by bisection the smallest drop that this many units detect, or None if they detect none."""

    def is_detectable(drop: float) -> bool:
        return (_units_to_notice(contrast, drop, sizes.alpha, sizes.power) or math.inf) <= units

    drops = np.linspace(0, contrast.bound, 4001)[1:].tolist()
    position = bisect_left(drops, True, key=is_detectable)
    return round(drops[position], 6) if position < len(drops) else None


def _assumed_noise(question: Question, settings: GateSettings) -> _Noise:
    """Assumes normal differences in the planned metric, and no differences at all in the others."""
    sd = question.sd or (_SCORE_SD if scale_of(question.metric).kind == "score" else 0.45)
    contrasts = {}
    for name in {**settings.gated, question.metric: 0}:
        scale = scale_of(name)
        spread = sd * math.sqrt(2 * (1 - question.correlation)) if name == question.metric else 0
        bound = CAP_MULTIPLE if scale.kind == "amount" else scale.width
        losses = spread * NORMAL_QUANTILES
        contrasts[name] = Contrast(losses, np.ones(len(losses)), bound, scale.kind == "amount")
    return _Noise(contrasts, sd)


def _pilot_noise(pilot: Pairs, metric: str, settings: GateSettings) -> _Noise:
    """Measures each metric's noise on a pilot's pairs."""
    units = closed_units(pilot, settings)
    measures = measure_all(pilot, units, settings, unordered=True)
    values = np.zeros(0)
    if metric in measures:
        weights, production, _ = measures[metric].views[0].unit_means()
        values = production[weights > 0] / weights[weights > 0]
    if len(values) < LEAST_PILOT_UNITS:
        raise PlanError(
            f"pilot: {len(values)} units have {metric} on both sides, and it takes {LEAST_PILOT_UNITS}. "
            "Collect more, name another metric, or plan without a pilot."
        )
    if values.std() < 1e-3:
        raise PlanError(f"pilot: production's {metric} never varies. Collect more, or plan without a pilot.")
    contrasts = {}
    for name, measure in measures.items():
        # Taking the mean loss away leaves the noise of a candidate that is as good as production.
        observed = measure.shown().known
        contrasts[name] = replace(observed, losses=observed.losses - observed.loss * observed.bases)
    priced = "cost" in measures and measures["cost"].source == "cost"
    return _Noise(
        contrasts=contrasts,
        sd=float(values.std()),
        units=len(values),
        pairs_per_unit=len(pilot) / len(units),
        candidate_cost=float(np.nanmean(pilot.candidate["cost"])) if priced else None,
    )
