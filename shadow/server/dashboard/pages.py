"""The dashboard's pages and forms.

Each page renders what a JSON route's function returns, and each form calls such a function.
"""

from collections.abc import Awaitable, Callable
from http import HTTPStatus
from typing import Any, get_type_hints
from urllib.parse import quote, unquote

from aiohttp import web

from shadow.core.errors import InvalidInput
from shadow.reports.addresses import link
from shadow.reports.rendering import render, static
from shadow.server.api import (
    alerts,
    comparisons,
    incidents,
    judges,
    overview,
    pairs,
    suites,
    trends,
    verdicts,
)
from shadow.server.backend import BACKEND
from shadow.server.endpoints import InputT, parse
from shadow.server.guard import SIGNED_IN, Access, requires

routes = web.RouteTableDef()

# Each path has a template, and the function whose result the template gets as `view`.
_PAGES: dict[str, tuple[str, Callable[..., Awaitable[Any]]]] = {
    "/": ("overview.html", overview.read_overview),
    "/comparisons/{id}": ("comparison.html", comparisons.read_comparison),
    "/pairs/{comparison}/{sample}": ("pair.html", pairs.read_pair),
    "/samples/{sample}": ("pair.html", pairs.read_sample),
    "/trends": ("trends.html", trends.read_trends),
    "/incidents": ("incidents.html", alerts.list_incidents),
    "/incidents/{id}": ("incident.html", incidents.read_incident_evidence),
    "/judges": ("judges.html", judges.read_judges),
    "/suites": ("suites.html", suites.list_runs),
    "/suites/{id}": ("suite.html", suites.read_run),
}
_STATIC_TYPES = {
    "style.css": "text/css",
    "reading.css": "text/css",
    "keys.js": "text/javascript",
    "differences.js": "text/javascript",
    "icon.svg": "image/svg+xml",
}
# This cookie remembers the name that a person last typed into a form. It is no proof of who they are.
_NAME_COOKIE = "shadow_name"


def show(request: web.Request, template: str, status: int = 200, **values: object) -> web.Response:
    """Render a template as a response, with the values that every page needs added to `values`."""
    html = render(
        template,
        path=request.path,
        query={name: value for name, value in request.query.items() if value},
        me=unquote(request.cookies.get(_NAME_COOKIE, "")),
        signed_in=request.get(SIGNED_IN, False),
        **values,
    )
    return web.Response(
        body=html.encode(errors="replace"), status=status, content_type="text/html", charset="utf-8"
    )


def problem(request: web.Request, status: int, message: str) -> web.Response:
    """Render the page that explains an error."""
    return show(request, "problem.html", status, heading=HTTPStatus(status).phrase, message=message)


async def read_form(shape: type[InputT], request: web.Request, **more: object) -> InputT:
    """Validate the query, the posted form, the path's fields and `more` as `shape`.

    An empty field counts as not given. Raises InvalidInput.
    """
    fields = {**request.query, **await posted(request), **request.match_info}
    return parse(shape, {name: value for name, value in fields.items() if value != ""} | more)


def see(location: str, by: str | None = None) -> web.Response:
    """Redirect with 303 See Other, and remember the name `by` for the person's next form."""
    response = web.Response(status=303, headers={"Location": location})
    if by:
        response.set_cookie(_NAME_COOKIE, quote(by), max_age=365 * 86_400, httponly=True, samesite="Lax")
    return response


async def posted(request: web.Request) -> dict[str, object]:
    """Return the fields of the posted form. Raises InvalidInput."""
    try:
        return dict(await request.post())
    except ValueError:
        raise InvalidInput("body: not a form in UTF-8.") from None


def _add_page(path: str, template: str, function: Callable[..., Awaitable[Any]]) -> None:
    """Register a GET route that calls `function` and renders its result in `template`."""
    shape = get_type_hints(function).get("given")

    @routes.get(path)
    async def page(request: web.Request) -> web.StreamResponse:
        given = [await read_form(shape, request)] if shape else []
        return show(request, template, view=await function(request.app[BACKEND], *given))


for _path, (_template, _function) in _PAGES.items():
    _add_page(_path, _template, _function)


@routes.get("/samples/{sample}/task")
async def download_task(request: web.Request) -> web.StreamResponse:
    download = await suites.download_task(request.app[BACKEND], await read_form(suites.OnePair, request))
    disposition = f'attachment; filename="{quote(download.filename)}"'
    return web.Response(
        text=download.text, content_type="application/yaml", headers={"Content-Disposition": disposition}
    )


@routes.post("/comparisons/{id}/approve")
async def approve(request: web.Request) -> web.StreamResponse:
    """Approve the comparison that the person was shown, unless a newer one has replaced it."""
    backend = request.app[BACKEND]
    comparison = await backend.gates.by_id(request.match_info["id"])
    given = await read_form(verdicts.Signed, request, name=comparison.candidate, version=comparison.version)
    if comparison != await backend.gates.comparison(given.name):
        return problem(request, 409, "A newer comparison has taken this one's place. Nothing was approved.")
    await backend.gates.approve(given.name, given.version, given.by, given.reason)
    return see(link("comparisons", comparison.id), given.by)


@routes.post("/incidents/{id}/acknowledge")
async def acknowledge(request: web.Request) -> web.StreamResponse:
    given = await read_form(alerts.Acknowledging, request)
    incident = await alerts.acknowledge_incident(request.app[BACKEND], given)
    return see(incident.path, given.by)


@routes.post("/incidents/{id}/silence")
async def silence(request: web.Request) -> web.StreamResponse:
    given = await read_form(alerts.Silencing, request)
    incident = await alerts.silence_incident(request.app[BACKEND], given)
    return see(incident.path, given.by)


@routes.post("/incidents/{id}/unsilence")
async def unsilence(request: web.Request) -> web.StreamResponse:
    given = await read_form(alerts.Acknowledging, request)
    incident = await alerts.unsilence_incident(request.app[BACKEND], given)
    return see(incident.path, given.by)


@routes.get("/static/{name}")
@requires(Access.OPEN)
async def static_file(request: web.Request) -> web.StreamResponse:
    name = request.match_info["name"]
    if name not in _STATIC_TYPES:
        raise web.HTTPNotFound
    return web.Response(
        text=static(name), content_type=_STATIC_TYPES[name], headers={"Cache-Control": "max-age=300"}
    )
