"""One seal, seen from outside: it is launched, reports what its command does, and ends."""

import asyncio
import json
import os
import socket
import sys
import threading
from collections import deque
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from shadow.core.errors import UserError
from shadow.seal.inside.plan import Event, Plan

_START_INIT = "import sys; sys.path.append(sys.argv.pop(1)); from shadow.seal.inside.init import main; main()"
_STOP_SECONDS = 5
_LONGEST_LINE = 2**16
_LOOPBACK = "localhost:"

# Takes a socket that carries one of the command's connections, and closes it in the end.
OnCall = Callable[[socket.socket], None]


class NotStarted(UserError):
    """Says why a command was not even started, as where this machine allows no seal."""


class Run:
    """One seal, from its making to the end of its command."""

    def __init__(
        self, name: str, on_call: OnCall, on_listening: Callable[[int], None], secrets: Collection[str] = ()
    ) -> None:
        self._name, self._on_call, self._on_listening, self._secrets = name, on_call, on_listening, secrets
        self.is_sealed = False
        self.address: tuple[str, int] | None = None
        self.failure = self.last_line = ""
        self._refused_at_start: deque[str] = deque(maxlen=5)
        self._one_request = threading.Lock()

    async def to_its_end(self, launcher: list[str], plan: Plan) -> int:
        """Returns the exit status. If it is cancelled, it ends the command first."""
        loop = asyncio.get_running_loop()
        self._reports, their_reports = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._requests, their_requests = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._reports.setblocking(False)
        self._requests.settimeout(_STOP_SECONDS)
        with self._reports, self._requests:
            with their_reports, their_requests:
                process = await _launch(launcher, their_reports.fileno(), their_requests.fileno())
            assert process.stdin
            assert process.stdout
            loop.add_reader(self._reports.fileno(), self._read_reports)
            printing = asyncio.create_task(self._print(process.stdout))
            try:
                process.stdin.write(json.dumps(asdict(plan)).encode())
                process.stdin.close()
                status = await process.wait()
                await printing
                self._read_reports()
                return status
            finally:
                loop.remove_reader(self._reports.fileno())
                self._reports.close()
                with suppress(TimeoutError):
                    await asyncio.wait_for(process.wait(), _STOP_SECONDS)
                printing.cancel()

    def new_socket(self, family: socket.AddressFamily) -> socket.socket:
        """Returns a TCP socket of the seal's own network. Raises OSError."""
        with self._one_request:
            self._requests.send(bytes([family]))
            _, made = _receive(self._requests)
        if made is None:
            raise ConnectionRefusedError
        return made

    def ending(self, status: int) -> UserError:
        """Says why the command ended, and what to do about it."""
        if self.failure and self.address:
            return UserError(f"{self.failure}.")
        if self.failure:
            return NotStarted(f"its command cannot be run: {self.failure}. Check the command, and PATH.")
        said = f", after it printed: {self.last_line.rstrip('.')}" if self.last_line else ""
        account = f"its command exited with status {status}{said}."
        if self._refused_at_start and not self.address:
            account += f" It could not reach {', '.join(self._refused_at_start)} from its seal."
        return UserError(f"{account} See docs/sealing.md#when-it-does-not-start.")

    def _read_reports(self) -> None:
        with suppress(BlockingIOError, ConnectionError):
            while True:
                report, connection = _receive(self._reports)
                if not report:
                    asyncio.get_running_loop().remove_reader(self._reports.fileno())
                    return
                event, _, text = report.partition(" ")
                if connection:
                    self._on_call(connection)
                else:
                    self._note(Event(event), text)

    def _note(self, event: Event, text: str) -> None:
        if event is Event.SEALED:
            self.is_sealed = True
        elif event is Event.FAILED:
            self.failure = text
        elif event is Event.LISTENING:
            host, _, port = text.rpartition(":")
            self.address = host, int(port)
            self._on_listening(int(port))
        elif event is Event.REFUSED:
            self._note_refusal(text)

    def _note_refusal(self, destination: str) -> None:
        """Tells the gateway of a connection that the kernel refused, so that it is listed."""
        if not self.address and destination not in self._refused_at_start:
            self._refused_at_start.append(destination)
        # While it starts, a command may be waiting for a child of its own. Its own port is Shadow's to try.
        if destination.startswith(_LOOPBACK) and (
            not self.address or destination.endswith(f":{self.address[1]}")
        ):
            return
        ours, theirs = socket.socketpair()
        with ours:
            ours.sendall(f"REFUSED {destination}\r\n".encode())
        self._on_call(theirs)

    async def _print(self, output: asyncio.StreamReader) -> None:
        """Passes what the command prints to standard error, under its name."""
        while not output.at_eof():
            # A line over the limit is dropped.
            with suppress(ValueError, OSError):
                line = (await output.readline()).decode(errors="replace").rstrip()
                for secret in self._secrets:
                    line = line.replace(secret, "[secret]")
                if line:
                    self.last_line = line[:300]
                if line and self.is_sealed:
                    print(f"{self._name} | {line}", file=sys.stderr, flush=True)


async def _launch(launcher: list[str], *descriptors: int) -> asyncio.subprocess.Process:
    packages = str(Path(__file__).parents[2])
    return await asyncio.create_subprocess_exec(
        *launcher,
        *(sys.executable, "-I", "-S", "-c", _START_INIT, packages, *map(str, descriptors)),
        env={"LD_LIBRARY_PATH": os.environ.get("LD_LIBRARY_PATH", "")},
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
        limit=_LONGEST_LINE,
        pass_fds=descriptors,
        # Ctrl-C is for Shadow, which then ends the command in its turn.
        start_new_session=True,
    )


def _receive(channel: socket.socket) -> tuple[str, socket.socket | None]:
    message, descriptors, _, _ = socket.recv_fds(channel, 4096, 1)
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    return message.decode(errors="replace"), socket.socket(fileno=descriptors[0]) if descriptors else None
