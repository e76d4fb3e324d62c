"""How a command reaches the results: through the running server, or through one of its own when none runs."""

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

_PROBE = aiohttp.ClientTimeout(total=10)
# A server that is starting holds the embedded store a little before it answers.
_ATTEMPTS, _PAUSE = 60, 0.5


@asynccontextmanager
async def connect(config: Config) -> AsyncIterator[Api]:
    """Keep it short: with no server running, this holds the embedded store, and `shadow run` waits for it."""
    settings = config.server
    token = os.environ.get(settings.token_env) or os.environ.get(settings.read_token_env)
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    async with aiohttp.ClientSession(headers=headers) as session, AsyncExitStack() as stack:
        for _ in range(_ATTEMPTS):
            if url := await _running_server(session, config) or await _own_server(stack, session, config):
                yield Api(session, url)
                return
            await asyncio.sleep(_PAUSE)
        raise Unavailable(
            f"server.listen: nothing answers at {settings.listen}, yet another process has "
            f"{config.data_dir} open. Use the config that it was started with."
        )


async def _running_server(session: aiohttp.ClientSession, config: Config) -> str | None:
    for url in dict.fromkeys([config.server.local_url, config.server.url]):
        try:
            async with session.get(f"{url}/healthz", timeout=_PROBE) as response:
                if response.ok:
                    return url
        except (aiohttp.ClientError, TimeoutError):
            continue
    return None


async def _own_server(stack: AsyncExitStack, session: aiohttp.ClientSession, config: Config) -> str | None:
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
