"""Stores the routes on which sealed candidates were refused, for `shadow status`."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import asdict

from shadow.storage.refused_routes import Tried
from shadow.worker.result_writer import ResultWriter
from stats.store import RefusedRouteRow, moment

_INTERVAL = 1


async def store_refused_routes(read: Callable[[], list[Tried]], writer: ResultWriter, boot_id: str) -> None:
    """Writes the totals that have changed, until it is cancelled."""
    stored: set[Tried] = set()
    while True:
        current, now = set(read()), moment(time.time())
        if changed := current - stored:
            await writer.write(
                [RefusedRouteRow(**asdict(tried), boot_id=boot_id, at=now) for tried in changed]
            )
        stored = current
        await asyncio.sleep(_INTERVAL)
