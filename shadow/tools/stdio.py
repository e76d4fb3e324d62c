"""Gets a read's result from a stdio MCP server, which only the candidate's `shadow-mcp` can reach."""

import json

from aiohttp import web

from sampler import Request, Response
from shadow.formats.values import fields

RUN_READ, OUTCOME = "X-Shadow-Run-Read", "shadow/outcome"


def response_to_read(read: Request) -> Response:
    """Returns the outcome that `shadow-mcp` sent with a read.

    Without one, it raises the HTTP response that has `shadow-mcp` run the read, and send the call again.
    """
    params = fields(fields(json.loads(read.body or "{}")).get("params"))
    outcome = fields(params.get("_meta")).get(OUTCOME)
    if outcome is None:
        raise web.HTTPPreconditionRequired(headers={RUN_READ: "1"})
    return Response(200, (("Content-Type", "application/json"),), json.dumps(outcome).encode(), 0)
