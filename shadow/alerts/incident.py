"""An alert, from firing to resolved. Incidents are stored, so a new field needs a default."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from shadow.config.alerts import Severity
from shadow.storage.events import Journal
from stats.store import PRODUCTION

State = Literal["firing", "acknowledged", "silenced", "resolved"]


@dataclass(frozen=True, slots=True)
class Scope:
    """What is in trouble. Only signals of one scope share an incident."""

    about: Literal["production", "candidate", "pipeline", "test"]
    candidate: str | None = None
    comparison: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Signal:
    """One thing that moved, with the figures that it had when it fired."""

    kind: Literal["drift", "rule", "pipeline"]
    # The drift watch or the rule that raised it.
    source: str = ""
    metric: str
    # Empty for all traffic.
    slice: str = ""
    expected: float | None = None
    observed: float | None = None
    units: int = 0
    since: datetime
    fired_at: datetime
    ended_at: datetime | None = None
    severity: Severity
    summary: str

    @property
    def key(self) -> tuple[object, ...]:
        """The same for as long as it fires. Each of a detector's alarms is a signal of its own."""
        return self.kind, self.source, self.metric, self.slice, self.kind == "drift" and self.fired_at


@dataclass(frozen=True, slots=True)
class Issue:
    category: str
    count: int


@dataclass(frozen=True, slots=True)
class Example:
    """`side` is "production", or a comparison's id."""

    sample: str
    side: str
    captured_at: datetime

    @property
    def path(self) -> str:
        return f"/samples/{self.sample}" if self.side == PRODUCTION else f"/pairs/{self.side}/{self.sample}"


@dataclass(frozen=True, slots=True)
class Acknowledgement:
    by: str
    at: datetime


@dataclass(frozen=True, slots=True)
class Silence:
    by: str
    at: datetime
    until: datetime


@dataclass(frozen=True, slots=True, kw_only=True)
class Incident:
    id: str
    title: str
    severity: Severity
    state: State = "firing"
    about: Literal["production", "candidate", "pipeline", "test"]
    candidate: str | None = None
    comparison: str | None = None
    # When the change most likely began, and when Shadow noticed.
    since: datetime
    fired_at: datetime
    resolved_at: datetime | None = None
    resolution: str = ""
    acknowledged: Acknowledgement | None = None
    silenced: Silence | None = None
    moved: tuple[Signal, ...]
    issues: tuple[Issue, ...] = ()
    examples: tuple[Example, ...] = ()

    @property
    def scope(self) -> Scope:
        return Scope(self.about, self.candidate, self.comparison)

    @property
    def open(self) -> bool:
        return self.resolved_at is None

    @property
    def path(self) -> str:
        return f"/incidents/{self.id}"


INCIDENTS = Journal("incident", Incident)


@dataclass(frozen=True, slots=True)
class Incidents:
    incidents: list[Incident]
    next: str | None


@dataclass(frozen=True, slots=True)
class Tested:
    incident: str
    # Why each receiver failed, or null where it took the page.
    failures: dict[str, str | None]
