"""What the server does unasked."""

import asyncio
import time
from collections.abc import Awaitable, Callable

import structlog

from shadow.evaluator.ledger import patiently
from shadow.server.backend import Backend
from stats.store.engine import StoreError

log = structlog.get_logger()


async def run(backend: Backend) -> None:
    await patiently(StoreError, backend.store.apply_retention)
    await asyncio.gather(_repeat(backend, backend.gates.refresh))


async def _repeat(backend: Backend, work: Callable[[], Awaitable[None]]) -> None:
    """One bad round must not end the loop, nor a slow one take more than a fifth of the time."""
    while True:
        began = time.monotonic()
        try:
            await work()
        except StoreError as error:
            log.warning("store_unavailable", error=str(error))
        except Exception:
            log.exception("round_failed")
        await asyncio.sleep(max(backend.config.server.interval, min(30, 4 * (time.monotonic() - began))))
