"""The candidate's address for one tool server. It answers from recordings, and forwards nothing but reads."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from http import HTTPStatus
from urllib.parse import urlsplit
from weakref import WeakValueDictionary

import aiohttp
import structlog
from aiohttp import web
from prometheus_client import Counter

from judges import Origin, Step, ToolCall
from sampler import MIB, Request, Response, Scrubber, without_body_credentials
from sampler.tools import CallSettings, ToolSettings, baggage
from shadow.core.http import exchange, open_session
from shadow.core.sockets import bind
from shadow.formats.values import fields
from shadow.tools import calls, recording, results, stdio
from shadow.tools.calls import Call
from shadow.tools.hints import Hints
from shadow.tools.recording import RecordedStep
from shadow.tools.refusals import REFUSAL, has_withheld_key, refusal
from shadow.tools.replays import Replay, Replays, Taken
from shadow.tools.results import ToolResult

log = structlog.get_logger()

STEPS = Counter("shadow_evaluator_tool_calls", "Candidates' tool calls.", ["tools", "origin"])

_MAX_BODY = 16 * MIB
_WARN_EVERY = 60
_WRITE, _HINTED_READ = CallSettings(), CallSettings(effect="read")
_METHOD_NOT_FOUND = -32601


def response_of(result: ToolResult) -> web.Response:
    return web.Response(status=result.status, headers=result.headers, body=result.body)


class Listener:
    """`settings` may be replaced while it serves."""

    def __init__(
        self,
        settings: ToolSettings,
        replays: Replays,
        scrubber: Scrubber,
        session: aiohttp.ClientSession | None = None,
    ) -> None:
        """Given a `session` to reach the tool with, it can `serve` without listening."""
        if session:
            self._session = session
        self.settings = settings
        self._replays = replays
        self._scrubber = scrubber
        self._hints = Hints(self._send)
        self._turns: WeakValueDictionary[tuple[str, str], asyncio.Lock] = WeakValueDictionary()
        self._quiet_until = 0.0

    @asynccontextmanager
    async def listening(self, *, shared: bool = False) -> AsyncIterator[None]:
        """Serves `replay_listen`, if there is one. Raises UserError if the address is taken."""
        if not self.settings.replay_listen:
            yield
            return
        app = web.Application(client_max_size=_MAX_BODY)
        app.router.add_route("*", "/{path:.*}", self._handle)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=1, auto_decompress=False)
        with bind(
            f"tools {self.settings.name}: replay_listen", self.settings.replay_listen, shared=shared
        ) as port:
            async with open_session() as self._session:
                await runner.setup()
                try:
                    await web.SockSite(runner, port).start()
                    yield
                finally:
                    await runner.cleanup()

    async def _handle(self, incoming: web.Request) -> web.Response:
        arrived, headers = time.time(), tuple(incoming.headers.items())
        return await self.serve(
            Request(incoming.method, incoming.raw_path, headers, await incoming.read()), arrived
        )

    async def serve(
        self, request: Request, arrived: float, prefix: str = "", *, for_a_stranger: bool = False
    ) -> web.Response:
        """Answers one request. `prefix` was taken off its path.

        A stranger is a client on the network. Nothing is read from the tool for it outside a replay.
        """
        settings = self.settings
        if request.method == "GET" and request.target.partition("?")[0] == settings.mcp_path:
            raise web.HTTPMethodNotAllowed("GET", ["POST", "DELETE"])
        call = calls.read(request, settings)
        if not call.is_step:
            return self._respond(call, await self._pass_on(call), prefix)
        # Production's call was recorded without its credentials, and this one must match it.
        scrubbed = without_body_credentials(request, self._scrubber)
        scrubbed = replace(scrubbed, target=self._scrubber.masked(request.target))
        if scrubbed != request:
            call = replace(call, arguments=calls.read(scrubbed, settings).arguments)
        ties = call.ties | baggage.read(value for name, value in request.headers if name.lower() == "baggage")
        identity = calls.identity(call.name, call.arguments, settings)
        replay_id = await self._replays.identify(ties, call.name)
        if for_a_stranger and not replay_id:
            call = replace(call, rebuilt=None)
        # Equal calls take turns, so that each gets the next of production's results.
        async with self._turns.setdefault((replay_id or str(arrived), identity), asyncio.Lock()):
            replay = await self._replays.find(replay_id) if replay_id else None
            if replay and settings.calls.get(call.name, _WRITE).effect == "write":
                earlier = [taken.identity for taken in replay.taken]
                identity = recording.identity_of_write(call, arrived, earlier, replay.recording, settings)
            result, step, latency = await self._answer(request, call, identity, replay or Replay("", ()))
            if replay:
                await self._replays.add(replay, Taken(step, identity, arrived))
        self._count(step.origin if replay else None)
        # A recorded result takes as long as it took production, or the candidate would seem the faster.
        await asyncio.sleep(arrived + latency - time.time())
        return self._respond(call, result, prefix)

    async def _answer(
        self, request: Request, call: Call, identity: str, replay: Replay
    ) -> tuple[ToolResult, Step, float]:
        settings, mcp = self.settings, bool(call.method)
        hinted: frozenset[str] = frozenset()
        if mcp and call.rebuilt and settings.trust_read_only_hints:
            hinted = await self._hints.read_only(call.rebuilt)

        def declared(name: str) -> CallSettings:
            return settings.calls.get(name, _HINTED_READ if name in hinted else _WRITE)

        repeats = sum(taken.identity == identity for taken in replay.taken)
        origin, entry = recording.choose(call, identity, repeats, replay.recording, settings, declared)
        made, tool = recording.shown(ToolCall(call.name, call.arguments)), declared(call.name)
        # The real tool would turn a made-up key away, which is no fault of the candidate's.
        if origin is Origin.RERUN and has_withheld_key(request):
            origin = Origin.REUSED
        if origin is not Origin.REUSED and call.rebuilt and tool.effect == "read":
            if live := results.from_response(await self._send(call.rebuilt), mcp=mcp):
                entry = RecordedStep(made, live)
            elif entry:
                origin = Origin.REUSED
            else:
                entry = RecordedStep(made, recording.no_answer(mcp=mcp))
        if entry:
            return entry.result, Step(made, entry.result.text, origin), entry.latency
        if tool.stand_in is not None:
            result = results.stand_in(tool.stand_in, mcp=mcp)
        elif mcp:
            result = results.failure(HTTPStatus.FORBIDDEN, REFUSAL, mcp=True)
        else:
            result = refusal(request.headers)
        return result, Step(made, result.text, origin, stand_in=True), 0

    async def _pass_on(self, call: Call) -> ToolResult:
        """An MCP message that calls no tool."""
        if call.rebuilt is None:
            return ToolResult(200, outcome={"error": {"code": _METHOD_NOT_FOUND, "message": REFUSAL}})
        return results.from_response(await self._send(call.rebuilt), mcp=False) or recording.no_answer(
            mcp=False
        )

    async def _send(self, request: Request) -> Response:
        if self.settings.stdio:
            return stdio.response_to_read(request)
        try:
            return await exchange(self._session, self.settings.url, request, self.settings.timeout, _MAX_BODY)
        except ValueError:
            raise web.HTTPBadRequest(text="A header cannot be sent on.\n") from None

    def _respond(self, call: Call, result: ToolResult, prefix: str) -> web.Response:
        if result.outcome is not None:
            outcome = dict(result.outcome)
            if "result" in outcome:
                # Clients of the 2026 protocol require it, and earlier ones ignore it.
                outcome["result"] = {"resultType": "complete", **fields(outcome["result"])}
            return web.json_response({"jsonrpc": "2.0", "id": call.id, **outcome}, status=result.status)
        headers = tuple(
            (name, prefix + self._local(value) if name.lower() == "location" else value)
            for name, value in result.headers
        )
        return response_of(replace(result, headers=headers))

    def _local(self, location: str) -> str:
        """A client that followed a redirect to the real server would repeat its write there."""
        parts = urlsplit(location)
        path = parts.path.removeprefix(urlsplit(self.settings.url).path.rstrip("/")).lstrip("/\\")
        return f"/{path}?{parts.query}" if parts.query else f"/{path}"

    def _count(self, origin: Origin | None) -> None:
        STEPS.labels(self.settings.name, origin or "untied").inc()
        if origin is None and (now := time.monotonic()) > self._quiet_until:
            self._quiet_until = now + _WARN_EVERY
            log.warning(
                "untied tool call: have the candidate pass on its baggage header", tools=self.settings.name
            )
