"""Keeps the processes of `shadow run` alive. A crash of one does not affect the others."""

import asyncio
import signal
import sys
import time
from collections.abc import Sequence
from contextlib import suppress

import structlog

from shadow.seal.inside.kernel import end_with_parent

log = structlog.get_logger()

# A command exits with this status after a UserError, such as a bad config.
_BAD_USAGE = 2
_FIRST_PAUSE, _LONGEST_PAUSE = 0.2, 15.0
_NOT_EVALUATING = (
    "The evaluator and the server cannot start, for the cause above, so nothing is scored and nobody is "
    "paged. The proxy still serves, and samples wait in the queue. Shadow tries again until it is fixed."
)


class Child:
    """A `shadow` command that is started again whenever it ends.

    One that `may_outlive` this process goes on after a SIGKILL of it, as the proxy should.
    """

    def __init__(self, *arguments: str, if_refused: str = _NOT_EVALUATING, may_outlive: bool = True) -> None:
        self._arguments = arguments
        self._if_refused = if_refused
        self._before_start = end_with_parent if sys.platform == "linux" and not may_outlive else None
        self._process: asyncio.subprocess.Process | None = None

    async def keep_alive(self, *, may_give_up: bool = False) -> None:
        """Run the command, and restart it whenever it ends, with a longer pause after each quick failure.

        Returns only if `may_give_up` is set and the first start exits with _BAD_USAGE. The child prints why.
        """
        pause = _FIRST_PAUSE
        while True:
            is_first_start, began = self._process is None, time.monotonic()
            # -P keeps a user's folder from being imported in place of our package of the same name.
            self._process = await asyncio.create_subprocess_exec(
                sys.executable, "-P", "-m", "shadow", *self._arguments, preexec_fn=self._before_start
            )
            status = await self._process.wait()
            if status == _BAD_USAGE and may_give_up and is_first_start:
                return
            if status == _BAD_USAGE and not may_give_up:
                log.error("not_evaluating", error=self._if_refused)
            ran_for_long = time.monotonic() - began > _LONGEST_PAUSE
            pause = _FIRST_PAUSE if ran_for_long else min(2 * pause, _LONGEST_PAUSE)
            await asyncio.sleep(pause)
            log.error("restarting", command=" ".join(self._arguments), status=status)

    def signal(self, number: int) -> None:
        """Send a signal to the process, if it is running."""
        if self._process:
            with suppress(ProcessLookupError):
                self._process.send_signal(number)

    async def stop(self) -> None:
        """Send SIGTERM, and wait for the process to end."""
        self.signal(signal.SIGTERM)
        if self._process:
            await self._process.wait()


async def supervise(sources: Sequence[Child], services: Child) -> int:
    """Run the children until SIGTERM or SIGINT, passing SIGHUP on, and return the exit status.

    The sources are the proxy and the listener. The first ends the run if it cannot start, and nothing
    that goes wrong with another process stops it.
    """
    children = *sources, services
    loop, stop = asyncio.get_running_loop(), asyncio.Event()

    def reload() -> None:
        for child in children:
            child.signal(signal.SIGHUP)

    loop.add_signal_handler(signal.SIGHUP, reload)
    loop.add_signal_handler(signal.SIGTERM, stop.set)
    loop.add_signal_handler(signal.SIGINT, stop.set)
    first, *others = children
    work = stop.wait(), first.keep_alive(may_give_up=True), *(child.keep_alive() for child in others)
    tasks = list(map(asyncio.ensure_future, work))
    await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    for task in tasks:
        task.cancel()
    for child in children:
        await child.stop()
    return 0 if stop.is_set() else _BAD_USAGE
