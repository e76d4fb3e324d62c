"""The seals of one evaluator, with their gateways. They outlast a reload that does not change them."""

import asyncio
import socket
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager
from typing import Self

from shadow.config import Config
from shadow.config.candidates import CandidateSettings
from shadow.seal.handshake import Terms
from shadow.seal.process import SealedProcess
from shadow.seal.remote import RemoteSeal
from shadow.seal.surroundings import plan_for
from shadow.tools.sealed import SealedGateway

_DEFINING_KEYS = {"url", "command", "version", "port", "env", "pass_env", "hide", "allow", "stand_ins"}


def terms_of(gateway: SealedGateway) -> Terms:
    return Terms(gateway.ca_pem.decode(), sorted({port for _, port in gateway.destinations()}))


class Seal:
    """One candidate's seal: a command that Shadow starts, or a `shadow seal` at its url."""

    def __init__(self, settings: CandidateSettings, config: Config, gateway: SealedGateway) -> None:
        self.definition = settings.model_dump(include=_DEFINING_KEYS), terms_of(gateway).ports
        self._inner: SealedProcess | RemoteSeal
        if settings.command:
            self._inner = SealedProcess(
                settings.name,
                lambda: plan_for(settings, config, terms_of(gateway)),
                gateway.accept,
                settings.secrets,
            )
        else:
            self._inner = RemoteSeal(settings.url, terms_of(gateway), gateway.accept)
        self._users = 0
        self._is_retired = asyncio.Event()
        self._is_idle = asyncio.Event()
        self._is_idle.set()

    async def run(self) -> None:
        """Runs until it is cancelled, or until it is retired and its last replay has ended."""
        async with asyncio.TaskGroup() as tasks:
            keeper = tasks.create_task(self._inner.keep_alive())
            await self._is_retired.wait()
            await self._is_idle.wait()
            keeper.cancel()

    @property
    def is_retired(self) -> bool:
        return self._is_retired.is_set()

    def retire(self) -> None:
        self._is_retired.set()

    async def is_there(self) -> bool:
        """Returns whether the seal itself is still there, whatever has become of its command."""
        return isinstance(self._inner, SealedProcess) or await self._inner.is_there()

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Keeps a reload from ending the command while the block runs."""
        self._users += 1
        self._is_idle.clear()
        try:
            yield
        finally:
            self._users -= 1
            if not self._users:
                self._is_idle.set()

    async def listening(self) -> None:
        """Waits while the command starts. Raises UserError if it does not listen."""
        await self._inner.listening()

    async def connect(self) -> socket.socket:
        """Returns a connection to the command. Any thread's event loop may call it. Raises OSError."""
        return await self._inner.connect()


class Seals:
    """Open it with `async with`. Leaving the block ends every command that it started."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._gateways: dict[str, SealedGateway] = {}
        self._seals: dict[str, Seal] = {}
        self._running: set[asyncio.Task[None]] = set()
        self._stack = AsyncExitStack()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for task in self._running:
            task.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)
        await self._stack.aclose()

    def reload(self, config: Config) -> None:
        """Takes up a new config, and retires the seals of the candidates that have left it or moved."""
        self._config = config
        staying = {(candidate.name, candidate.url, candidate.command) for candidate in config.candidates}
        for name, seal in list(self._seals.items()):
            keys, _ = seal.definition
            if (name, keys["url"], keys["command"]) not in staying:
                self._seals.pop(name).retire()

    async def gateway(self, settings: CandidateSettings) -> SealedGateway:
        """Returns the candidate's gateway, with these settings. Raises UserError."""
        if gateway := self._gateways.get(settings.name):
            gateway.reload(settings, self._config)
        else:
            gateway = await self._stack.enter_async_context(SealedGateway(settings, self._config))
            self._gateways[settings.name] = gateway
        return gateway

    def seal(self, settings: CandidateSettings, gateway: SealedGateway) -> Seal:
        """Returns the candidate's seal. One that these settings would not have made is replaced."""
        seal, former = Seal(settings, self._config, gateway), self._seals.get(settings.name)
        if former and former.definition == seal.definition:
            return former
        if former:
            former.retire()
        self._seals[settings.name] = seal
        task = asyncio.create_task(seal.run())
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        return seal
