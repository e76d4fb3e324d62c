"""The process behind `shadow ingest`."""

import asyncio
import signal
from collections.abc import Callable

import structlog
import uvloop

from sampler.queue import open_queue
from shadow.config import Config
from shadow.core.errors import UserError
from shadow.ingest.listener import Listener

log = structlog.get_logger()


def run_listener(load: Callable[[], Config]) -> None:
    """Serves until SIGTERM or SIGINT. SIGHUP calls `load` again. Raises UserError if it cannot start."""
    uvloop.run(_run(load))


async def _run(load: Callable[[], Config]) -> None:
    signals: asyncio.Queue[int] = asyncio.Queue()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, signals.put_nowait, number)
    config = load()
    async with open_queue(config.queue, config.data_dir) as queue:
        listener = Listener(config, queue)
        async with listener.serving() as url:
            log.info("listener ready", url=url, rate=config.sampling.rate)
            while await signals.get() == signal.SIGHUP:
                try:
                    listener.configure(load())
                except UserError as error:
                    log.error("reload_refused", error=str(error))
                else:
                    log.info("reloaded")
