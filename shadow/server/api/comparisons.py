"""The route for one comparison with its evidence."""

from shadow.core.inputs import Input
from shadow.reports.comparison_view import (
    ComparisonView,
    view_comparison,
)
from shadow.server.backend import Backend
from shadow.server.endpoints import Endpoints

endpoints = Endpoints()


class Chosen(Input):
    id: str
    metric: str | None = None


@endpoints.get("/comparisons/{id}")
async def read_comparison(backend: Backend, given: Chosen) -> ComparisonView:
    """A comparison's verdict with one metric's history, its issue categories and its worst regressions."""
    comparison = await backend.gates.of_live_traffic(given.id)
    return await view_comparison(backend.store, backend.gates, comparison, given.metric)
