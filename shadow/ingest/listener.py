"""The listener's endpoints, from a post to the intake."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial

import structlog
from aiohttp import web
from aiohttp.typedefs import Handler

from sampler import Drop, Intake, wait_for_salt
from sampler.queue import Queue, open_link_feed
from shadow.config import Config
from shadow.config.ingest import IngestSettings
from shadow.core.errors import InvalidInput, UserError
from shadow.core.listening import listening
from shadow.ingest import otlp_replies, records
from shadow.ingest.admission import Admission, Refused
from shadow.ingest.calls import Calls
from shadow.ingest.open_traces import OpenTraces, Trace
from shadow.ingest.records import Call, Counts
from shadow.sources.traces import read_spans
from shadow.sources.traces.otlp import Signal

log = structlog.get_logger()

_PROBLEMS_SHOWN = 10
_TRACE_CHECKS_PER_PAUSE = 10
_EVICTED = "Traces were dropped before their ends, for lack of room. Raise ingest.trace_buffer_size."


class Listener:
    """Building one raises UserError if the config has no [ingest], or lacks a token that it needs."""

    def __init__(self, config: Config, queue: Queue) -> None:
        settings = _settings_of(config)
        self._listen = settings.listen
        self._admission = Admission(settings)
        load_salt = partial(wait_for_salt, config.queue, config.data_dir)
        self._link_feed = open_link_feed(config.queue, config.data_dir)
        self._intake = Intake(
            config.production,
            config.proxy,
            config.sampling,
            queue,
            load_salt=load_salt,
            link_feed=self._link_feed,
        )
        self._calls = Calls(self._intake, settings)
        self._traces = OpenTraces(settings)
        self._stopping = asyncio.Event()
        # A parsed body is several times its size, so one is parsed at a time.
        self._parsing = asyncio.Lock()

    def configure(self, config: Config) -> None:
        """Applies a new config, except for its address and token. Raises UserError if it has no [ingest]."""
        settings = _settings_of(config)
        if settings.listen != self._listen:
            log.warning("a change to ingest.listen needs a restart")
        self._admission.settings = self._calls.settings = self._traces.settings = settings
        self._intake.configure(config.production, config.proxy, config.sampling)

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[str]:
        """Serves, and yields the URL. On leaving, it sends the queue all that it holds."""
        app = web.Application(middlewares=[self._answer_refusals])
        app.router.add_get("/healthz", _alive)
        app.router.add_post("/exchanges", partial(self._take_records, records.read_exchanges))
        app.router.add_post("/litellm", partial(self._take_records, records.read_litellm_logs))
        app.router.add_post("/v1/traces", partial(self._take_spans, "traces"))
        app.router.add_post("/v1/logs", partial(self._take_spans, "logs"))
        self._intake.start()
        trace_reader = asyncio.create_task(self._keep_reading_traces())
        try:
            async with listening(app, self._listen, "ingest.listen") as url:
                yield url
        finally:
            self._stopping.set()
            await trace_reader
            await self._intake.stop()
            await self._link_feed.close()

    async def _take_records(
        self, read: Callable[[bytes], list[Call | Counts]], request: web.Request
    ) -> web.Response:
        async with self._admission.body_of(request) as body, self._parsing:
            reported = await asyncio.to_thread(read, body)
        problems = []
        for position, record in enumerate(reported):
            if skip := self._calls.take(record):
                problems.append({"record": position + 1, "reason": skip.reason, "message": skip.message})
        reply = {"received": len(reported), "skipped": len(problems), "problems": problems[:_PROBLEMS_SHOWN]}
        return web.json_response(reply)

    async def _take_spans(self, signal: Signal, request: web.Request) -> web.Response:
        async with self._admission.body_of(request) as body, self._parsing:
            try:
                spans = await asyncio.to_thread(
                    read_spans, body, signal, is_json=otlp_replies.is_json(request)
                )
            except InvalidInput as error:
                raise Refused(400, str(error)) from None
            self._traces.add(spans, time.monotonic())
            await self._read_traces(self._traces.take_overflow())
        # A span's own events are no part of the count that OTLP asks for.
        sent = [span for span in spans if span.is_event == (signal == "logs")]
        return otlp_replies.accepted(request, signal, sum(map(self._traces.was_evicted, sent)), _EVICTED)

    async def _keep_reading_traces(self) -> None:
        """Reads each trace once it has ended, and all that are left when the listener stops."""
        while not self._stopping.is_set():
            with suppress(TimeoutError):
                async with asyncio.timeout(self._traces.settings.trace_pause / _TRACE_CHECKS_PER_PAUSE):
                    await self._stopping.wait()
            async with self._parsing:
                await self._read_traces(self._traces.take_ended(time.monotonic()))
        async with self._parsing:
            await self._read_traces(self._traces.take_all())

    async def _read_traces(self, traces: list[Trace]) -> None:
        if any(trace.is_evicted for trace in traces):
            self._calls.warn_once("traces_dropped", _EVICTED)
        if traces:
            for call in await asyncio.to_thread(_calls_in, traces):
                self._calls.take(call)

    @web.middleware
    async def _answer_refusals(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            return await handler(request)
        except Refused as refusal:
            self._calls.warn_once("post_refused", f"{request.path}: {refusal}")
            if refusal.status in (408, 413):
                # No sender tries these again, and they hide the long calls. At least one was in the post.
                self._intake.add_counts(1, {Drop.TOO_LARGE: 1})
            if request.path.startswith("/v1/"):
                return otlp_replies.refused(request, refusal)
            return web.json_response({"error": str(refusal)}, status=refusal.status, headers=refusal.headers)


def _calls_in(traces: list[Trace]) -> list[Call]:
    calls = []
    for trace in traces:
        try:
            calls += trace.calls()
        except Exception as error:  # One trace must not stop the reading of all the others.
            log.error("trace_unreadable", error=type(error).__name__)
            calls.append(Call(f"{trace.id} {trace.opened_at}", Drop.UNCHECKED, trace=trace.id))
    return calls


async def _alive(_: web.Request) -> web.Response:
    return web.Response(text="ok\n")


def _settings_of(config: Config) -> IngestSettings:
    if config.ingest is None:
        raise UserError("[ingest]: not in the config, so there is nothing to listen on. Add that line.")
    return config.ingest
