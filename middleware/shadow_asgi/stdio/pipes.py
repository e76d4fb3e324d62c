"""Starts the server, and moves lines between it and the client on this process's stdin and stdout."""

import json
import signal
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import IO, Protocol

Address = tuple[str, int]


class Side(Protocol):
    """Decides what becomes of each line. The client's and the server's come on different threads."""

    def from_client(self, line: bytes) -> None: ...

    def from_server(self, line: bytes) -> None: ...

    def finish(self) -> None:
        """Is called once the server has exited."""


class Pipes:
    """Building one starts the server, or raises OSError. Any thread may write to either end."""

    def __init__(self, command: Sequence[str]) -> None:
        self._server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self._server.stdin
        assert self._server.stdout
        self._server_input, self._server_output = self._server.stdin, self._server.stdout
        self._server_lock, self._client_lock = threading.Lock(), threading.Lock()

    def to_server(self, line: bytes) -> None:
        with self._server_lock:
            _write(self._server_input, line)

    def to_client(self, line: bytes) -> None:
        with self._client_lock:
            _write(sys.stdout.buffer, line)

    def relay(self, side: Side) -> int:
        """Hands every line to `side` until the server exits, and returns its status as a shell would."""
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda received, _: self._server.send_signal(received))
        threading.Thread(target=self._read_client, args=(side,), daemon=True).start()
        for line in self._server_output:
            side.from_server(line)
        status = self._server.wait()
        side.finish()
        return status if status >= 0 else 128 - status

    def _read_client(self, side: Side) -> None:
        try:
            for line in sys.stdin.buffer:
                side.from_client(line)
        finally:
            with self._server_lock, suppress(OSError):
                self._server_input.close()


def _write(pipe: IO[bytes], line: bytes) -> None:
    """Writes a line, unless the reader has gone."""
    with suppress(OSError, ValueError):
        pipe.write(line)
        pipe.flush()


def encode(message: object) -> bytes:
    return json.dumps(message).encode() + b"\n"
