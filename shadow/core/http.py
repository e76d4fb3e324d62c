"""One request over HTTP and whatever comes of it, timed."""

import asyncio
import time
from types import SimpleNamespace

import aiohttp
from yarl import URL

from sampler.messages import Ending, Headers, Request, Response

_CONNECT_TIMEOUT = 10.0
_TIMED_CHUNKS = 4096


class _Clock:
    """Times an exchange from when it is connected, as production's kept connections are from the start."""

    def __init__(self) -> None:
        self.restart()

    def restart(self) -> None:
        self._started = time.monotonic()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started


async def _restart_clock(session: aiohttp.ClientSession, context: SimpleNamespace, event: object) -> None:
    # Only requests that `exchange` sends carry a clock.
    if context.trace_request_ctx:
        context.trace_request_ctx["clock"].restart()


def open_session() -> aiohttp.ClientSession:
    """A client that remembers nothing between requests, adds nothing to them and queues none of them."""
    trace = aiohttp.TraceConfig()
    trace.on_connection_create_end.append(_restart_clock)
    return aiohttp.ClientSession(
        trace_configs=[trace],
        # A server that closed a kept connection just as we reused it would seem to have failed.
        connector=aiohttp.TCPConnector(limit=0, force_close=True),
        cookie_jar=aiohttp.DummyCookieJar(),
        auto_decompress=False,
        skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
        max_line_size=2**16,
        max_field_size=2**16,
    )


async def exchange(
    session: aiohttp.ClientSession, base_url: str, request: Request, timeout: float, max_size: int
) -> Response:
    """Sends once. The server's failure is an Ending. Raises ValueError for what HTTP cannot carry."""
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
