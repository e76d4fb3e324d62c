"""One sealed candidate's gateway, on a thread of its own.

Judging can hold up the evaluator's event loop for a second. Served on that loop, the candidate's calls to its
model would wait, and it would be charged with the delay.
"""

import asyncio
import secrets
import socket
from collections.abc import Coroutine
from concurrent.futures import Future
from contextlib import AsyncExitStack
from pathlib import Path
from threading import Thread
from typing import Any, Self, TypeVar

import uvloop

from judges import Step
from sampler import Response
from shadow.config import Config
from shadow.config.candidates import CandidateSettings
from shadow.config.reach import Destination
from shadow.core.http import open_session
from shadow.core.origins import is_loopback
from shadow.core.sockets import bind
from shadow.storage.refused_routes import Tried
from shadow.tools.replays import Replay, Send
from shadow.tools.sealed.allowance import open_upstream
from shadow.tools.sealed.authority import Authority, lasting_secret
from shadow.tools.sealed.connections import Connections
from shadow.tools.sealed.proxy import Proxy
from shadow.tools.sealed.routing import Routing
from shadow.tools.tried import TriedRoutes

T = TypeVar("T")

_ACCEPT_PAUSE = 0.1


class SealedGateway:
    """Open it with `async with`, which raises UserError if `gateway_listen` is taken."""

    def __init__(self, settings: CandidateSettings, config: Config) -> None:
        self._settings, self._config = settings, config
        # A candidate at a URL outlives this process, and must trust the next one too.
        secret = lasting_secret(config.data_dir) if settings.url else secrets.token_bytes(32)
        self._authority, self._tried = Authority(secret), TriedRoutes()
        self._tasks: set[asyncio.Task[None]] = set()
        self._exits = AsyncExitStack()

    async def __aenter__(self) -> Self:
        opened: Future[None] = Future()
        closing: Future[None] = Future()
        thread = Thread(target=uvloop.run, args=(self._run(opened, closing),), name="gateway", daemon=True)
        async with AsyncExitStack() as exits:
            thread.start()
            exits.push_async_callback(asyncio.to_thread, thread.join)
            exits.callback(closing.set_result, None)
            await asyncio.shield(asyncio.wrap_future(opened))
            if address := self._settings.gateway_listen:
                listener = bind(f"candidate {self._settings.name}: gateway_listen", address)
                self._start(self._accept_all(listener))
            self._exits = exits.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._exits.aclose()

    @property
    def ca_pem(self) -> bytes:
        """The authorities that the candidate must trust, for a year from now."""
        return self._authority.bundle()

    @property
    def replays(self) -> Self:
        """What plays this candidate's replays, in place of the shared `Replays`."""
        return self

    def destinations(self) -> list[Destination]:
        """Returns every host and port that the config names for this candidate."""
        return Routing(self._settings, self._config.tools).destinations()

    def tried(self) -> list[Tried]:
        """Returns the calls that have been refused since it opened."""
        return self._tried.all()

    def reload(self, settings: CandidateSettings, config: Config) -> None:
        """Takes up a new config, except for `gateway_listen`."""
        self._settings, self._config = settings, config
        self._loop.call_soon_threadsafe(self._proxy.configure, settings, config)

    def accept(self, client: socket.socket) -> None:
        """Takes over one of the candidate's connections. No event loop may be watching the socket."""
        self._start(self._connections.serve(client))

    async def listen_unix(self, path: Path) -> None:
        """Takes connections on a Unix socket, until the gateway closes."""
        self._start(self._accept_all(socket.create_server(str(path), family=socket.AF_UNIX)))

    async def play(self, replay: Replay, send: Send) -> tuple[Response, tuple[Step, ...]]:
        callers_loop = asyncio.get_running_loop()

        async def send_there(replay_id: str) -> Response:
            return await send(replay_id)

        async def send_from_callers_loop(replay_id: str) -> Response:
            return await _run_on(callers_loop, send_there(replay_id))

        return await _run_on(self._loop, self._proxy.ties.play(replay, send_from_callers_loop))

    async def _run(self, opened: Future[None], closing: Future[None]) -> None:
        self._loop = asyncio.get_running_loop()
        async with open_upstream() as upstream, open_session() as tools:
            proxy = self._proxy = Proxy(self._authority, self._tried, upstream, tools)
            proxy.configure(self._settings, self._config)
            self._connections = Connections(
                self._authority, proxy.handle, proxy.is_declared, proxy.refuse_connection
            )
            opened.set_result(None)
            await asyncio.wrap_future(closing)
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)
            self._connections.abort_all()
            await asyncio.sleep(0)

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        """Starts a task on the gateway's loop, from any thread."""

        def start() -> None:
            task = self._loop.create_task(work)
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

        self._loop.call_soon_threadsafe(start)

    async def _accept_all(self, listener: socket.socket) -> None:
        listener.setblocking(False)
        with listener:
            while True:
                try:
                    client, peer = await self._loop.sock_accept(listener)
                except OSError:
                    # Files may run out for a moment.
                    await asyncio.sleep(_ACCEPT_PAUSE)
                    continue
                is_local = listener.family is socket.AF_UNIX or is_loopback(peer[0])
                self._start(self._connections.serve(client, is_local=is_local))


async def _run_on(loop: asyncio.AbstractEventLoop, work: Coroutine[Any, Any, T]) -> T:
    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, loop))
