"""An HTTP client on a thread of its own.

Judging can hold up the evaluator's event loop for a second. Timed on that loop, a candidate would be
charged with the wait, and production never is.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import Future
from contextlib import asynccontextmanager
from threading import Thread

import aiohttp
import uvloop

from sampler import Request, Response
from shadow.core.http import Connect, exchange, open_session

TimedClient = Callable[[Request, float], Awaitable[Response]]


@asynccontextmanager
async def open_timed_client(
    base_url: str, max_size: int, connect: Connect | None = None
) -> AsyncIterator[TimedClient]:
    """Gives `exchange` for one server: a function of a request and a timeout."""
    opened: Future[tuple[asyncio.AbstractEventLoop, aiohttp.ClientSession]] = Future()
    closing: Future[None] = Future()

    async def hold() -> None:
        async with open_session(connect) as session:
            opened.set_result((asyncio.get_running_loop(), session))
            await asyncio.wrap_future(closing)

    def send(request: Request, timeout: float) -> Awaitable[Response]:
        work = exchange(session, base_url, request, timeout, max_size)
        return asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, loop))

    thread = Thread(target=uvloop.run, args=(hold(),), name="timed-client", daemon=True)
    thread.start()
    try:
        loop, session = await asyncio.shield(asyncio.wrap_future(opened))
        yield send
    finally:
        closing.set_result(None)
        await asyncio.to_thread(thread.join)
