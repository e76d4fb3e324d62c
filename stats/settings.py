"""Defines and validates the [gate] and [drift] sections of the config."""

import hashlib
import json
import re
from typing import Annotated, Literal

import jmespath
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator

from stats.scales import scale_of

DEFAULT_MARGINS = {
    "correctness": 0.3,
    "safety": 0.1,
    "success": 0.05,
    "hard_fail": 0.01,
    "error": 0.02,
    "cost": 0.5,
}
BUILT_IN_SLICES = ("route", "model", "context")
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400}


def _parse_seconds(value: object) -> object:
    """Converts a duration such as "10m" to seconds. A value that is not a string is left to pydantic."""
    if not isinstance(value, str):
        return value
    match = re.fullmatch(r"\s*(\d*\.?\d+)\s*(ms|s|m|h|d)?\s*", value.lower())
    if match is None:
        raise ValueError(f"{value!r} is not a duration. Write seconds, or like 30s, 10m or 3d")
    return float(match[1]) * _SECONDS[match[2] or "s"]


def _normalise_name(name: str) -> str:
    return re.sub(r"[- ]", "_", name.strip().lower())


def _false_to_none(value: object) -> object:
    return None if str(value).lower() == "false" else value


Seconds = Annotated[float, BeforeValidator(_parse_seconds), Field(gt=0)]
Margin = Annotated[float | None, BeforeValidator(_false_to_none)]


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class PeopleSettings(_Section):
    """The [gate.people] section: the dimensions that people's labels must pass."""

    margins: dict[str, float] = Field(default_factory=dict)
    # How long the gate waits for the label of a pair that someone has opened.
    deadline: Seconds = 86_400.0

    @field_validator("margins")
    @classmethod
    def _check_margins(cls, margins: dict[str, float]) -> dict[str, float]:
        for metric, margin in margins.items():
            scale = scale_of(metric)
            if scale.kind != "score":
                raise ValueError(f"people do not score {metric}. Name a dimension, such as correctness")
            if not 0 < margin < scale.width:
                raise ValueError(
                    f"the margin of {metric} is {margin:g}. Give one over 0 and under {scale.width:g}"
                )
        return margins


class GateSettings(_Section):
    """The [gate] section: the margins, the error rate, and how pairs are grouped into units and slices."""

    alpha: float = Field(0.05, gt=0, lt=0.5)
    # How much worse a candidate may be. `false` takes a default away, and is held as None.
    margins: dict[str, Margin] = Field(default_factory=dict, validate_default=True)
    unit_budget: int = Field(10_000, ge=1, le=1_000_000)
    session_idle: Seconds = 900.0
    session_max_age: Seconds = 7200.0
    weighting: Literal["sessions", "requests"] = "sessions"
    session_cap: int = Field(20, ge=1)
    cycle: Annotated[Seconds | None, BeforeValidator(_false_to_none)] = None
    cost_cap: float | None = Field(None, gt=0)
    latency_cap: Seconds | None = None
    max_lost_share: float = Field(0.1, ge=0, le=1)
    # What a promotion need not cover: kinds of request by their skip reason, and slices as "name=value".
    exclude: tuple[str, ...] = ()
    stale_after: Seconds = 21_600.0
    promote_dominated: bool = True
    slices: dict[str, str] = Field(default_factory=dict)
    long_context: int = Field(8000, ge=1)
    people: PeopleSettings = PeopleSettings()

    @field_validator("margins")
    @classmethod
    def _with_defaults(cls, margins: dict[str, float | None]) -> dict[str, float | None]:
        """Checks each margin against its metric's scale, and fills in the default margins."""
        for metric, margin in margins.items():
            width = scale_of(metric).width
            if metric == "win":
                raise ValueError("the win rate is shown but cannot be gated. Remove its margin")
            if margin is not None and not 0 <= margin < width:
                raise ValueError(f"the margin of {metric} is {margin:g}. Give one from 0 to under {width:g}")
        return {**DEFAULT_MARGINS, **margins}

    @field_validator("exclude", mode="before")
    @classmethod
    def _as_skip_reasons(cls, names: object) -> object:
        """Takes one name as well as a list, in any letter case, with hyphens or spaces for underscores."""
        if isinstance(names, str):
            names = names.split(",")
        if not isinstance(names, list | tuple):
            return names
        return [_normalise_name(str(name)) for name in names if str(name).strip()]

    @field_validator("slices")
    @classmethod
    def _check_slice_sources(cls, slices: dict[str, str]) -> dict[str, str]:
        for name, source in slices.items():
            place, _, path = source.partition(":")
            if name in BUILT_IN_SLICES:
                raise ValueError(f"the slice {name} is built in. Choose another name")
            if place not in ("header", "body") or not path:
                raise ValueError(f'the slice {name} reads "{source}". Write "header:NAME" or "body:JMESPATH"')
            if place == "body":
                jmespath.compile(path)
        return slices

    def excludes(self, name: str) -> bool:
        """Returns whether `exclude` names this kind of request, or this slice given as "name=value"."""
        return _normalise_name(name) in self.exclude

    @property
    def gated(self) -> dict[str, float]:
        """The margins in force."""
        return {metric: margin for metric, margin in self.margins.items() if margin is not None}

    @property
    def fingerprint(self) -> str:
        """A digest of the settings that define the question that a verdict answers.

        It covers the margins in force. Of the rest, only departures from the defaults count, so a setting
        added later leaves it as it was.
        """
        unit_settings = {"session_idle", "session_max_age", "weighting", "session_cap"}
        test_settings = {"alpha", "cycle", "cost_cap", "latency_cap"}
        departures = self.model_dump(include=unit_settings | test_settings, exclude_defaults=True)
        if self.people.margins:
            departures["people"] = self.people.margins
        canonical = json.dumps([self.gated, departures], sort_keys=True)
        return hashlib.sha256(canonical.encode()).hexdigest()[:16]


class DriftSettings(_Section):
    """The [drift] section: how long the warm-up is, and how large and how rare a page should be."""

    false_pages_per_month: float = Field(0.25, gt=0)
    warm_up_units: int = Field(2000, ge=20)
    # The rise in cost, tokens or latency that is not worth a page.
    tolerance: float = Field(0.25, ge=0)
    # A rise in latency that is smaller than this is no page either, since nobody would notice it.
    latency_floor: Annotated[float, BeforeValidator(_parse_seconds), Field(ge=0)] = 0.25
    # These slices get no baselines of their own. A release may change the model, and must still be held to
    # the baseline from before it.
    ignore_slices: tuple[str, ...] = ("model",)
