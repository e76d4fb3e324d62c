"""The pages that list pairs and samples, with their filter form."""

import asyncio
import re
from datetime import datetime
from typing import Any

from aiohttp import web
from pydantic import ValidationError, model_validator

from shadow.core.errors import InvalidInput
from shadow.server.api import pairs
from shadow.server.backend import BACKEND
from shadow.server.dashboard.pages import show
from shadow.server.endpoints import parse
from shadow.storage.comparisons import Comparison
from shadow.storage.filters import Filters
from shadow.storage.times import BEGINNING, END

routes = web.RouteTableDef()

_TO_THE_MINUTE = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d")
_REST_OF_MINUTE = ":59.999"


class FormFilters(Filters):
    """Filters as a page's form sends them: "To" is a minute, and takes in the whole of it."""

    @model_validator(mode="before")
    @classmethod
    def _through_the_last_minute(cls, fields: dict[str, Any]) -> dict[str, Any]:
        if _TO_THE_MINUTE.fullmatch(fields.get("until", "")):
            return fields | {"until": fields["until"] + _REST_OF_MINUTE}
        return fields


@routes.get("/samples")
@routes.get("/comparisons/{id}/pairs")
async def list_page(request: web.Request) -> web.StreamResponse:
    """Show a list. A filter that cannot be read is named above the form, and nothing is listed."""
    backend, comparison = request.app[BACKEND], await comparison_in(request)
    fields = {name: value for name, value in request.query.items() if value}
    view = problem = None
    try:
        filters: Filters = parse(FormFilters, fields | {"count": True})
        view, choices = await asyncio.gather(
            pairs.page(backend, comparison, filters), pairs.choices(backend, comparison)
        )
    except InvalidInput as error:
        problem, filters = str(error), _without_faults(fields)
        choices = await pairs.choices(backend, comparison)
    return show(
        request,
        "list.html",
        400 if problem else 200,
        comparison=comparison,
        view=view,
        problem=problem,
        filters=filters,
        times=_times(filters),
        choices=choices,
    )


async def comparison_in(request: web.Request) -> Comparison | None:
    """Return the comparison that the path names, or None for production's samples. Raises NotFound."""
    comparison_id = request.match_info.get("id")
    return await request.app[BACKEND].gates.by_id(comparison_id) if comparison_id else None


def _without_faults(fields: dict[str, str]) -> Filters:
    """Return the filters that can be read, so that one mistake does not empty the form."""
    try:
        return FormFilters.model_validate(fields)
    except ValidationError as error:
        faulty = {problem["loc"][0] for problem in error.errors()}
        return FormFilters.model_validate({name: fields[name] for name in fields.keys() - faulty})


def _times(filters: Filters) -> dict[str, str]:
    """Write the span as the form's fields take it: in UTC, with no zone, and no finer than need be."""
    since, until = _as_field(filters.since), _as_field(filters.until)
    return {
        "since": since.removesuffix(":00.000") if filters.since > BEGINNING else "",
        "until": until.removesuffix(_REST_OF_MINUTE) if filters.until < END else "",
    }


def _as_field(at: datetime) -> str:
    return at.replace(tzinfo=None).isoformat(timespec="milliseconds")
