"""How a command reaches the results: through the running server, or through one of its own when none runs."""

import asyncio
import os
import secrets
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import quote

import aiohttp
from pydantic import TypeAdapter

from shadow.config import Config
from shadow.core.errors import UserError
from shadow.core.listening import listening

if TYPE_CHECKING:
    from stats.observations import Pairs

T = TypeVar("T")

_PROBE = aiohttp.ClientTimeout(total=10)
# A server that is starting holds the embedded store a little before it answers.
_ATTEMPTS, _PAUSE = 60, 0.5


class Unavailable(UserError):
    """The server or its store is away, which may pass."""


@dataclass(frozen=True, slots=True)
class Api:
    """Paths are those under /api/v1. A refusal raises UserError with the server's own words."""

    session: aiohttp.ClientSession
    url: str

    async def get(self, shape: type[T], path: str, /, **query: str | int | float | None) -> T:
        given = {name: str(value) for name, value in query.items() if value is not None}
        return TypeAdapter(shape).validate_json(await self._call("GET", path, params=given))

    async def post(self, shape: type[T], path: str, /, **body: object) -> T:
        return TypeAdapter(shape).validate_json(await self._call("POST", path, json=body))

    async def candidate(self, name: str | None) -> str:
        """The path of the named candidate, or of the only one."""
        if name is None:
            names = list(await self.get(dict[str, Any], "/candidates"))
            if not names:
                raise UserError(
                    "There is no candidate. Add [[candidates]] to the config, or run with --candidate."
                )
            if len(names) > 1:
                raise UserError(f"There are several candidates. Name one of: {', '.join(names)}.")
            name = names[0]
        return f"/candidates/{quote(name, safe='')}"

    async def _call(self, method: str, path: str, **options: Any) -> bytes:
        try:
            async with self.session.request(method, f"{self.url}/api/v1{path}", **options) as response:
                if response.ok:
                    return await response.read()
                explained = response.content_type == "application/json"
                message = (await response.json()).get("error") if explained else None
        except (aiohttp.ClientError, TimeoutError) as error:
            raise Unavailable(f"server {self.url}: {error or 'it timed out'}.") from None
        if response.status >= 500:
            raise Unavailable(message or f"server {self.url}: HTTP {response.status}.")
        raise UserError(message or f"server {self.url}: HTTP {response.status}. Is that Shadow's address?")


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


def pilot(config: Config, candidate: str | None) -> "Pairs":
    """The pairs behind a candidate's verdict, as numbers."""
    import numpy as np

    from stats.observations import Pairs

    async def fetch() -> dict[str, Any]:
        async with connect(config) as api:
            return await api.get(dict[str, Any], f"{await api.candidate(candidate)}/numbers")

    numbers = asyncio.run(fetch())
    production, other = (
        {name: np.array(values, dtype=float) for name, values in numbers[side].items()}
        for side in ("production", "candidate")
    )
    return Pairs(
        np.array(numbers["captured_at"]), np.array(numbers["sessions"], dtype=object), production, other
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
    from stats.store.client import open_store
    from stats.store.engine import StoreBusy, StoreError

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
