"""Keeps the two processes of `shadow run` alive. Neither's crash touches the other."""

import asyncio
import signal
import sys
import time
from collections.abc import Sequence
from contextlib import suppress

import structlog

log = structlog.get_logger()

_BAD_USAGE = 2
_FIRST_PAUSE, _LONGEST_PAUSE = 0.2, 15.0


class Child:
    """A `shadow` command that is started again whenever it ends."""

    def __init__(self, *arguments: str) -> None:
        self._arguments = arguments
        self._process: asyncio.subprocess.Process | None = None

    async def keep_alive(self) -> None:
        """Returns only if the very first start is refused, for a cause that the child has printed."""
        pause = _FIRST_PAUSE
        while True:
            first, began = self._process is None, time.monotonic()
            # -P: a folder of the user's named like one of our packages must not stand in for it.
            self._process = await asyncio.create_subprocess_exec(
                sys.executable, "-P", "-m", "shadow", *self._arguments
            )
            status = await self._process.wait()
            if first and status == _BAD_USAGE:
                return
            pause = (
                _FIRST_PAUSE if time.monotonic() - began > _LONGEST_PAUSE else min(2 * pause, _LONGEST_PAUSE)
            )
            await asyncio.sleep(pause)
            log.error("restarting", command=" ".join(self._arguments), status=status)

    def signal(self, number: int) -> None:
        if self._process:
            with suppress(ProcessLookupError):
                self._process.send_signal(number)

    async def stop(self) -> None:
        self.signal(signal.SIGTERM)
        if self._process:
            await self._process.wait()


async def supervise(children: Sequence[Child]) -> int:
    """Runs until SIGTERM or SIGINT, passing SIGHUP on, then stops each child in turn. Gives the status."""
    loop, stop = asyncio.get_running_loop(), asyncio.Event()

    def reload() -> None:
        for child in children:
            child.signal(signal.SIGHUP)

    loop.add_signal_handler(signal.SIGHUP, reload)
    loop.add_signal_handler(signal.SIGTERM, stop.set)
    loop.add_signal_handler(signal.SIGINT, stop.set)
    tasks = [
        asyncio.ensure_future(work) for work in (stop.wait(), *(child.keep_alive() for child in children))
    ]
    await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    for task in tasks:
        task.cancel()
    for child in children:
        await child.stop()
    return 0 if stop.is_set() else _BAD_USAGE
