"""The listener's endpoints, from a post to the intake."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import TypeVar

import structlog
from aiohttp import web
from aiohttp.typedefs import Handler

from sampler import Drop, Intake, wait_for_salt
from sampler.queue import Queue
from shadow.config import Config
from shadow.config.ingest import IngestSettings
from shadow.core.errors import UserError
from shadow.core.listening import listening
from shadow.ingest import records
from shadow.ingest.admission import Admission, Refused
from shadow.ingest.calls import Calls
from shadow.ingest.records import Call, Counts

log = structlog.get_logger()
T = TypeVar("T")

_PROBLEMS_SHOWN = 10


class Listener:
    """Building one raises UserError if the config has no [ingest], or lacks a token that it needs."""

    def __init__(self, config: Config, queue: Queue) -> None:
        settings = _settings_of(config)
        self._listen = settings.listen
        self._admission = Admission(settings)
        load_salt = partial(wait_for_salt, config.queue, config.data_dir)
        self._intake = Intake(config.production, config.proxy, config.sampling, queue, load_salt=load_salt)
        self._calls = Calls(self._intake, settings)
        # A parsed body is several times its size, so one is parsed at a time.
        self._parsing = asyncio.Lock()

    def configure(self, config: Config) -> None:
        """Applies a new config, except for its address and token. Raises UserError if it has no [ingest]."""
        settings = _settings_of(config)
        if settings.listen != self._listen:
            log.warning("a change to ingest.listen needs a restart")
        self._admission.settings = self._calls.settings = settings
        self._intake.configure(config.production, config.proxy, config.sampling)

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[str]:
        """Serves, and yields the URL. On leaving, it sends the queue all that it holds."""
        app = web.Application(middlewares=[self._answer_refusals])
        app.router.add_get("/healthz", _alive)
        app.router.add_post("/exchanges", partial(self._take_records, records.read_exchanges))
        app.router.add_post("/litellm", partial(self._take_records, records.read_litellm_logs))
        self._intake.start()
        try:
            async with listening(app, self._listen, "ingest.listen") as url:
                yield url
        finally:
            await self._intake.stop()

    async def _take_records(
        self, read: Callable[[bytes], list[Call | Counts]], request: web.Request
    ) -> web.Response:
        reported = await self._parse(request, read)
        problems = []
        for position, record in enumerate(reported):
            if skip := self._calls.take(record):
                problems.append({"record": position + 1, "reason": skip.reason, "message": skip.message})
        reply = {"received": len(reported), "skipped": len(problems), "problems": problems[:_PROBLEMS_SHOWN]}
        return web.json_response(reply)

    async def _parse(self, request: web.Request, read: Callable[[bytes], T]) -> T:
        async with self._admission.body_of(request) as body, self._parsing:
            return await asyncio.to_thread(read, body)

    @web.middleware
    async def _answer_refusals(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            return await handler(request)
        except Refused as refusal:
            self._calls.warn_once("post_refused", f"{request.path}: {refusal}")
            if refusal.status in (408, 413):
                # No sender tries these again, and they hide the long calls. At least one was in the post.
                self._intake.add_counts(1, {Drop.TOO_LARGE: 1})
            return web.json_response({"error": str(refusal)}, status=refusal.status, headers=refusal.headers)


async def _alive(_: web.Request) -> web.Response:
    return web.Response(text="ok\n")


def _settings_of(config: Config) -> IngestSettings:
    if config.ingest is None:
        raise UserError("[ingest]: not in the config, so there is nothing to listen on. Add that line.")
    return config.ingest
