"""Tries each connection in a config. None of them makes an agent run."""

import asyncio
from collections.abc import Awaitable
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import UTC, datetime

import aiohttp

from judges import JudgeSettings, Panel, retirement_date
from sampler.queue import Queue, QueueUnavailable, open_queue, open_tool_queue
from sampler.tools import ToolSettings
from shadow.candidates.factory import open_candidate
from shadow.config import Config
from shadow.config.candidates import CandidateSettings
from shadow.core.errors import UserError
from shadow.core.sockets import bind
from shadow.formats.prices import Prices
from shadow.formats.reader import Reader
from shadow.gate.status import unsampled_routes
from shadow.ingest.admission import token_of
from shadow.reports.unsampled import unsampled_advice
from shadow.runtime.client import connect
from shadow.seal.seals import Seals
from shadow.server.guard import Guard
from stats.store import StoreBusy, StoreError, open_store

_TIMEOUT = aiohttp.ClientTimeout(total=10)


@dataclass(frozen=True, slots=True)
class Check:
    name: str
    ok: bool
    detail: str


async def check_all(config: Config) -> list[Check]:
    panel = config.build_panel()
    running = await _answers(f"{config.server.local_url}/api/v1/status") in (200, 401)
    checks = await asyncio.gather(
        _attempt("production", _production(config)),
        *(
            _attempt(f"candidate {candidate.name}", _candidate(candidate, config))
            for candidate in config.candidates
        ),
        *(_attempt(f"tools {server.name}", _tools(server)) for server in config.tools),
        _attempt("queue", _queue(open_queue(config.queue, config.data_dir))),
        *(
            [_attempt("tool queue", _queue(open_tool_queue(config.queue, config.data_dir)))]
            if config.tools
            else []
        ),
        _attempt("store", _store(config)),
        _attempt("listeners", _listeners(config, running)),
    )
    return [*checks, *await _judges(config, panel), *await _routes(config, running)]


async def _attempt(name: str, check: Awaitable[str]) -> Check:
    try:
        return Check(name, True, await check)
    except (UserError, QueueUnavailable, OSError) as problem:
        return Check(name, False, str(problem))


async def _answers(url: str) -> int | None:
    try:
        async with aiohttp.request("HEAD", url, timeout=_TIMEOUT, allow_redirects=False) as response:
            return response.status
    except (aiohttp.ClientError, TimeoutError):
        return None


async def _production(config: Config) -> str:
    url = config.production.url
    if not url and config.ingest:
        return f"no proxy: samples come to http://{config.ingest.listen}"
    if not url:
        raise UserError("production.url is not set. `shadow init` writes a config to fill in.")
    if await _answers(url) is None:
        raise UserError(
            f"Nothing answers at {url}. Start the agent, or check production.url and its certificate."
        )
    return f"{url} answers"


async def _candidate(settings: CandidateSettings, config: Config) -> str:
    async with (
        Seals(config) as seals,
        open_candidate(settings, Reader(), Prices({}), seals=seals) as candidate,
    ):
        await candidate.clearance.require()
        if problem := await candidate.check():
            raise UserError(problem.removeprefix(f"candidate {settings.name}: "))
    if settings.command:
        return "its command starts in a seal, and answers"
    if settings.url or settings.model:
        return f"{settings.url or settings.model} answers"
    return "it keeps each request's model, so none was called"


async def _tools(settings: ToolSettings) -> str:
    reads = sum(call.effect == "read" for call in settings.calls.values())
    if settings.stdio:
        return f"each side starts its own, behind shadow-mcp. Declared reads: {reads}"
    if await _answers(settings.url) is None:
        raise UserError(f"Nothing answers at {settings.url}. Start the tool server, or check its url.")
    return f"{settings.url} answers. Declared reads: {reads}"


async def _queue(queue: Queue) -> str:
    async with queue:
        return await queue.check()


async def _store(config: Config) -> str:
    try:
        async with open_store(config.store, config.data_dir) as store:
            return await store.check()
    except StoreBusy:
        return "embedded, and open in a running Shadow"
    except StoreError as error:
        fix = f" Check store.url, store.user and {config.store.password_env}, and that the database exists."
        raise UserError(str(error) + (fix if config.store.url else "")) from None


async def _listeners(config: Config, running: bool) -> str:
    Guard.from_settings(config.server)
    if config.ingest:
        token_of(config.ingest)
    if running:
        return "in use by a running Shadow"
    addresses = {}
    if config.production.url or not config.ingest:
        addresses = {"proxy.listen": config.proxy.listen, "proxy.admin_listen": config.proxy.admin_listen}
    if config.ingest:
        addresses["ingest.listen"] = config.ingest.listen
    addresses["server.listen"] = config.server.listen
    for tool in config.tools:
        addresses[f"tools {tool.name}: record_listen"] = tool.record_listen
        if tool.replay_listen:
            addresses[f"tools {tool.name}: replay_listen"] = tool.replay_listen
    with ExitStack() as held:
        for key, address in addresses.items():
            held.enter_context(bind(key, address))
    return f"{', '.join(addresses.values())} are free"


async def _routes(config: Config, running: bool) -> list[Check]:
    """Lists the routes that the proxies did not sample. That is no failure, since most are not an agent's."""
    try:
        if running:
            async with connect(config) as api:
                routes = (await api.status()).unsampled_routes
        else:
            async with open_store(config.store, config.data_dir) as store:
                routes = await unsampled_routes(store, config)
    except (UserError, StoreError, OSError):
        # The store has a check of its own, and a server's status may need a token that this shell lacks.
        return []
    return [Check("routes", True, unsampled_advice(routes, config))] if routes else []


async def _judges(config: Config, panel: Panel) -> list[Check]:
    if not config.judges and not config.graders:
        return [
            Check("judges", not config.candidates, "There is no judge or grader, so nothing can be promoted.")
        ]
    problems = dict(await panel.check())
    return [judge_check(settings, problems[settings.name]) for settings in config.judges]


def judge_check(settings: JudgeSettings, problem: str | None) -> Check:
    name, detail = f"judge {settings.name}", problem or "scored a test answer"
    retires = retirement_date(settings.model)
    if retires is None:
        return Check(name, problem is None, detail)
    if retires <= datetime.now(UTC).date():
        notice = f"litellm lists {settings.model} as retired since {retires}. Name a current model."
        # Behind an api_base, the name may be a gateway's alias for another model.
        ok = problem is None and settings.api_base is not None
    else:
        notice = f"litellm lists {settings.model} for retirement on {retires}."
        ok = problem is None
    return Check(name, ok, f"{detail.rstrip('.')}. {notice}")
