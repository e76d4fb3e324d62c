"""Passes Shadow's baggage from an agent's request on to its tool calls."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

from shadow_asgi import clients, ties
from shadow_asgi.asgi import App, Receive, Scope, Send

_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class Baggage:
    """Adds a request's tie to the calls that httpx, httpx2, urllib, urllib3 and aiohttp make meanwhile.

    Only `hosts` get it, each a `host` or a `host:port`. With `mcp`, so does every tool call of the MCP SDK's
    client. Building one imports those libraries where they are installed, so do it at start-up.
    """

    def __init__(self, hosts: Collection[str] = _LOOPBACK, *, mcp: bool = False) -> None:
        names = [hosts] if isinstance(hosts, str) else hosts
        self._hosts = frozenset(name.lower() for name in names)
        self._mcp = mcp
        clients.wrap_http_clients()
        if mcp:
            clients.wrap_mcp_client()

    @contextmanager
    def passing_on(self, header: str | None) -> Iterator[None]:
        """Ties the calls made inside the block to the request that has this `baggage` header."""
        tie = ties.Tie(ties.read(header or ""), self._hosts, self._mcp)
        token = ties.CURRENT.set(tie)
        try:
            yield
        finally:
            ties.CURRENT.reset(token)
            # A task that outlives the request keeps its context, and may go on to work for other requests.
            tie.members = {}


class BaggageMiddleware:
    """ASGI middleware that serves each request inside `Baggage.passing_on`. It takes Baggage's arguments."""

    def __init__(self, app: App, hosts: Collection[str] = _LOOPBACK, *, mcp: bool = False) -> None:
        self.app = app
        self._baggage = Baggage(hosts, mcp=mcp)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        values = [value for name, value in scope.get("headers", ()) if name.lower() == b"baggage"]
        with self._baggage.passing_on(b",".join(values).decode("latin-1")):
            await self.app(scope, receive, send)
