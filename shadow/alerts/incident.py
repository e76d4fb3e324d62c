"""The records of an alert, from firing to resolved. Incidents are stored, so a new field needs a default."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from shadow.config.alerts import Severity
from shadow.storage.events import Journal
from stats import counted
from stats.store import PRODUCTION

State = Literal["firing", "acknowledged", "silenced", "resolved"]
SignalKey = tuple[object, ...]


@dataclass(frozen=True, slots=True)
class Scope:
    """The part of the system that a signal is about. Only signals of one scope share an incident."""

    about: Literal["production", "candidate", "pipeline", "test"]
    candidate: str | None = None
    comparison: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Signal:
    """One drift alarm, broken rule or pipeline fault, with the figures that it had when it fired."""

    kind: Literal["drift", "rule", "pipeline"]
    # The drift watch or the rule that raised it.
    source: str = ""
    metric: str
    # The slice is empty when the signal is about all traffic.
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
    def key(self) -> SignalKey:
        """Identifies the signal for as long as it fires. Each alarm of a drift detector has its own key."""
        return self.kind, self.source, self.metric, self.slice, self.kind == "drift" and self.fired_at


@dataclass(frozen=True, slots=True)
class Issue:
    """A category of problem that the judges found, and how often they found it."""

    category: str
    count: int


@dataclass(frozen=True, slots=True)
class Example:
    """An answer that shows an incident's problem. `side` is "production", or a comparison's id."""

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
    # Who ended it early, at `until`.
    lifted_by: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Incident:
    """A group of related signals that people are paged about once. `moved` holds the signals."""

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
class FailedDelivery:
    """A receiver that does not have an incident's latest state. With neither time, Shadow has given up."""

    receiver: str
    cause: str
    attempts: int
    retry_at: datetime | None
    # The end of the silence that the next attempt waits for.
    resumes_at: datetime | None = None

    @property
    def summary(self) -> str:
        outlook = "Shadow keeps trying." if self.retry_at else "Shadow has stopped trying."
        if self.resumes_at:
            outlook = "Shadow tries again when the silence ends."
        attempts = counted(self.attempts, "attempt")
        return f"Not delivered to {self.receiver} in {attempts}: {self.cause}. {outlook}"


@dataclass(frozen=True, slots=True, kw_only=True)
class LiveIncident(Incident):
    """An incident, with what the running server knows of it and does not store."""

    undelivered: tuple[FailedDelivery, ...] = ()
    # The receivers that take its severity.
    receivers: tuple[str, ...] = ()
    # A sentence on each signal that is on its way back, and whether that is all of them.
    recovery: tuple[str, ...] = ()
    recovering: bool = False


@dataclass(frozen=True, slots=True)
class Incidents:
    """One page of a list of incidents, with the cursor of the next page."""

    incidents: list[LiveIncident]
    next: str | None


@dataclass(frozen=True, slots=True)
class Tested:
    """The result of sending a test page."""

    incident: str
    # Why each receiver failed, or null where it took the page.
    failures: dict[str, str | None]
