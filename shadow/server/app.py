"""Builds the web application from every route, with access checks, error pages and security headers."""

import structlog
from aiohttp import web
from aiohttp.typedefs import Handler

from shadow.core.errors import Conflict, InvalidInput, NotFound, Unavailable
from shadow.server import flagger, openapi, probes
from shadow.server.api import (
    alerts,
    comparisons,
    envelopes,
    forget,
    incidents,
    judges,
    labels,
    overview,
    pair_review,
    pairs,
    replays,
    review,
    suites,
    trends,
    verdicts,
)
from shadow.server.backend import BACKEND, Backend
from shadow.server.dashboard import downloads, lists, pages, signin
from shadow.server.dashboard import review as review_pages
from shadow.server.denial import Denied
from shadow.server.endpoints import json_response
from shadow.server.guard import GUARD, Access, Guard, requires
from stats.store import StoreError

log = structlog.get_logger()

_API = (
    verdicts,
    overview,
    comparisons,
    pairs,
    envelopes,
    trends,
    alerts,
    incidents,
    review,
    pair_review,
    labels,
    judges,
    suites,
    replays,
    forget,
)
ENDPOINTS = [endpoint for module in _API for endpoint in module.endpoints]

_STATUSES = {InvalidInput: 400, NotFound: 404, Conflict: 409, Unavailable: 503}
_MAX_BODY = 4 * 2**20
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    # With no referrer at all, browsers send "Origin: null", and our own forms would seem cross-site.
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def build_app(backend: Backend, guard: Guard) -> web.Application:
    app = web.Application(middlewares=[_explain_errors, guard.middleware], client_max_size=_MAX_BODY)
    app[BACKEND], app[GUARD] = backend, guard
    app.on_response_prepare.append(_add_headers)
    app.add_routes([*probes.routes, *flagger.routes, *pages.routes, *review_pages.routes, *signin.routes])
    app.add_routes([*lists.routes, *downloads.routes])
    app.add_routes(
        [web.get("/api/v1/openapi.json", _serve_openapi), *(endpoint.route() for endpoint in ENDPOINTS)]
    )
    return app


@requires(Access.READ)
async def _serve_openapi(request: web.Request) -> web.StreamResponse:
    return json_response(openapi.document(ENDPOINTS))


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)


@web.middleware
async def _explain_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Turn an error into a response with its HTTP status: a page for a browser, and otherwise JSON."""
    try:
        return await handler(request)
    except Denied as denial:
        status, message = denial.status, str(denial)
    except (InvalidInput, NotFound, Conflict, Unavailable) as error:
        status, message = _STATUSES[type(error)], str(error)
    except web.HTTPNotFound:
        status, message = 404, "There is nothing at this address."
    except web.HTTPRequestEntityTooLarge:
        status, message = 413, f"body: larger than {_MAX_BODY // 2**20} MiB. Send it in parts."
    except StoreError as error:
        log.warning("store_unavailable", error=str(error))
        status, message = 503, "The store is not answering. The server's log has the cause."
    if request.path.startswith("/api/") or "text/html" not in request.headers.get("Accept", ""):
        return json_response({"error": message}, status)
    return await signin.ask(request) if status == 401 else pages.problem(request, status, message)
