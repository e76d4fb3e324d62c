"""Asks an MCP server which of its tools it marks as read-only."""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace

from sampler import Request, Response
from shadow.formats.bodies import header
from shadow.formats.values import fields, objects, string
from shadow.tools import results

_FRESH_SECONDS = 60
_MAX_PAGES = 50


class Hints:
    """A short-lived cache of the tools that one MCP server marks with `readOnlyHint`."""

    def __init__(self, send: Callable[[Request], Awaitable[Response]]) -> None:
        self._send = send
        self._read_only: frozenset[str] = frozenset()
        self._stale_at = 0.0
        self._asking = asyncio.Lock()

    async def read_only(self, call: Request) -> frozenset[str]:
        """Return the names of the read-only tools, asking the server if the cache is stale.

        `call` is a rebuilt request, whose session and credentials are used to ask. If the server does not
        answer, no tool counts as read-only, and the next call asks again.
        """
        async with self._asking:
            if time.monotonic() >= self._stale_at:
                found = await self._list(call)
                self._read_only = found or frozenset()
                self._stale_at = 0 if found is None else time.monotonic() + _FRESH_SECONDS
        return self._read_only

    async def _list(self, call: Request) -> frozenset[str] | None:
        """Page through `tools/list` for the read-only tools' names. Return None if any page fails."""
        headers = tuple(
            (name, value)
            for name, value in call.headers
            if not name.lower().startswith(("mcp-method", "mcp-name", "mcp-param-"))
        )
        if header(call.headers, "mcp-method"):
            headers += (("Mcp-Method", "tools/list"),)
        params = {key: value for key, value in json.loads(call.body)["params"].items() if key == "_meta"}
        names: set[str] = set()
        for _ in range(_MAX_PAGES):
            message = {"jsonrpc": "2.0", "id": "shadow-hints", "method": "tools/list", "params": params}
            response = await self._send(replace(call, headers=headers, body=json.dumps(message).encode()))
            reply = results.from_response(response, mcp=True)
            if not reply or not reply.outcome:
                return None
            page = fields(reply.outcome.get("result"))
            if not page:
                return None
            for tool in objects(page.get("tools")):
                if fields(tool.get("annotations")).get("readOnlyHint") is True:
                    names.add(string(tool.get("name")))
            if not page.get("nextCursor"):
                break
            params["cursor"] = page["nextCursor"]
        return frozenset(names)
