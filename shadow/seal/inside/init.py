"""Process 1 of a seal: it makes the seal, starts the command, and hands the command's calls to Shadow.

When it ends, the kernel ends every process in the seal. It ends when the command does, and when Shadow's end
of the `reports` socket closes, which even SIGKILL brings about.
"""

import asyncio
import json
import os
import resource
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from typing import NoReturn

from shadow.seal.inside import files, kernel, network
from shadow.seal.inside.plan import Event, Plan
from shadow.seal.inside.relay import relay

_PROXY_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy")
_GRACE_SECONDS = 3
# A command that stops listening for this long is ended, so that it is started again.
_DEAF_SECONDS = 10
# Each look has the kernel walk its whole table of connections.
_LOOK_WHILE_STARTING, _LOOK_AFTERWARDS = 0.2, 5


def main() -> NoReturn:
    """Takes the descriptors of two sockets as arguments, and the plan on standard input."""
    reports, requests = (socket.socket(fileno=int(descriptor)) for descriptor in sys.argv[1:])
    init = _Init(Plan(**json.load(sys.stdin)), reports)
    try:
        asyncio.run(init.run(requests))
    except OSError as error:
        init.report(Event.FAILED, f"{error.filename or 'listening'}: {error.strerror}")
    os._exit(1)


class _Init:
    def __init__(self, plan: Plan, reports: socket.socket) -> None:
        self._plan = plan
        self._reports = reports
        self._resolver = network.Resolver()
        self._relays: set[asyncio.Task[None]] = set()

    def report(self, event: Event, text: str = "", *descriptors: int) -> None:
        with suppress(ConnectionError):
            socket.send_fds(self._reports, [f"{event} {text}".encode(errors="replace")], descriptors)

    async def run(self, requests: socket.socket) -> None:
        """Returns once the command has stopped listening. Raises OSError if it cannot be started."""
        network.bring_up()
        files.enter(self._plan)
        proxy = await self._catch_calls()
        own = network.listeners()
        self.report(Event.SEALED)
        command = self._start(proxy)
        _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
        threading.Thread(target=_reap, args=(command,), daemon=True).start()
        threading.Thread(target=_serve_sockets, args=(requests,), daemon=True).start()
        asyncio.get_running_loop().add_reader(self._reports, self._stop, command)
        await self._watch(own)

    async def _catch_calls(self) -> str:
        """Listens wherever a call is likely to go, and returns the URL of the proxy."""
        loop = asyncio.get_running_loop()
        await loop.create_datagram_endpoint(lambda: self._resolver, (network.RESOLVER, 53))
        refusals = network.watch_refusals()
        loop.add_reader(refusals, self._note_refusal, refusals)
        for port in self._plan.caught_ports:
            await asyncio.start_server(self._on_direct_call, port=port, backlog=socket.SOMAXCONN)
        proxy = await asyncio.start_server(self._hand_over, "127.0.0.1", 0, backlog=socket.SOMAXCONN)
        return f"http://127.0.0.1:{proxy.sockets[0].getsockname()[1]}"

    def _note_refusal(self, refusals: socket.socket) -> None:
        address, port = network.refused_by(refusals.recv(128))
        host = "localhost" if address == "127.0.0.1" else self._resolver.name_of(address)
        self.report(Event.REFUSED, f"{host}:{port}")

    def _on_direct_call(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        address, port, *_ = writer.get_extra_info("sockname")
        host = "localhost" if address == "::1" else self._resolver.name_of(address)
        self._hand_over(reader, writer, f"DESTINATION {host}:{port}\r\n")

    def _hand_over(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, preface: str = ""
    ) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            ours.sendall(preface.encode())
            self.report(Event.CALLED, "", theirs.fileno())

        async def carry() -> None:
            await relay((reader, writer), await asyncio.open_connection(sock=ours))

        task = asyncio.create_task(carry())
        self._relays.add(task)
        task.add_done_callback(self._relays.discard)

    def _start(self, proxy: str) -> subprocess.Popen[bytes]:
        def confine() -> None:
            kernel.drop_privileges()
            kernel.forbid_ways_around()

        return subprocess.Popen(
            self._plan.command,
            cwd=self._plan.folder,
            env=dict.fromkeys(_PROXY_VARIABLES, proxy) | self._plan.environment,
            stdin=subprocess.DEVNULL,
            start_new_session=True,
            preexec_fn=confine,
        )

    async def _watch(self, own: list[network.Listener]) -> None:
        """Reports where the command listens, and returns once it has stopped listening there."""

        def listening_on(port: int | None) -> network.Listener | None:
            theirs = (listener for listener in network.listeners() if listener not in own)
            return next((listener for listener in theirs if port in (None, listener.port)), None)

        while not (found := listening_on(self._plan.port)):
            await asyncio.sleep(_LOOK_WHILE_STARTING)
        self.report(Event.LISTENING, f"{found.host}:{found.port}")
        deaf_for = 0
        while deaf_for < _DEAF_SECONDS:
            await asyncio.sleep(_LOOK_AFTERWARDS)
            deaf_for = 0 if listening_on(found.port) else deaf_for + _LOOK_AFTERWARDS
        self.report(Event.FAILED, f"its command stopped listening on port {found.port}")

    def _stop(self, command: subprocess.Popen[bytes]) -> None:
        loop = asyncio.get_running_loop()
        loop.remove_reader(self._reports)
        loop.call_later(_GRACE_SECONDS, os._exit, 0)
        with suppress(ProcessLookupError):
            os.killpg(command.pid, signal.SIGTERM)


def _reap(command: subprocess.Popen[bytes]) -> NoReturn:
    """Collects orphans, as process 1 must, and ends with the command."""
    while True:
        pid, status = os.wait()
        if pid == command.pid:
            code = os.waitstatus_to_exitcode(status)
            os._exit(code if code >= 0 else 128 - code)


def _serve_sockets(requests: socket.socket) -> None:
    """Answers each request, which is an address family, with a new socket.

    A socket stays in the network where it was made, so Shadow can reach the command with it from outside.
    """
    with suppress(ConnectionError):
        while family := requests.recv(1):
            with socket.socket(family[0]) as made:
                socket.send_fds(requests, [family], [made.fileno()])
