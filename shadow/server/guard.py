"""Who may call what: hosts, tokens, sign-in and cross-site requests."""

import hmac
import ipaddress
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from enum import Enum
from typing import Self, TypeVar
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler

from sampler import split_listen
from shadow.config.server import ServerSettings
from shadow.core.errors import UserError
from shadow.server.backend import BACKEND
from shadow.server.denial import Denied
from shadow.server.guesses import GuessLimit
from shadow.server.passes import COOKIE, Passes

H = TypeVar("H", bound=Handler)

SIGNED_IN = web.RequestKey("signed_in", bool)


class Access(Enum):
    OPEN = "no token"
    # Verdicts, status and metrics, and never a transcript.
    READ = "the read-only token"
    FEEDBACK = "the feedback token"
    FULL = "the main token"


def requires(access: Access) -> Callable[[H], H]:
    """Marks a handler. One without a mark needs the main token."""

    def mark(handler: H) -> H:
        handler.access = access  # type: ignore[attr-defined]
        return handler

    return mark


class Guard:
    def __init__(
        self, tokens: Mapping[Access, str], *, local: bool = True, public_host: str | None = None
    ) -> None:
        self._tokens = tokens
        self._local = local
        self._public_host = public_host
        self._guesses = GuessLimit()
        self.passes = Passes(tokens[Access.FULL]) if Access.FULL in tokens else None

    @classmethod
    def from_settings(cls, settings: ServerSettings) -> Self:
        variables = {
            Access.FULL: settings.token_env,
            Access.READ: settings.read_token_env,
            Access.FEEDBACK: settings.feedback_token_env,
        }
        tokens = {access: token for access, name in variables.items() if (token := os.environ.get(name))}
        if tokens and Access.FULL not in tokens:
            raise UserError(
                f"{variables[next(iter(tokens))]} is set, but without {settings.token_env} anyone may do "
                f"anything. Set {settings.token_env} too, or neither."
            )
        local = _is_loopback(split_listen(settings.listen)[0])
        if not local and Access.FULL not in tokens:
            raise UserError(
                f"server.listen: {settings.listen} can be reached from other machines. "
                f"Set {settings.token_env} to a long random secret, or listen on 127.0.0.1."
            )
        return cls(tokens, local=local, public_host=urlsplit(settings.url).hostname)

    @property
    def locked(self) -> bool:
        return Access.FULL in self._tokens

    @web.middleware
    async def middleware(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        self._check_host(request)
        if request.method not in ("GET", "HEAD") and _is_cross_site(request):
            raise Denied(403, "This request came from another site.")
        needed = getattr(request.match_info.handler, "access", Access.FULL)
        cookie, store = request.cookies.get(COOKIE, ""), request.app[BACKEND].store
        # What is open to all must not depend on the store.
        if needed is not Access.OPEN and self.passes and await self.passes.admits(cookie, store):
            request[SIGNED_IN] = True
        else:
            self.check_token(
                request, request.headers.get("Authorization", "").removeprefix("Bearer "), needed
            )
        return await handler(request)

    def check_token(self, request: web.Request, token: str, needed: Access, *, by_hand: bool = False) -> None:
        """Raises Denied unless the token gives this access. Every wrong token typed `by_hand` counts."""
        if needed is Access.OPEN or not self.locked:
            return
        if token:
            self._guesses.check(request.remote)
        given = token.encode(errors="replace")
        held = {access for access, own in self._tokens.items() if hmac.compare_digest(given, own.encode())}
        if token and not held:
            self._guesses.note(request.remote, object() if by_hand else hash(token))
        if not held & {needed, Access.FULL}:
            raise Denied(
                403 if held else 401, f"This needs {needed.value}, as `Authorization: Bearer TOKEN`."
            )

    def _check_host(self, request: web.Request) -> None:
        """A web page can point its own name at 127.0.0.1, but it cannot change the Host that it sends."""
        host = ""
        with suppress(ValueError):
            host = urlsplit(f"//{request.host}").hostname or ""
        if self._local and not _is_loopback(host) and not (self.locked and host == self._public_host):
            raise Denied(
                403, "Host: this server answers only on loopback. Set server.public_url and a token."
            )


GUARD = web.AppKey("guard", Guard)


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _is_cross_site(request: web.Request) -> bool:
    """Browsers say where a request comes from. What says nothing is a program, which holds no cookie."""
    if site := request.headers.get("Sec-Fetch-Site"):
        return site not in ("same-origin", "none")
    origin = request.headers.get("Origin")
    return origin is not None and origin.partition("://")[2] != request.host
