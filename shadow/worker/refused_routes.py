"""Stores the routes on which sealed candidates were refused, for `shadow status`."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import asdict

from shadow.storage.refused_routes import Tried
from shadow.worker.result_writer import ResultWriter
from stats.store import RefusedRouteRow, moment

_INTERVAL = 1
# Rows expire, so those of a candidate that is still running are written again this often.
_REFRESH_SECONDS = 3600


async def store_refused_routes(read: Callable[[], list[Tried]], writer: ResultWriter, boot_id: str) -> None:
    """Writes the totals that have changed, until it is cancelled."""
    stored: set[Tried] = set()
    refresh_at = 0.0
    while True:
        if time.monotonic() > refresh_at:
            stored, refresh_at = set(), time.monotonic() + _REFRESH_SECONDS
        current, now = set(read()), moment(time.time())
        if changed := current - stored:
            await writer.write(
                [RefusedRouteRow(**asdict(tried), boot_id=boot_id, at=now) for tried in changed]
            )
        stored = current
        await asyncio.sleep(_INTERVAL)
