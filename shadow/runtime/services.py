"""The process behind `shadow evaluate`, `shadow serve`, and the half of `shadow run` that does both."""

import asyncio
import signal
import time
from collections.abc import Callable
from contextlib import AsyncExitStack

import structlog
import uvloop
from aiohttp import web
from prometheus_client import disable_created_metrics
from prometheus_client.aiohttp import make_aiohttp_handler

from sampler.queue import open_queue
from shadow.config import Config
from shadow.core.errors import UserError
from shadow.core.listening import listening
from shadow.server import loops, probes
from shadow.server.app import build_app
from shadow.server.backend import Backend
from shadow.server.guard import Guard
from shadow.tools.gateway import open_gateway
from shadow.worker.consumer import Worker
from stats.store import Store, StoreBusy, StoreError, open_store

log = structlog.get_logger()

# A command may have the embedded store open for a moment.
_BUSY_SECONDS = 10
_STOP_SECONDS = 10


def run(load: Callable[[], Config], *, evaluate: bool, serve: bool) -> None:
    """Run the evaluator, the server or both until SIGTERM or SIGINT.

    SIGHUP calls `load` again, and keeps the last good config if that fails. Raises UserError if the services
    cannot start.
    """
    disable_created_metrics()  # type: ignore[no-untyped-call]
    uvloop.run(_run(load, evaluate, serve))


async def _run(load: Callable[[], Config], evaluate: bool, serve: bool) -> None:
    signals: asyncio.Queue[int] = asyncio.Queue()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, signals.put_nowait, number)
    config = load()
    config.read_prompts()
    if evaluate != serve and not config.store.url:
        raise UserError(
            "store.url: not set, and only one process can open the embedded store. Separate `evaluate` and "
            "`serve` need a ClickHouse server. Set store.url, or use `shadow run [--no-proxy]`."
        )
    async with AsyncExitStack() as stack:
        guard = Guard.from_settings(config.server) if serve else None
        store = await _open_store(stack, config)
        backend = evaluator = None
        if guard:
            backend = Backend(config, store)
            await stack.enter_async_context(
                listening(build_app(backend, guard), config.server.listen, "server.listen")
            )
            log.info("serving", url=config.server.url)
        if evaluate:
            queue = await stack.enter_async_context(open_queue(config.queue, config.data_dir))
            gateway = await stack.enter_async_context(open_gateway(config, store)) if config.tools else None
            evaluator = Worker(config, queue, store, gateway)
            address = config.evaluator.admin_listen
            if address:
                await stack.enter_async_context(listening(_admin_app(), address, "evaluator.admin_listen"))

        async with asyncio.TaskGroup() as group:
            tasks = []
            if backend:
                tasks.append(group.create_task(loops.run(backend)))
            if evaluator:
                tasks.append(group.create_task(evaluator.run()))
            while await signals.get() == signal.SIGHUP:
                await _reload(load, backend, evaluator)
            for task in tasks:
                task.cancel()
            await _await_end(tasks)


async def _await_end(cancelled: list[asyncio.Task[None]]) -> None:
    """Wait for cancelled tasks to end, and cancel every task again while any of them lingers.

    Before Python 3.12 a library's `wait_for` can swallow a cancellation.
    """
    while True:
        _, pending = await asyncio.wait(cancelled, timeout=_STOP_SECONDS)
        if not pending:
            return
        for task in asyncio.all_tasks() - {asyncio.current_task()}:
            task.cancel()


async def _open_store(stack: AsyncExitStack, config: Config) -> Store:
    """Open the store, waiting up to _BUSY_SECONDS while another process has it. Raises UserError."""
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            return await stack.enter_async_context(open_store(config.store, config.data_dir))
        except StoreError as error:
            if not isinstance(error, StoreBusy) or time.monotonic() > deadline:
                raise UserError(str(error)) from None
        await asyncio.sleep(0.2)


async def _reload(load: Callable[[], Config], backend: Backend | None, evaluator: Worker | None) -> None:
    try:
        config = load()
        config.read_prompts()
        if backend:
            backend.reload(config)
        if evaluator:
            await evaluator.reload(config)
    except UserError as error:
        log.error("reload_refused", error=str(error))
    else:
        log.info("reloaded")


def _admin_app() -> web.Application:
    app = web.Application()
    metrics = make_aiohttp_handler()
    app.add_routes(
        [web.get("/healthz", probes.alive), web.get("/readyz", probes.alive), web.get("/metrics", metrics)]
    )
    return app
