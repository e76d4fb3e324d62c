"""Runs one command: no shell, a process group of its own, a time limit and bounded output."""

import asyncio
import os
import signal
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

MAX_OUTPUT = 2**20
_MOST_QUOTED = 2000
# How long output may still take to arrive once the command has exited.
_DRAIN_SECONDS = 0.5


@dataclass(frozen=True, slots=True)
class Finished:
    """The result of a command. `status` is None if the time limit ended it.

    `stdout` holds the beginning of that stream, and `cut` says whether there was more. `stderr` holds the end
    of its stream.
    """

    status: int | None
    stdout: str
    stderr: str
    seconds: float
    cut: bool = False

    @property
    def account(self) -> str:
        """Says how the command ended, and quotes the end of its output.

        The quote is cut between words, so that redaction still recognises what it must hide.
        """
        said = f"{self.stdout.strip()}\n{self.stderr.strip()}".strip()
        if len(said) > _MOST_QUOTED:
            said = " ".join(["…", *said[-_MOST_QUOTED:].split(maxsplit=1)[1:]])
        ending = "ran out of time" if self.status is None else f"exited with status {self.status}"
        return f"{ending}: {said}" if said else ending


class _Output(asyncio.SubprocessProtocol):
    def __init__(self) -> None:
        self.stdout, self.stderr = bytearray(), bytearray()
        self.cut = False
        self.exited, self.closed = asyncio.Event(), asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 1:
            room = MAX_OUTPUT - len(self.stdout)
            self.stdout += data[:room]
            self.cut |= len(data) > room
        else:
            self.stderr += data
            del self.stderr[:-MAX_OUTPUT]

    def process_exited(self) -> None:
        self.exited.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set()


async def run(
    argv: Sequence[str],
    folder: Path,
    environment: Mapping[str, str],
    limit: float,
    stdin: str = "",
    outlive: ExitStack | None = None,
) -> Finished:
    """Runs a command for up to `limit` seconds. Raises OSError or ValueError if it cannot be started.

    Processes that the command started are killed when it ends. If it succeeds and `outlive` is given, they
    are killed when `outlive` closes instead.
    """
    started = time.monotonic()
    transport, output = await asyncio.get_running_loop().subprocess_exec(
        _Output, *argv, cwd=folder, env=environment, start_new_session=True
    )
    group = transport.get_pid()
    with ExitStack() as cleanup:
        cleanup.callback(transport.close)
        cleanup.callback(_signal, group, signal.SIGKILL)
        pipe = transport.get_pipe_transport(0)
        assert isinstance(pipe, asyncio.WriteTransport)
        pipe.write(stdin.encode(errors="replace"))
        pipe.write_eof()
        with suppress(TimeoutError):
            await asyncio.wait_for(output.exited.wait(), limit)
        status, seconds = transport.get_returncode(), time.monotonic() - started
        if outlive is not None and status == 0 and _signal(group, 0):
            outlive.push(cleanup.pop_all())
        else:
            _signal(group, signal.SIGKILL)
        with suppress(TimeoutError):
            await asyncio.wait_for(output.closed.wait(), _DRAIN_SECONDS)
    stdout = output.stdout.decode(errors="replace")
    stderr = output.stderr.decode(errors="replace")
    return Finished(status, stdout, stderr, seconds, output.cut)


def _signal(group: int, number: int) -> bool:
    """Signals a process group, and returns whether any process was there to get the signal."""
    try:
        os.killpg(group, number)
    except (ProcessLookupError, PermissionError):
        return False
    return True
