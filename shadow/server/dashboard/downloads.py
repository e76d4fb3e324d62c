"""A comparison's report, and the pairs of a list, as files to save."""

import io
import re
import time
from dataclasses import replace

from aiohttp import web

from shadow.core.inputs import Input
from shadow.reports.comparison_view import view_comparison
from shadow.reports.exports import Export
from shadow.reports.rendering import render
from shadow.server.api import pairs
from shadow.server.backend import BACKEND
from shadow.server.dashboard.lists import FormFilters, comparison_in
from shadow.server.dashboard.pages import read_form
from shadow.storage.pairs import Pair
from stats.store import StoreError

routes = web.RouteTableDef()

_TYPES = {"html": "text/html", "md": "text/markdown", "csv": "text/csv", "jsonl": "application/jsonl"}


class ReportOptions(Input):
    id: str
    # Whether to include the worst regressions, with users' redacted text.
    examples: bool = False


@routes.get("/comparisons/{id}/report.{form:html|md}")
async def download_report(request: web.Request) -> web.StreamResponse:
    """Send what `shadow report` writes."""
    backend, form = request.app[BACKEND], request.match_info["form"]
    given = await read_form(ReportOptions, request)
    comparison = await backend.gates.of_live_traffic(given.id)
    view = await view_comparison(backend.store, backend.gates, comparison, None)
    if not given.examples:
        view = replace(view, worst=[])
    text = render(f"report.{form}", view=view, now=time.time()) + "\n"
    return web.Response(
        body=text.encode(errors="replace"), headers=_as_file(f"{comparison.label} report", form)
    )


@routes.get("/samples.{form:csv|jsonl}")
@routes.get("/comparisons/{id}/pairs.{form:csv|jsonl}")
async def download_pairs(request: web.Request) -> web.StreamResponse:
    """Send every answer that passes the filters as `shadow export` writes it, a batch at a time."""
    backend, form = request.app[BACKEND], request.match_info["form"]
    comparison = await comparison_in(request)
    filters = await read_form(FormFilters, request)
    if filters.model_fields_set <= {"discarded"}:
        # Without the candidate's losses, a whole comparison would look better than the gate found it.
        filters = filters.model_copy(update={"lost": True})
    dimensions = comparison.dimensions if comparison else backend.panel.dimensions
    batches = pairs.every_pair(backend, comparison, filters)
    # A store that is away is found out here, while the answer can still be an error.
    first: list[Pair] = await anext(batches, [])

    name = f"{comparison.label} pairs" if comparison else "samples"
    response = web.StreamResponse(headers=_as_file(name, form))
    await response.prepare(request)
    buffer = io.StringIO(newline="")
    if form == "csv":
        # Without a byte order mark, Excel reads a CSV file in the machine's own code page.
        buffer.write("\N{BYTE ORDER MARK}")
    export = Export(buffer, dimensions, "route", as_csv=form == "csv", text=True)
    try:
        export.write(first)
        await response.write(_emptied(buffer))
        async for batch in batches:
            export.write(batch)
            await response.write(_emptied(buffer))
    except (StoreError, ConnectionError):
        # The status has been sent. Only a broken connection tells a browser that the file is incomplete.
        if request.transport:
            request.transport.abort()
    return response


def _emptied(buffer: io.StringIO) -> bytes:
    """Return what the buffer holds, and empty it."""
    text = buffer.getvalue()
    buffer.seek(0)
    buffer.truncate()
    return text.encode(errors="replace")


def _as_file(name: str, form: str) -> dict[str, str]:
    """Return the headers that have a browser save a file under this name."""
    stem = re.sub(r"[^A-Za-z0-9._]+", "-", name).strip("-.")
    return {
        "Content-Type": f"{_TYPES[form]}; charset=utf-8",
        "Content-Disposition": f'attachment; filename="{stem}.{form}"',
    }
