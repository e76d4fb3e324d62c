"""Sends one HTTP request, and records and times its response or its failure."""

import asyncio
import socket
import time
from collections.abc import Awaitable, Callable
from types import SimpleNamespace

import aiohttp
from aiohttp.client_proto import ResponseHandler
from yarl import URL

from sampler import Ending, Headers, Request, Response

_CONNECT_TIMEOUT = 10.0
_TIMED_CHUNKS = 4096

# Returns a connected socket. Raises OSError.
Connect = Callable[[], Awaitable[socket.socket]]


class _Clock:
    """A stopwatch that restarts once connected, since production reuses connections that are already open."""

    def __init__(self) -> None:
        self.restart()

    def restart(self) -> None:
        self._started = time.monotonic()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started


class _GivenConnector(aiohttp.BaseConnector):
    """Takes each connection from a function, whatever the URL says."""

    def __init__(self, connect: Connect) -> None:
        super().__init__(limit=0, force_close=True)
        self._connect = connect

    async def _create_connection(
        self, req: aiohttp.ClientRequest, traces: object, timeout: object
    ) -> ResponseHandler:
        try:
            _, protocol = await self._loop.create_connection(self._factory, sock=await self._connect())
        except OSError as error:
            raise aiohttp.ClientConnectorError(req.connection_key, error) from None
        return protocol


def open_session(connect: Connect | None = None) -> aiohttp.ClientSession:
    """Opens a client that remembers nothing between requests, adds nothing to them and queues none.

    With `connect`, it makes no connection of its own.
    """
    trace = aiohttp.TraceConfig()
    trace.on_connection_create_end.append(_restart_clock)
    return aiohttp.ClientSession(
        trace_configs=[trace],
        # A server that closed a kept connection just as we reused it would seem to have failed.
        connector=_GivenConnector(connect) if connect else aiohttp.TCPConnector(limit=0, force_close=True),
        cookie_jar=aiohttp.DummyCookieJar(),
        auto_decompress=False,
        skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
        max_line_size=2**16,
        max_field_size=2**16,
    )


async def exchange(
    session: aiohttp.ClientSession, base_url: str, request: Request, timeout: float, max_size: int
) -> Response:
    """Sends a request once, and reads up to `max_size` bytes of its response within `timeout` seconds.

    A failure of the server is reported in the response's `ending`. Raises ValueError for a request that HTTP
    cannot carry.
    """
    if not request.target.startswith("/"):
        raise ValueError("the target is not a path")
    status, ending, body = 0, Ending.COMPLETE, bytearray()
    headers: Headers = ()
    arrivals: list[tuple[int, float]] = []
    clock = _Clock()
    try:
        async with (
            asyncio.timeout(timeout),
            session.request(
                request.method,
                URL(str(URL(base_url)).rstrip("/") + request.target, encoded=True),
                headers=request.headers,
                data=request.body or None,
                allow_redirects=False,
                trace_request_ctx={"clock": clock},
                # Connecting gives up first, so that a server we never reached is not blamed for a timeout.
                timeout=aiohttp.ClientTimeout(connect=min(_CONNECT_TIMEOUT, timeout / 2)),
            ) as reply,
        ):
            status, headers = reply.status, tuple(reply.headers.items())
            async for chunk in reply.content.iter_any():
                body += chunk
                if len(body) > max_size:
                    del body[max_size:]
                    ending = Ending.CUT
                    break
                if len(arrivals) < _TIMED_CHUNKS:
                    arrivals.append((len(body), clock.seconds))
    except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError):
        ending = Ending.UNREACHABLE
    except TimeoutError:
        ending = Ending.TIMEOUT
    except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError):
        ending = Ending.CUT
    return Response(status, headers, bytes(body), clock.seconds, ending, tuple(arrivals))


async def _restart_clock(session: aiohttp.ClientSession, context: SimpleNamespace, event: object) -> None:
    # Only requests that `exchange` sends carry a clock.
    if context.trace_request_ctx:
        context.trace_request_ctx["clock"].restart()
