"""What the first page shows."""

import asyncio
from dataclasses import dataclass
from typing import get_args

from shadow.alerts.incident import Incident
from shadow.config.alerts import Severity
from shadow.config.limits import BudgetSettings
from shadow.gate import status
from shadow.gate.report import Report
from shadow.server.backend import Backend
from shadow.server.endpoints import Endpoints
from shadow.storage.comparisons import Comparison, stored_comparisons

endpoints = Endpoints()

_EARLIER = 10


@dataclass(frozen=True, slots=True)
class Overview:
    candidates: list[Report]
    incidents: list[Incident]
    status: status.Status
    budget: BudgetSettings
    # The latest comparisons of live traffic that are no longer running.
    earlier: list[Comparison]
    proxy: str
    scripted: bool


@endpoints.get("/overview")
async def read_overview(backend: Backend) -> Overview:
    """Every candidate's verdict, the open incidents (gravest first), the ledger and the day's spend."""
    config, names = backend.config, await backend.gates.current()
    reports, ledger, stored = await asyncio.gather(
        asyncio.gather(*map(backend.gates.report, names)),
        status.read(backend.store, config),
        stored_comparisons(backend.store),
    )
    earlier = [each for each in stored if each.suite is None and each not in names.values()]
    incidents = [each for each in await backend.alerts.incidents() if each.open]
    incidents.sort(key=lambda each: get_args(Severity).index(each.severity), reverse=True)
    return Overview(
        list(reports),
        incidents,
        ledger,
        config.budget,
        earlier[:_EARLIER],
        config.proxy.listen,
        await backend.gates.is_scripted(),
    )
