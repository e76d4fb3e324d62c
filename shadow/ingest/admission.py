"""Decides whether a post is read at all: who sent it, how often posts come, and how large it is."""

import asyncio
import hmac
import os
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.http import HttpProcessingError

from sampler import split_listen
from shadow.config.ingest import IngestSettings
from shadow.core.errors import UserError
from shadow.core.origins import is_cross_site, is_loopback, named_host

_READ_SECONDS = 30
# The bodies in memory at one time may add up to this many of the largest.
_BODIES_HELD = 2
_ENCODINGS = ("", "identity", "gzip", "deflate")


class Refused(Exception):
    """Nothing of a post was taken. The message names the cause and the fix."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status

    @property
    def headers(self) -> dict[str, str]:
        if self.status == 401:
            return {"WWW-Authenticate": "Bearer"}
        return {"Retry-After": "1"} if self.status in (429, 503) else {}


def token_of(settings: IngestSettings) -> str:
    """Returns the token that senders must give, if any. Raises UserError if one is needed and is not set."""
    token = os.environ.get(settings.token_env, "").strip()
    if not token and not is_loopback(split_listen(settings.listen)[0]):
        raise UserError(
            f"ingest.listen: {settings.listen} can be reached from other machines. "
            f"Set {settings.token_env} to a long random secret, or listen on 127.0.0.1."
        )
    return token


class Admission:
    """Building one raises UserError if the address needs a token and there is none."""

    def __init__(self, settings: IngestSettings) -> None:
        self.settings = settings
        self._token = token_of(settings)
        self._recent_posts = 0.0
        self._counted_at = time.monotonic()
        self._held_bytes = 0

    @asynccontextmanager
    async def body_of(self, request: web.Request) -> AsyncIterator[bytes]:
        """Yields the decompressed body, which counts against the bound on memory. Raises Refused."""
        self._check_sender(request)
        self._check_rate()
        if request.headers.get("Content-Encoding", "").lower() not in _ENCODINGS:
            raise Refused(415, "Content-Encoding: only gzip and deflate are read. Use one of them, or none.")
        self._check_size(request.content_length or 0)
        body = bytearray()
        try:
            await self._read(request, body)
            yield bytes(body)
        finally:
            self._held_bytes -= len(body)

    async def _read(self, request: web.Request, body: bytearray) -> None:
        try:
            async with asyncio.timeout(_READ_SECONDS):
                async for chunk in request.content.iter_any():
                    self._check_size(len(body) + len(chunk))
                    if self._held_bytes + len(chunk) > _BODIES_HELD * self.settings.max_body_size:
                        raise Refused(503, "The listener is busy with other posts. Send this one again.")
                    body += chunk
                    self._held_bytes += len(chunk)
        except TimeoutError:
            raise Refused(408, f"The body took over {_READ_SECONDS} seconds. Send smaller batches.") from None
        except (web.RequestPayloadError, HttpProcessingError, ConnectionError):
            raise Refused(400, "The body is cut short, or is not in its Content-Encoding.") from None

    def _check_sender(self, request: web.Request) -> None:
        if self._token:
            given = request.headers.get("Authorization", "").removeprefix("Bearer ")
            if not hmac.compare_digest(given.encode(errors="replace"), self._token.encode(errors="replace")):
                raise Refused(401, f"This needs `Authorization: Bearer ${self.settings.token_env}`.")
        elif is_cross_site(request) or not is_loopback(named_host(request)):
            raise Refused(
                403, f"Only programs that call 127.0.0.1 may post. For others, set {self.settings.token_env}."
            )

    def _check_rate(self) -> None:
        now, limit = time.monotonic(), self.settings.max_posts_per_second
        self._recent_posts = max(0.0, self._recent_posts - (now - self._counted_at) * limit)
        self._counted_at = now
        if self._recent_posts + 1 > limit:
            raise Refused(
                429, f"Over {limit:,} posts a second. Send batches, or raise ingest.max_posts_per_second."
            )
        self._recent_posts += 1

    def _check_size(self, size: int) -> None:
        limit = self.settings.max_body_size
        if size > limit:
            raise Refused(
                413,
                f"The body is over {limit.human_readable()}. "
                "Send smaller batches, or raise ingest.max_body_size.",
            )
