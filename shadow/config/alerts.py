"""The [alerts] section of the config."""

from collections import Counter
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, SecretStr, field_validator, model_validator

from sampler import Seconds

# From the least to the most urgent: a candidate is worse, Shadow cannot see, production is worse.
Severity = Literal["warning", "error", "critical"]

_DEFAULT_RULES = {
    "cost": {"statistic": "p99", "above": 5},
    "latency": {"statistic": "p99", "above": 120},
    "tool_calls": {"statistic": "p95", "above": 25},
}


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, hide_input_in_errors=True)


class Address(_Section):
    """A URL may be a credential in itself, so no message quotes one."""

    url: SecretStr | None = None
    url_env: str | None = None

    @property
    def _needs_url(self) -> bool:
        return True

    @property
    def _schemes(self) -> tuple[str, ...]:
        return ("http://", "https://")

    @model_validator(mode="after")
    def _has_one_url(self) -> Self:
        if self.url and self.url_env:
            raise ValueError("url and url_env are both set. Keep one")
        if self._needs_url and not (self.url or self.url_env):
            raise ValueError("there is no address. Set url, or name an environment variable in url_env")
        if self.url and not self.url.get_secret_value().strip().lower().startswith(self._schemes):
            raise ValueError("url is not an http(s) URL. Write it like https://example.com/page")
        return self

    @field_validator("url_env", "key_env", "token_env", check_fields=False)
    @classmethod
    def _names_a_variable(cls, name: str | None) -> str | None:
        if name and not name.isidentifier():
            raise ValueError("give the name of an environment variable, not its value")
        return name


class Receiver(Address):
    kind: Literal["webhook", "slack", "pagerduty", "alertmanager", "apprise"]
    # Deliveries are remembered under it. It defaults to the kind, numbered from the second of that kind.
    name: str = ""
    key_env: str = "PAGERDUTY_ROUTING_KEY"
    token_env: str | None = None
    min_severity: Severity = "warning"
    include_text: bool = False

    @property
    def _needs_url(self) -> bool:
        return self.kind != "pagerduty"

    @property
    def _schemes(self) -> tuple[str, ...]:
        return ("",) if self.kind == "apprise" else super()._schemes


class DeadMan(Address):
    interval: Seconds = 60


class Rule(_Section):
    """A limit on production's samples in a window."""

    metric: str
    statistic: str = "mean"
    above: float | None = None
    below: float | None = None
    window: Seconds = 3600
    min_count: int = Field(20, ge=1)
    severity: Severity = "critical"
    enabled: bool = True

    @model_validator(mode="after")
    def _is_a_limit(self) -> Self:
        if (self.above is None) == (self.below is None):
            raise ValueError("set either above or below")
        percent = self.statistic.removeprefix("p").replace(".", "", 1)
        if self.statistic != "mean" and not (percent.isdecimal() and 0 < self.level < 1):
            raise ValueError(f'the statistic is "{self.statistic}". Write "mean", or a percentile like "p99"')
        return self

    @property
    def level(self) -> float:
        return 0.5 if self.statistic == "mean" else float(self.statistic.removeprefix("p")) / 100


class PipelineLimits(_Section):
    backlog: Seconds = 600
    silence: Seconds = 300
    no_traffic: Seconds = 86_400
    store: Seconds = 120
    # Shares of the samples and of a judge's calls, over the window.
    lost_share: float = Field(0.1, ge=0, le=1)
    judge_failure_share: float = Field(0.5, ge=0, le=1)
    window: Seconds = 900
    min_count: int = Field(20, ge=1)


class AlertSettings(_Section):
    receivers: tuple[Receiver, ...] = ()
    rules: dict[str, Rule] = Field(default_factory=dict, validate_default=True)
    pipeline: PipelineLimits = PipelineLimits()
    dead_man: DeadMan | None = None
    group_window: Seconds = 3600
    resolve_after: Seconds = 120
    thumbs_delay: Seconds = 30

    @field_validator("receivers")
    @classmethod
    def _named(cls, receivers: tuple[Receiver, ...]) -> tuple[Receiver, ...]:
        kinds: Counter[str] = Counter()
        named: dict[str, Receiver] = {}
        for receiver in receivers:
            kind = receiver.kind
            kinds[kind] += not receiver.name
            name = receiver.name or (kind if kinds[kind] == 1 else f"{kind}-{kinds[kind]}")
            if name in named:
                raise ValueError(f"two are named {name}. Give each its own name")
            named[name] = receiver.model_copy(update={"name": name})
        return tuple(named.values())

    @field_validator("rules", mode="before")
    @classmethod
    def _with_defaults(cls, rules: Any) -> Any:
        if not isinstance(rules, dict):
            raise ValueError("each rule has a name. Write it under [alerts.rules.NAME]")
        return {
            name: {"metric": name, **_DEFAULT_RULES.get(name, {}), **rule} if isinstance(rule, dict) else rule
            for name, rule in (_DEFAULT_RULES | rules).items()
        }
