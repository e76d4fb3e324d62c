"""Starts a command in a seal, starts it again when it ends, and connects to it."""

import asyncio
import os
import shutil
import socket
import sys
import time
from collections.abc import Callable, Collection
from contextlib import suppress

import structlog

from shadow.core.errors import UserError
from shadow.seal.inside.kernel import MACHINES
from shadow.seal.inside.plan import Plan
from shadow.seal.run import NotStarted, OnCall, Run

log = structlog.get_logger()

# Each makes the namespaces, and leaves process 1 with the capabilities to furnish them.
_LAUNCHERS = {
    "bwrap": (
        "--unshare-user --unshare-net --unshare-pid --unshare-ipc --as-pid-1 --cap-add ALL --dev-bind / /"
    ),
    "unshare": "--map-current-user --keep-caps --net --pid --ipc --mount --kill-child",
}
_NEEDS = "A seal needs Linux 5.12 or later, with user namespaces allowed. See docs/sealing.md#where-it-works."
_FIRST_PAUSE, _LONGEST_PAUSE = 0.2, 15.0
_START_SECONDS = 120


class _NoSeal(Exception):
    """Raised with the reason why this machine allows no seal."""


class SealedProcess:
    """A command that runs sealed for as long as `keep_alive` does. `secrets` are masked in what it prints."""

    def __init__(
        self, name: str, plan: Callable[[], Plan], on_call: OnCall, secrets: Collection[str] = ()
    ) -> None:
        self._name, self._plan, self._on_call, self._secrets = name, plan, on_call, secrets
        self._run: Run | None = None
        # Why the latest start came to nothing.
        self.problem: UserError | None = None
        # Set while the command listens, and while it is known to fail.
        self._settled = asyncio.Event()

    async def keep_alive(self) -> None:
        """Runs until it is cancelled, with a longer pause after each quick failure."""
        pause = _FIRST_PAUSE
        while True:
            began = time.monotonic()
            problem = await self._run_once()
            if self._run and self._run.address:
                self.problem = None
                self._settled.clear()
            else:
                self.problem = problem
                self._settled.set()
            self._run = None
            log.error("candidate_not_running", candidate=self._name, error=str(problem))
            ran_for_long = time.monotonic() - began > _LONGEST_PAUSE
            pause = _FIRST_PAUSE if ran_for_long else min(2 * pause, _LONGEST_PAUSE)
            await asyncio.sleep(pause)

    async def listening(self) -> int:
        """Waits while the command starts, and returns its port. Raises UserError if it does not listen."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_START_SECONDS):
                while not (self.problem or (self._run and self._run.address)):
                    await self._settled.wait()
        if self._run and self._run.address:
            return self._run.address[1]
        self.problem = self.problem or UserError(
            f"its command did not listen within {_START_SECONDS} s. Check its command and port."
        )
        self._settled.set()
        raise UserError(str(self.problem))

    async def connect(self) -> socket.socket:
        """Returns a connection to the command. Any thread's event loop may call it. Raises OSError."""
        run = self._run
        if not (run and run.address):
            raise ConnectionRefusedError
        connection = run.new_socket(socket.AF_INET6 if ":" in run.address[0] else socket.AF_INET)
        try:
            connection.setblocking(False)
            await asyncio.get_running_loop().sock_connect(connection, run.address)
        except BaseException:
            connection.close()
            raise
        return connection

    async def _run_once(self) -> UserError:
        """Runs the command to its end, and returns why it ended."""

        def new_run() -> Run:
            self._run = Run(self._name, self._on_call, self._on_listening, self._secrets)
            return self._run

        try:
            return await _run_sealed(self._plan(), new_run)
        except _NoSeal as cause:
            return NotStarted(f"it was not started, since no seal can be made here: {cause}. {_NEEDS}")
        except UserError as error:
            return NotStarted(str(error))

    def _on_listening(self, port: int) -> None:
        self.problem = None
        self._settled.set()
        log.info("candidate_sealed", candidate=self._name, port=port)


async def why_no_seal() -> str | None:
    """Makes a seal around a command that does nothing. Returns what stood in the way, or None."""
    plan = Plan(command=["true"], folder="/", environment={}, ca_pem="")
    try:
        await _run_sealed(plan, lambda: Run("trial", socket.socket.close, lambda _: None))
    except _NoSeal as cause:
        return str(cause)
    return None


async def _run_sealed(plan: Plan, new_run: Callable[[], Run]) -> UserError:
    """Runs a command to its end, under the first launcher that can seal it. Returns why it ended."""
    if sys.platform != "linux" or os.uname().machine not in MACHINES:
        raise _NoSeal("this is not Linux on x86-64 or ARM64")
    causes = []
    for program, options in _LAUNCHERS.items():
        if path := shutil.which(program):
            run = new_run()
            status = await run.to_its_end([path, *options.split(), "--"], plan)
            if run.is_sealed:
                return run.ending(status)
            cause = run.failure or run.last_line or f"{program} exited with status {status}"
            causes.append(cause.rstrip("."))
    raise _NoSeal("; ".join(dict.fromkeys(causes)) or "neither bwrap (bubblewrap) nor unshare is on PATH")
