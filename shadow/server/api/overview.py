"""The route for what the dashboard's first page shows."""

import asyncio
from dataclasses import dataclass
from typing import get_args

from shadow.alerts.incident import LiveIncident
from shadow.config.alerts import Severity
from shadow.config.limits import BudgetSettings
from shadow.gate import status
from shadow.gate.report import Report
from shadow.server.backend import Backend
from shadow.server.endpoints import Endpoints
from shadow.storage.comparisons import Comparison, stored_comparisons

endpoints = Endpoints()

_MAX_EARLIER = 10


@dataclass(frozen=True, slots=True)
class Overview:
    candidates: list[Report]
    incidents: list[LiveIncident]
    status: status.Status
    budget: BudgetSettings
    # The latest comparisons of live traffic that are no longer running.
    earlier: list[Comparison]
    proxy: str
    scripted: bool


@endpoints.get("/overview")
async def read_overview(backend: Backend) -> Overview:
    """Every candidate's verdict, the open incidents (gravest first), the ledger and the day's spend."""
    config, current = backend.config, await backend.gates.current()
    reports, ledger, stored = await asyncio.gather(
        asyncio.gather(*map(backend.gates.report, current)),
        status.read(backend.store, config),
        stored_comparisons(backend.store),
    )
    earlier = [
        comparison for comparison in stored if comparison.suite is None and comparison not in current.values()
    ]
    incidents = [incident for incident in await backend.alerts.incidents() if incident.open]
    incidents.sort(key=lambda incident: get_args(Severity).index(incident.severity), reverse=True)
    return Overview(
        list(reports),
        incidents,
        ledger,
        config.budget,
        earlier[:_MAX_EARLIER],
        config.proxy.listen,
        await backend.gates.is_scripted(),
    )
