"""The route for an incident's page: a metric around its change, and the examples with their text."""

from dataclasses import dataclass
from datetime import UTC, datetime

from pydantic import Field

from shadow.alerts.examples import course_around
from shadow.alerts.incident import LiveIncident, Signal
from shadow.core.inputs import Input
from shadow.core.metrics import THUMBS
from shadow.server.backend import Backend
from shadow.server.endpoints import Endpoints
from shadow.storage.listing import Key
from shadow.storage.metric_windows import Mean
from shadow.storage.pairs import Pair, read_pairs_at

endpoints = Endpoints()


class Chosen(Input):
    id: str
    signal: int = Field(0, ge=0, description="Which of the things that moved to follow.")


@dataclass(frozen=True, slots=True)
class IncidentView:
    incident: LiveIncident
    signal: Signal
    course: list[Mean]
    examples: list[Pair]
    scripted: bool

    @property
    def example_metric(self) -> str:
        """The metric that the examples are worst in. It is empty for thumbs, which no answer stores."""
        metric = self.incident.moved[0].metric
        return "" if metric == THUMBS else metric

    @property
    def is_silenced(self) -> bool:
        """Whether a silence is running, which on a resolved incident covers its return."""
        silence = self.incident.silenced
        return silence is not None and silence.until > datetime.now(UTC)


@endpoints.get("/incidents/{id}/evidence")
async def read_incident_evidence(backend: Backend, given: Chosen) -> IncidentView:
    """An incident with one metric's course around the change, and its examples' text."""
    incident = await backend.alerts.incident(given.id)
    signal = incident.moved[min(given.signal, len(incident.moved) - 1)]
    if signal.kind == "pipeline":
        return IncidentView(incident, signal, [], [], scripted=False)
    comparison = await backend.gates.by_id(incident.comparison) if incident.comparison else None
    keys = [Key(0, example.captured_at, example.sample) for example in incident.examples]
    examples = await read_pairs_at(backend.store, comparison, keys, backend.panel.dimensions)
    course = await course_around(backend.store, incident, signal, backend.config.drift)
    return IncidentView(incident, signal, course, examples, await backend.gates.is_scripted(comparison))
