"""Answers Flagger's webhooks.

Flagger reads only the response's status. It cannot set headers, so its token comes in the body.
"""

from aiohttp import web

from shadow.core.inputs import Input
from shadow.server.backend import BACKEND
from shadow.server.endpoints import json_response, read_input
from shadow.server.guard import GUARD, Access, requires
from stats import Decision

routes = web.RouteTableDef()

# A rollback hook is inverted: its success rolls back.
_SUCCEEDS_ON = {"promote": Decision.PROMOTE, "rollback": Decision.BLOCK}


class _Metadata(Input):
    version: str | None = None
    token: str = ""


class _Call(Input):
    candidate: str
    hook: str
    metadata: _Metadata | None = None


@routes.post("/hooks/flagger/{candidate}/{hook:promote|rollback}")
@requires(Access.OPEN)
async def hook(request: web.Request) -> web.StreamResponse:
    """Answer 200 if the verdict calls for the hook's action, and otherwise 409."""
    call = await read_input(_Call, request)
    metadata = call.metadata or _Metadata()
    request.app[GUARD].check_token(request, metadata.token, Access.READ)
    report = await request.app[BACKEND].gates.report(call.candidate, metadata.version)
    status = 200 if report.verdict is _SUCCEEDS_ON[call.hook] else 409
    return json_response(
        {"verdict": report.verdict, "reasons": report.reasons, "holds": report.holds}, status
    )
