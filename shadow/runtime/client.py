"""Connects a command to the running server, or to a temporary one in its own process if none runs."""

import asyncio
import os
import secrets
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

import aiohttp

from shadow.config import Config
from shadow.core.errors import Unavailable
from shadow.core.listening import listening
from shadow.runtime.api import Api

_PROBE_TIMEOUT = aiohttp.ClientTimeout(total=10)
# A server that is starting opens the embedded store a little before it answers, so connecting retries.
_ATTEMPTS, _PAUSE_SECONDS = 60, 0.5


@asynccontextmanager
async def connect(config: Config) -> AsyncIterator[Api]:
    """Yield a client of the server's API. Raises Unavailable if no server answers and none can be started.

    Leave the block soon: with no server running it holds the embedded store, and `shadow run` waits for that.
    """
    settings = config.server
    token = os.environ.get(settings.token_env) or os.environ.get(settings.read_token_env)
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    async with aiohttp.ClientSession(headers=headers) as session, AsyncExitStack() as stack:
        for _ in range(_ATTEMPTS):
            url = await _running_server(session, config) or await _temporary_server(stack, session, config)
            if url:
                yield Api(session, url)
                return
            await asyncio.sleep(_PAUSE_SECONDS)
        raise Unavailable(
            f"server.listen: nothing answers at {settings.listen}, yet another process has "
            f"{config.data_dir} open. Use the config that it was started with."
        )


async def _running_server(session: aiohttp.ClientSession, config: Config) -> str | None:
    """Return the first of the server's URLs that passes a health check, or None."""
    for url in dict.fromkeys([config.server.local_url, config.server.url]):
        try:
            async with session.get(f"{url}/healthz", timeout=_PROBE_TIMEOUT) as response:
                if response.ok:
                    return url
        except (aiohttp.ClientError, TimeoutError):
            continue
    return None


async def _temporary_server(
    stack: AsyncExitStack, session: aiohttp.ClientSession, config: Config
) -> str | None:
    """Start a server on loopback and return its URL, or None if another process holds the store.

    The server gets a random token, which is also set on `session`.
    """
    from shadow.server.app import build_app
    from shadow.server.backend import Backend
    from shadow.server.guard import Access, Guard
    from stats.store import StoreBusy, StoreError, open_store

    if not config.store.url and not config.data_dir.is_dir():
        raise Unavailable(
            f"Nothing answers at {config.server.url} and {config.data_dir} is absent. Start `shadow run`."
        )
    try:
        store = await stack.enter_async_context(open_store(config.store, config.data_dir))
        await store.check()
    except StoreBusy:
        return None
    except StoreError as error:
        raise Unavailable(str(error)) from None
    token = secrets.token_urlsafe()
    session.headers["Authorization"] = f"Bearer {token}"
    app = build_app(Backend(config, store), Guard({Access.FULL: token}))
    return await stack.enter_async_context(listening(app, "127.0.0.1:0", "server"))
