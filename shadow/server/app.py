"""The web application: every route, behind the guard."""

import structlog
from aiohttp import web
from aiohttp.typedefs import Handler

from shadow.errors import Refusal
from shadow.server import flagger, probes
from shadow.server.api import alerts, labels, pairs, suites, verdicts
from shadow.server.backend import BACKEND, Backend
from shadow.server.endpoints import json_response
from shadow.server.guard import GUARD, Guard
from stats.store.engine import StoreError

log = structlog.get_logger()

ENDPOINTS = [each for module in (verdicts, pairs, labels, alerts, suites) for each in module.endpoints]

_MAX_BODY = 4 * 2**20


def build_app(backend: Backend, guard: Guard) -> web.Application:
    app = web.Application(middlewares=[_explain_errors, guard.middleware], client_max_size=_MAX_BODY)
    app[BACKEND], app[GUARD] = backend, guard
    app.add_routes([*probes.routes, *flagger.routes, *(endpoint.route() for endpoint in ENDPOINTS)])
    return app


@web.middleware
async def _explain_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except Refusal as refusal:
        return json_response({"error": str(refusal)}, refusal.status)
    except StoreError as error:
        log.warning("store_unavailable", error=str(error))
        return json_response({"error": "The store is not answering. The server's log has the cause."}, 503)
