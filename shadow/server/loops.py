"""What the server does unasked."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime

import structlog

from shadow.alerts.receivers import unset
from shadow.core.retry import retry_forever
from shadow.server.backend import Backend
from stats.store import StoreError

log = structlog.get_logger()


async def run(backend: Backend) -> None:
    """No loop waits for another, so pages go out while the store hangs."""
    alerts, settings = backend.alerts, backend.config.alerts
    for address in filter(None, [*settings.receivers, settings.dead_man]):
        for variable in unset(address):
            log.error("cannot_page", error=f"{variable} is not set in the server's environment")

    def sparing(took: float) -> float:
        """Slow rounds take no more than a fifth of the time, unless they are very slow."""
        return max(backend.config.server.interval, min(30, 4 * took))

    def prompt(_: float) -> float:
        return min(backend.config.server.interval, 1)

    try:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(retry_forever(StoreError, backend.store.apply_retention))
            tasks.create_task(_repeat(lambda _: backend.gates.refresh(), sparing))
            tasks.create_task(_repeat(alerts.check, sparing))
            tasks.create_task(_repeat(alerts.notify, prompt))
            tasks.create_task(_repeat(alerts.ping, prompt))
    finally:
        await alerts.close()


async def _repeat(work: Callable[[datetime], Awaitable[None]], pause: Callable[[float], float]) -> None:
    """One bad round must not end the loop."""
    while True:
        began = time.monotonic()
        try:
            await work(datetime.now(UTC))
        except StoreError as error:
            log.warning("store_unavailable", error=str(error))
        except Exception:
            log.exception("round_failed")
        await asyncio.sleep(pause(time.monotonic() - began))
