"""What an incident's page shows: a metric around its change, and the examples with their text."""

import math
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from pydantic import Field

from shadow.alerts.incident import Incident, Signal
from shadow.server.api import pairs
from shadow.server.backend import Backend
from shadow.server.endpoints import Endpoints, Input
from shadow.storage.listing import Key
from stats.baseline import ELSEWHERE

endpoints = Endpoints()

_STEPS = 40
_LEAST_AROUND = timedelta(hours=1)


class Chosen(Input):
    id: str
    signal: int = Field(0, ge=0, description="Which of the things that moved to follow.")


@dataclass(frozen=True, slots=True)
class Mean:
    """`production` is there when `value` is a candidate's."""

    at: datetime
    answers: int
    value: float
    production: float | None


@dataclass(frozen=True, slots=True)
class IncidentView:
    incident: Incident
    signal: Signal
    course: list[Mean]
    examples: list[pairs.Pair]
    scripted: bool


@endpoints.get("/incidents/{id}/evidence")
async def read_incident_evidence(backend: Backend, given: Chosen) -> IncidentView:
    """An incident with one metric's course around the change, and its examples' text."""
    incident = await backend.alerts.incident(given.id)
    signal = incident.moved[min(given.signal, len(incident.moved) - 1)]
    if signal.kind == "pipeline":
        return IncidentView(incident, signal, [], [], scripted=False)
    comparison = await backend.gates.by_id(incident.comparison) if incident.comparison else None
    keys = [Key(0, each.captured_at, each.sample) for each in incident.examples]
    examples = await pairs.read(backend, comparison, keys)
    course = await _course(backend, signal, incident.comparison)
    return IncidentView(incident, signal, course, examples, await pairs.scripted(backend, comparison))


async def _course(backend: Backend, signal: Signal, comparison: str | None) -> list[Mean]:
    """Before the change and after the page, it shows three times as long as the page took to come."""
    around = max(3 * (signal.fired_at - signal.since), _LEAST_AROUND)

    async def read(since: datetime, until: datetime) -> list[Mean]:
        return await backend.store.fetch(
            Mean,
            "metric_course",
            metric=signal.metric,
            comparison=comparison or "",
            slice="" if signal.slice == ELSEWHERE else signal.slice,
            ignored=list(backend.config.drift.ignore_slices),
            since=since,
            until=until,
            step=max(math.ceil((until - since).total_seconds() / _STEPS), 1),
        )

    until = min(signal.fired_at + around, datetime.now(UTC))
    course = await read(signal.since - around, until)
    # Where the traffic itself began late in the window, finer steps fit.
    if course and len(course) < _STEPS / 2:
        return await read(course[0].at, until)
    return course
