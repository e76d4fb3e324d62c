"""The server's background loops: retention, verdicts, alert checks, pages and the dead man's ping."""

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
    """Run the loops until cancelled. No loop waits for another, so pages go out while the store hangs."""
    alerts, settings = backend.alerts, backend.config.alerts
    for address in filter(None, [*settings.receivers, settings.dead_man]):
        for variable in unset(address):
            log.error("cannot_page", error=f"{variable} is not set in the server's environment")

    def long_pause(took: float) -> float:
        """Return a pause that keeps slow rounds to a fifth of the time, unless they are very slow."""
        return max(backend.config.server.interval, min(30, 4 * took))

    def short_pause(_: float) -> float:
        return min(backend.config.server.interval, 1)

    try:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(retry_forever(StoreError, backend.store.apply_retention))
            tasks.create_task(_repeat(lambda _: backend.gates.refresh(), long_pause))
            tasks.create_task(_repeat(alerts.check, long_pause))
            tasks.create_task(_repeat(alerts.notify, short_pause))
            tasks.create_task(_repeat(alerts.ping, short_pause))
    finally:
        await alerts.close()


async def _repeat(work: Callable[[datetime], Awaitable[None]], pause: Callable[[float], float]) -> None:
    """Call `work` forever, and log its errors, since one bad round must not end the loop.

    `pause` takes the seconds that a round took, and returns the seconds to wait before the next.
    """
    while True:
        began = time.monotonic()
        try:
            await work(datetime.now(UTC))
        except StoreError as error:
            log.warning("store_unavailable", error=str(error))
        except Exception:
            log.exception("round_failed")
        await asyncio.sleep(pause(time.monotonic() - began))
