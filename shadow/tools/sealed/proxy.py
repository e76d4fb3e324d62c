"""Answers each request of a sealed candidate. Only what the config names reaches anything."""

import re
import time
from dataclasses import replace
from http import HTTPStatus

import aiohttp
import structlog
from aiohttp import web
from yarl import URL

from judges import Origin, Step, ToolCall
from sampler import MIB, Request, Scrubber, without_body_credentials
from sampler.tools import baggage
from shadow.config import Config
from shadow.config.candidates import CandidateSettings
from shadow.config.reach import Destination, Pattern
from shadow.core.skips import Skip, SkipReason
from shadow.storage.refused_routes import Tried
from shadow.tools import calls, recording, results
from shadow.tools.listener import Listener, response_of
from shadow.tools.refusals import has_withheld_key, refusal
from shadow.tools.sealed import allowance
from shadow.tools.sealed.authority import Authority
from shadow.tools.sealed.connections import Connection
from shadow.tools.sealed.routing import Routing, aliases, is_optional, is_telemetry
from shadow.tools.sealed.ties import Refused, Ties
from shadow.tools.tried import Obstacle, TriedRoutes, host_name, route_name

log = structlog.get_logger()

_MAX_BODY = 64 * MIB
# A refused call's body is shown to judges up to this size, and a replay keeps this many such steps.
_MAX_SHOWN_BODY, _MAX_REFUSED_STEPS = 2**16, 100
_ABSOLUTE = re.compile(r"(?i)(https?)://(?:[^/?#]*@)?([^/?#]*)(.*)")
# A webhook's path is its credential.
_SECRET_SEGMENT = re.compile(r"(?<=/)(?=[^/]*\d)[^/]{20,}|(?<=/)[A-Za-z]{24,}(?=/|$)")
_REASONS = {
    Obstacle.UNDECLARED: "this call was not declared",
    Obstacle.HOSTED_TOOL: "hosted tools were not allowed",
    Obstacle.NOT_A_MODEL: "only this host's models were allowed",
    Obstacle.UNTRUSTED: "the client does not trust the gateway's certificate",
    Obstacle.CLOSED_PORT: "this host and port were not declared",
    Obstacle.NOT_HTTP: "only HTTP/1.1 leaves the seal",
}


