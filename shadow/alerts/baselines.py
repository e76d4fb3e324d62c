"""Production's baselines as people are shown them. This module is light, so commands can import it."""

from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True, slots=True)
class WarmUp:
    """A record of when and why a warm-up began. `by` is empty where Shadow began it."""

    at: datetime
    # The warm-up reads the samples that were captured from `since` and scored by `panel`.
    since: datetime
    panel: str
    reason: str
    by: str = ""


@dataclass(frozen=True, slots=True)
class MetricBaseline:
    """One metric's baseline or warm-up, and how soon a drop in it would page."""

    metric: str
    pinned: bool
    # The metric's progress towards `warm_up_units`.
    units: int
    # The pinned mean, or None during the warm-up.
    mean: float | None
    # The pinned means of the slices that have their own.
    slices: dict[str, float]
    # A worsening, relative for an amount, and how long it would take to page. None where it never would,
    # or where too little is known.
    drop: float
    delay_units: int | None
    delay_seconds: float | None


@dataclass(frozen=True, slots=True)
class Baselines:
    warm_up_units: int
    false_pages_per_month: float
    metrics: tuple[MetricBaseline, ...]
    # The warm-ups, oldest first. The last one is in force.
    record: tuple[WarmUp, ...]
