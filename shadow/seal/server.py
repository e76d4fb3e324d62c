"""The process behind `shadow seal`: a sealed command, and the port at which an evaluator reaches it."""

import asyncio
import json
import signal
import socket
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field

import structlog

from shadow.config import Config
from shadow.config.candidates import CandidateSettings
from shadow.core.sockets import bind
from shadow.seal.handshake import Greeting, Purpose, Terms, read_greeting
from shadow.seal.inside.relay import Stream, relay
from shadow.seal.process import SealedProcess
from shadow.seal.run import NotStarted
from shadow.seal.surroundings import plan_for

log = structlog.get_logger()

_MOST_WAITING_CALLS = 1000
_LONGEST_LINE = 2**20
_TAKEN = "another evaluator or `shadow replay` is using this seal. Stop that, or start a second seal."
_NOT_ATTACHED = "`shadow seal` has only just started."
_STARTING = "its command is starting."


@dataclass(slots=True)
class _Attachment:
    """The evaluator that is the seal's gateway, and the command's calls that it has yet to take."""

    gateway: str
    writer: asyncio.StreamWriter
    calls: deque[socket.socket] = field(default_factory=deque)
    has_terms: bool = False


class SealServer:
    """Serves one evaluator at a time. While it has none, the command's calls go nowhere."""

    def __init__(self, settings: CandidateSettings, config: Config, terms: Terms) -> None:
        self._settings, self._config, self._terms = settings, config, terms
        self._attachment: _Attachment | None = None
        self._process = self._new_process()
        self._connections: set[asyncio.Task[None]] = set()

    async def run(self, port: int | None) -> None:
        """Serves on this port, or else on the command's own, until SIGTERM or SIGINT. Raises UserError."""
        serving = asyncio.create_task(self._serve(port))
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, serving.cancel)
        self._keeper = asyncio.create_task(self._process.keep_alive())
        try:
            with suppress(asyncio.CancelledError):
                await serving
        finally:
            self._keeper.cancel()
            await asyncio.wait([self._keeper])

    async def _serve(self, port: int | None) -> None:
        address = f"127.0.0.1:{port or await self._process.listening()}"
        server = await asyncio.start_server(self._accept, sock=bind("--listen", address), limit=_LONGEST_LINE)
        try:
            log.info("sealing", url=f"http://{address}")
            # A command that started and then exited is tried again, since it may need its gateway.
            while not isinstance(self._process.problem, NotStarted):
                await asyncio.sleep(0.2)
            raise self._process.problem
        finally:
            server.close()

    def _new_process(self) -> SealedProcess:
        settings, terms = self._settings, self._terms
        return SealedProcess(
            settings.name, lambda: plan_for(settings, self._config, terms), self._on_call, settings.secrets
        )

    def _on_call(self, call: socket.socket) -> None:
        if self._attachment and len(self._attachment.calls) < _MOST_WAITING_CALLS:
            self._attachment.calls.append(call)
            self._attachment.writer.write(b"\n")
        else:
            call.close()

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        # asyncio drops its own reference when the client goes, though the relay may still be ending.
        task = asyncio.create_task(self._on_connection(reader, writer))
        self._connections.add(task)
        task.add_done_callback(self._connections.discard)

    async def _on_connection(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        # A client may leave or talk nonsense at any point, and the server may be stopped.
        with suppress(
            OSError, EOFError, ValueError, TypeError, asyncio.LimitOverrunError, asyncio.CancelledError
        ):
            greeting = await read_greeting(reader)
            if isinstance(greeting, Greeting):
                await self._on_greeting(greeting, (reader, writer))
            elif greeting:
                command = await asyncio.open_connection(sock=await self._process.connect())
                command[1].write(greeting)
                await relay((reader, writer), command)
        writer.close()

    async def _on_greeting(self, greeting: Greeting, evaluator: Stream) -> None:
        attachment, writer = self._attachment, evaluator[1]
        if greeting.purpose is Purpose.PROVE:
            writer.write(greeting.reply())
        elif attachment and attachment.gateway != greeting.gateway:
            writer.write(greeting.reply(_TAKEN))
        elif greeting.purpose is Purpose.ATTACH:
            writer.write(greeting.reply())
            await self._attach(greeting.gateway, evaluator)
        elif not (attachment and attachment.has_terms):
            writer.write(greeting.reply(_NOT_ATTACHED))
        elif greeting.purpose is Purpose.TAKE_CALL and attachment.calls:
            writer.write(greeting.reply())
            await relay(evaluator, await asyncio.open_connection(sock=attachment.calls.popleft()))
        elif greeting.purpose is Purpose.REPLAY:
            try:
                command = await asyncio.open_connection(sock=await self._process.connect())
            except OSError:
                writer.write(greeting.reply(str(self._process.problem or _STARTING)))
            else:
                writer.write(greeting.reply())
                await relay(evaluator, command)

    async def _attach(self, gateway: str, evaluator: Stream) -> None:
        reader, writer = evaluator
        attachment = self._attachment = _Attachment(gateway, writer)
        try:
            self._accept_terms(Terms(**json.loads(await reader.readline())))
            attachment.has_terms = True
            log.info("evaluator_attached")
            await reader.read(1)
        finally:
            if self._attachment is attachment:
                self._attachment = None
            for call in attachment.calls:
                call.close()

    def _accept_terms(self, terms: Terms) -> None:
        """Starts the command again for a new gateway, to trust it and to drop the last one's replays."""
        if terms == self._terms:
            return
        self._keeper.cancel()
        self._terms = terms
        self._process = self._new_process()
        self._keeper = asyncio.create_task(self._process.keep_alive())