class Proxy:
    """It is used from one event loop."""

    def __init__(
        self,
        authority: Authority,
        tried: TriedRoutes,
        upstream: aiohttp.ClientSession,
        tools: aiohttp.ClientSession,
    ) -> None:
        self.ties, self._tried = Ties(tried), tried
        self._authority, self._upstream, self._tools_session = authority, upstream, tools

    def configure(self, settings: CandidateSettings, config: Config) -> None:
        self._settings, self._routing = settings, Routing(settings, config.tools)
        self._scrubber = Scrubber(config.sampling.secret_names)
        self._listeners = {
            tool.name: Listener(tool, self.ties, self._scrubber, self._tools_session) for tool in config.tools
        }

    def is_declared(self, destination: Destination) -> bool:
        return self._routing.is_declared(destination)

    async def handle(self, connection: Connection, incoming: web.BaseRequest) -> web.StreamResponse:
        arrived = time.time()
        connection, target = _addressed(connection, incoming)
        if target == "/.shadow/ca.pem":
            return web.Response(body=self._authority.bundle(), content_type="application/x-pem-file")
        headers = tuple(incoming.headers.items())
        request = Request(incoming.method, target, headers, await _read_body(incoming))
        destination, path = connection.destination, target.partition("?")[0]

        allowances = self._routing.allowances(destination, request.method, path)
        is_model_call = bool(allowances) and allowance.is_model_call(request)
        tool = None if is_model_call else self._routing.tool(destination, path)
        if stand_in := self._routing.stand_in(destination, request.method, path):
            entry, value = stand_in
            # A stand-in for a whole host takes only the calls that nothing else does.
            if entry.path or not (tool or allowances):
                return response_of(results.stand_in(value, mcp=False))
        if tool:
            within = "/" + target.removeprefix(tool.prefix).removeprefix("/")
            reply = await self._listeners[tool.tool].serve(
                replace(request, target=within), arrived, tool.prefix, for_a_stranger=not connection.is_local
            )
            if reply.status == HTTPStatus.UNAUTHORIZED and has_withheld_key(request):
                self._note_withheld_key(request, f"the tools {tool.tool}")
            return reply
        obstacle: Obstacle | None = Obstacle.UNDECLARED
        if allowances:
            obstacle = allowance.obstacle_to(
                request, destination, allowances, allow_hosted_tools=self._settings.allow_hosted_tools
            )
        if obstacle is None:
            return await self._pass_on(connection, allowances[0], request, incoming)
        if request.method in ("GET", "POST", "PUT") and is_telemetry(destination, path):
            return _accepted(request)
        if is_optional(destination, path):
            return response_of(refusal(headers))
        return response_of(self._refuse(connection, request, obstacle))

    def refuse_connection(self, connection: Connection, obstacle: Obstacle) -> None:
        """Notes a connection on which no request could be read."""
        self._refuse(connection, None, obstacle)

    async def _pass_on(
        self, connection: Connection, entry: Pattern, request: Request, incoming: web.BaseRequest
    ) -> web.StreamResponse:
        host, port = connection.destination
        # The config's spelling of loopback is the one that reaches the server.
        host = entry.host if entry.host in aliases(host) else host
        origin = URL.build(scheme=connection.scheme, host=host, port=port)
        ties = baggage.read(incoming.headers.getall("baggage", ()))
        self.ties.note_allowed_call(ties, str(origin))
        if has_withheld_key(request):
            return response_of(refusal(request.headers, self._note_withheld_key(request, str(origin))))
        try:
            return await allowance.relay(self._upstream, origin, request, incoming)
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError):
            problem = (
                f"candidate {self._settings.name}: the gateway cannot reach {origin}, which it allows. "
                "Check the network, and that SSL_CERT_FILE has the host's authority if that is private."
            )
            self.ties.note_outage(ties, str(origin), Skip(SkipReason.CANDIDATE_UNREACHABLE, problem))
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, ValueError):
            pass
        return response_of(recording.no_answer(mcp=False))

    def _note_withheld_key(self, request: Request, server: str) -> str:
        """Has the replay count as wrongly set up, and not as the candidate's failure. Returns the cause."""
        problem = (
            f"candidate {self._settings.name}: its key for {server} is in a .env file, whose secrets the "
            "seal withholds. Export that variable, and name it in pass_env or --candidate-env."
        )
        ties = baggage.read(value for name, value in request.headers if name.lower() == "baggage")
        self.ties.note_outage(ties, server, Skip(SkipReason.CANDIDATE_SETUP, problem))
        return problem

    def _refuse(
        self, connection: Connection, request: Request | None, obstacle: Obstacle
    ) -> results.ToolResult:
        """Counts the call, makes it a step of its replay, and returns the error to answer with."""
        headers = request.headers if request else ()
        result = refusal(headers, f"Not carried out: this is a shadow run, and {_REASONS[obstacle]}.")
        host, port = host_name(connection.host), connection.destination.port
        route = route_name(request.method, request.target.partition("?")[0]) if request else ""
        tried = Tried(self._settings.name, connection.scheme, host, port, route, obstacle)
        identity = f"{host}:{port} {route}"
        ties = baggage.read(value for name, value in headers if name.lower() == "baggage")
        replay = self.ties.owner(ties, identity)
        if replay and len(replay.taken) < len(replay.recording) + _MAX_REFUSED_STEPS:
            call = self._shown(connection.scheme, Destination(host, port), request)
            step = Step(call, result.text, Origin.REFUSED, stand_in=True)
            replay.taken.append(Refused(step, identity, time.time(), tried))
        if self._tried.count(tried):
            where = str(tried.destination)
            log.warning("call_refused", candidate=self._settings.name, host=where, why=_REASONS[obstacle])
        return result

    def _shown(self, scheme: str, destination: Destination, request: Request | None) -> ToolCall:
        """Returns a refused call as judges see it, without its credentials."""
        if request is None:
            return ToolCall(f"CONNECT {destination}", {})
        if len(request.body) > _MAX_SHOWN_BODY:
            request = replace(request, headers=(), body=f"[{len(request.body)} bytes]".encode())
        request = without_body_credentials(request, self._scrubber)
        request = replace(request, target=self._scrubber.url(request.target))
        path = _SECRET_SEGMENT.sub("*", request.target.partition("?")[0])
        name = f"{request.method} {scheme}://{destination}{path}"
        return recording.shown(ToolCall(name, calls.plain_arguments(request)))


def _addressed(connection: Connection, incoming: web.BaseRequest) -> tuple[Connection, str]:
    """Returns where this request is going, and its path with its query."""
    connection, target = replace(connection), incoming.raw_path
    if absolute := _ABSOLUTE.fullmatch(target):
        scheme, address, rest = absolute.groups()
        if not connection.is_tls:
            connection = Connection(is_tls=scheme.lower() == "https", is_local=connection.is_local)
        connection.learn(address)
        target = rest
    connection.learn(incoming.headers.get("Host", ""))
    return connection, "/" + target.removeprefix("/")


async def _read_body(incoming: web.BaseRequest) -> bytes:
    """Raises HTTPRequestEntityTooLarge."""
    if incoming.headers.get("Expect", "").lower() == "100-continue" and incoming.transport:
        incoming.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
    body = bytearray()
    async for chunk in incoming.content.iter_any():
        body += chunk
        if len(body) > _MAX_BODY:
            raise web.HTTPRequestEntityTooLarge(_MAX_BODY, len(body))
    return bytes(body)


def _accepted(request: Request) -> web.Response:
    """Returns the empty success with which a collector of telemetry answers."""
    if any("protobuf" in value for name, value in request.headers if name.lower() == "content-type"):
        return web.Response(content_type="application/x-protobuf")
    return web.json_response({})
