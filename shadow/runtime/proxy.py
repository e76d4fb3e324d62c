"""Runs the proxy's processes: its listeners, workers, signals and admin port."""

import asyncio
import gc
import multiprocessing
import os
import resource
import signal
import time
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from functools import partial
from multiprocessing.process import BaseProcess

import structlog
import uvloop
from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from sampler import Ceiling, Sidecar, Totals, wait_for_salt
from sampler.queue import open_link_feed, open_queue, open_tool_queue
from sampler.tools import CallTotals, Recorder
from shadow.config import Config
from shadow.core.errors import UserError
from shadow.core.sockets import bind

log = structlog.get_logger()

_TICK_SECONDS = 0.1
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)


def run_proxy(load: Callable[[], Config]) -> None:
    """Serve until SIGTERM or SIGINT. SIGHUP calls `load` again. Raises UserError if it cannot start."""
    proxy = _Proxy(load)
    if proxy.config.proxy.workers == 1:
        proxy.work(0)
    else:
        proxy.supervise()


class _Proxy:
    """The state that every worker starts from. Workers are forked, so they share sockets and counters."""

    def __init__(self, load: Callable[[], Config]) -> None:
        self._load = load
        self.config = self._read_config()
        self._stopping = self._reload_wanted = False
        self._supervisor_pid: int | None = None
        for number in (*_STOP_SIGNALS, signal.SIGHUP):
            signal.signal(number, self._note_signal)
        _raise_file_limit()
        settings = self.config.proxy
        self._traffic = bind("proxy.listen", settings.listen)
        self._admin = bind("proxy.admin_listen", settings.admin_listen)
        self._tools = {
            tool.name: bind(f"tools {tool.name}: record_listen", tool.record_listen)
            for tool in self.config.tools
        }
        self._totals = Totals(settings.workers)
        self._call_totals = CallTotals(settings.workers)
        self._ceiling = Ceiling()
        log.info(
            "proxy listening",
            listen=settings.listen,
            admin_listen=settings.admin_listen,
            production=self.config.production.url,
            rate=self.config.sampling.rate,
        )
        # Freezing spares the garbage collector from walking every imported module while requests wait.
        gc.freeze()

    def _note_signal(self, number: int, _: object) -> None:
        if number == signal.SIGHUP:
            self._reload_wanted = True
        else:
            self._stopping = True

    def _read_config(self) -> Config:
        config = self._load()
        if not config.production.url:
            raise UserError("production.url: not set, so there is nothing to relay to. Set it in the config.")
        if config.production.url.rstrip("/") == f"http://{config.proxy.listen}":
            raise UserError("production.url: this is the proxy's own address. Give production's.")
        return config

    def _reload(self) -> None:
        """Load the config again, keeping the last good one on an error. Some changes need a restart."""
        self._reload_wanted = False
        try:
            config = self._read_config()
        except Exception as error:
            log.error("config not reloaded; keeping the last good one", error=str(error))
            return
        if _fixed_at_start(config) != _fixed_at_start(self.config):
            log.warning(
                "changes to listeners, workers, data_dir, [queue] and the names of [[tools]] need a restart"
            )
        changed = {tool.name: tool for tool in config.tools}
        tools = tuple(changed.get(tool.name, tool) for tool in self.config.tools)
        self.config = config.model_copy(
            update={"queue": self.config.queue, "data_dir": self.config.data_dir, "tools": tools}
        )
        log.info("config reloaded", rate=config.sampling.rate, version=config.production.version)

    def supervise(self) -> None:
        """Keep the workers alive, and pass signals on to them."""
        self._supervisor_pid = os.getpid()
        workers = [self._fork(index) for index in range(self.config.proxy.workers)]
        while not self._stopping:
            if self._reload_wanted:
                self._reload()
                for worker in workers:
                    if worker.pid and worker.is_alive():
                        os.kill(worker.pid, signal.SIGHUP)
            for index, worker in enumerate(workers):
                if not worker.is_alive() and not self._stopping:
                    log.error("worker died; starting another", exit_status=worker.exitcode)
                    workers[index] = self._fork(index)
            time.sleep(2 * _TICK_SECONDS)
        for listener in (self._traffic, *self._tools.values()):
            listener.close()
        for worker in workers:
            worker.terminate()
        for worker in workers:
            worker.join()

    def _fork(self, index: int) -> BaseProcess:
        worker = multiprocessing.get_context("fork").Process(target=self.work, args=(index,))
        worker.start()
        return worker

    def work(self, index: int) -> None:
        """Serve as the worker with this index, and block until it is stopped."""
        uvloop.run(self._serve(index))

    async def _serve(self, index: int) -> None:
        config = self.config
        async with AsyncExitStack() as queues:
            queue = await queues.enter_async_context(open_queue(config.queue, config.data_dir))
            counters = self._totals.counters(index)
            recorder = None
            totals = [self._totals]
            if self._tools:
                call_queue = await queues.enter_async_context(open_tool_queue(config.queue, config.data_dir))
                recorder = Recorder(call_queue, self._call_totals.counters(index))
                recorder.configure(config.tools, config.proxy, config.sampling)
                await recorder.start(self._tools)
                totals.append(self._call_totals)
            sidecar = Sidecar(
                config.production,
                config.proxy,
                config.sampling,
                queue,
                counters,
                self._ceiling,
                recorder,
                load_salt=partial(wait_for_salt, config.queue, config.data_dir),
                link_feed=await queues.enter_async_context(open_link_feed(config.queue, config.data_dir)),
            )
            await sidecar.start(self._traffic)
            admin = web.AppRunner(_admin_app(sidecar, totals), access_log=None, shutdown_timeout=0.1)
            await admin.setup()
            await web.SockSite(admin, self._admin).start()
            # A worker whose supervisor was killed must not keep the port from its successor.
            while not self._stopping and self._supervisor_pid in (None, os.getppid()):
                if self._reload_wanted:
                    await asyncio.to_thread(self._reload)
                    sidecar.configure(self.config.production, self.config.proxy, self.config.sampling)
                    if recorder:
                        recorder.configure(self.config.tools, self.config.proxy, self.config.sampling)
                sidecar.publish_gauges()
                await asyncio.sleep(_TICK_SECONDS)
            log.info("proxy draining", open_requests=sidecar.relay.open_requests)
            await sidecar.stop()
            await admin.cleanup()


def _admin_app(sidecar: Sidecar, totals: list[Totals]) -> web.Application:
    async def healthz(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def readyz(_: web.Request) -> web.Response:
        if sidecar.relay.draining:
            return web.Response(status=503, text="draining\n")
        return web.Response(text="ok\n")

    async def metrics(_: web.Request) -> web.Response:
        sidecar.publish_gauges()
        body = b"".join(map(generate_latest, totals))
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    app = web.Application()
    app.add_routes([web.get("/healthz", healthz), web.get("/readyz", readyz), web.get("/metrics", metrics)])
    return app


def _fixed_at_start(config: Config) -> tuple[object, ...]:
    """Return the settings that a reload cannot change."""
    proxy, tools = config.proxy, [(tool.name, tool.record_listen) for tool in config.tools]
    return proxy.listen, proxy.admin_listen, proxy.workers, config.data_dir, config.queue, tools


def _raise_file_limit() -> None:
    """Raise the limit on open files, since a stream takes two and the usual soft limit is 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    # A negative hard limit means that there is none.
    wanted = max(soft, 65536) if hard < 0 else hard
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
