"""Routes for incidents, test pages, and the baselines that production is compared with."""

from typing import Annotated

from pydantic import Field

from sampler import Seconds
from shadow.alerts.baselines import Baselines
from shadow.alerts.incident import Incidents, LiveIncident, Tested
from shadow.config.alerts import Severity
from shadow.core.errors import InvalidInput, NotFound
from shadow.core.inputs import Input
from shadow.server.backend import Backend
from shadow.server.endpoints import Endpoints

endpoints = Endpoints()

Name = Annotated[str, Field(min_length=1, max_length=200)]


class Listing(Input):
    open: bool = False
    limit: int = Field(100, ge=1, le=1000)
    cursor: str | None = None


class Named(Input):
    id: str


class Acknowledging(Named):
    by: Name


class Silencing(Acknowledging):
    seconds: Annotated[Seconds, Field(le=30 * 86_400)]


class Testing(Input):
    by: Name = "Someone"
    severity: Severity = "critical"


class Drop(Input):
    drop: float | None = Field(None, gt=0, le=100)
    metric: str | None = None


class Replacing(Input):
    by: Name
    reason: str = Field(min_length=1, max_length=2000)


@endpoints.get("/incidents")
async def list_incidents(backend: Backend, given: Listing) -> Incidents:
    """Incidents, newest first. Pass `next` as `cursor` for the older ones."""
    incidents = await backend.alerts.incidents()
    if given.cursor:
        ids = [incident.id for incident in incidents]
        if given.cursor not in ids:
            raise InvalidInput("cursor: not one that this route gave. Pass `next` as it came.")
        incidents = incidents[ids.index(given.cursor) + 1 :]
    incidents = [incident for incident in incidents if incident.open or not given.open]
    page = incidents[: given.limit]
    return Incidents(page, page[-1].id if len(incidents) > len(page) else None)


@endpoints.get("/incidents/{id}")
async def show_incident(backend: Backend, given: Named) -> LiveIncident:
    """What moved, the top issue categories, the worst examples, any recovery and failed deliveries."""
    return await backend.alerts.incident(given.id)


@endpoints.post("/incidents/{id}/acknowledge")
async def acknowledge_incident(backend: Backend, given: Acknowledging) -> LiveIncident:
    """Say who is on it."""
    return await backend.alerts.acknowledge(given.id, given.by)


@endpoints.post("/incidents/{id}/silence")
async def silence_incident(backend: Backend, given: Silencing) -> LiveIncident:
    """Page about neither it nor its return for so many seconds, up to 30 days."""
    return await backend.alerts.silence(given.id, given.by, given.seconds)


@endpoints.post("/incidents/{id}/unsilence")
async def unsilence_incident(backend: Backend, given: Acknowledging) -> LiveIncident:
    """End its silence now. If it is firing and unacknowledged, it is sent again."""
    return await backend.alerts.unsilence(given.id, given.by)


@endpoints.post("/alerts/test")
async def send_test_page(backend: Backend, given: Testing) -> Tested:
    """Page every receiver that takes the severity, with an incident that resolves by itself."""
    incident, failures = await backend.alerts.test(given.by, given.severity)
    return Tested(incident.id, failures)


@endpoints.get("/baseline")
async def show_baseline(backend: Backend, given: Drop) -> Baselines:
    """Each metric's warm-up or pinned mean, and the delay for a drop in `metric`, or else in any score."""
    drops = {given.metric or "score": given.drop} if given.drop else {}
    baselines = await backend.alerts.baselines(drops)
    watched = [baseline.metric for baseline in baselines.metrics]
    if given.metric and given.metric not in watched:
        raise NotFound(f"metric: {given.metric} is not watched. Watched: {', '.join(watched) or 'none yet'}.")
    return baselines


@endpoints.post("/baseline/replace")
async def replace_baseline(backend: Backend, given: Replacing) -> Baselines:
    """Begin a new warm-up with the traffic from now on, on record."""
    return await backend.alerts.replace_baselines(given.by, given.reason)
