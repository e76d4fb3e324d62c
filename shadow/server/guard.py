"""Who may call what: hosts, tokens, sign-in and cross-site requests."""

import hmac
import ipaddress
import os
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from enum import Enum
from typing import Self, TypeVar
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler

from sampler.settings import split_listen
from shadow.errors import Refusal, UserError
from shadow.server.settings import ServerSettings

H = TypeVar("H", bound=Handler)

COOKIE = "shadow_pass"
PASS_SECONDS = 14 * 86_400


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

    @classmethod
    def from_settings(cls, settings: ServerSettings) -> Self:
        variables = {
            Access.FULL: settings.token_env,
            Access.READ: settings.read_token_env,
            Access.FEEDBACK: settings.feedback_token_env,
        }
        tokens = {access: token for access, name in variables.items() if (token := os.environ.get(name))}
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
            raise Refusal(403, "This request came from another site.")
        needed = getattr(request.match_info.handler, "access", Access.FULL)
        if not self.signed_in(request):
            self.check_token(request.headers.get("Authorization", "").removeprefix("Bearer "), needed)
        return await handler(request)

    def new_pass(self, now: float) -> str:
        """The cookie of a person who gave the main token: an expiry time, signed with it."""
        return self._signed(str(int(now + PASS_SECONDS)))

    def signed_in(self, request: web.Request) -> bool:
        given = request.cookies.get(COOKIE, "")
        expiry = given.partition(".")[0]
        genuine = self.locked and given.isascii() and hmac.compare_digest(given, self._signed(expiry))
        return genuine and int(expiry) > time.time()

    def check_token(self, token: str, needed: Access) -> None:
        if needed is Access.OPEN or not self.locked:
            return
        given = token.encode(errors="replace")
        held = {access for access, own in self._tokens.items() if hmac.compare_digest(given, own.encode())}
        if not held & {needed, Access.FULL}:
            raise Refusal(
                403 if held else 401, f"This needs {needed.value}, as `Authorization: Bearer TOKEN`."
            )

    def _signed(self, expiry: str) -> str:
        signature = hmac.digest(self._tokens[Access.FULL].encode(), f"pass {expiry}".encode(), "sha256")
        return f"{expiry}.{signature.hex()}"

    def _check_host(self, request: web.Request) -> None:
        """A web page can point its own name at 127.0.0.1, but it cannot change the Host that it sends."""
        host = ""
        with suppress(ValueError):
            host = urlsplit(f"//{request.host}").hostname or ""
        if self._local and not _is_loopback(host) and not (self.locked and host == self._public_host):
            raise Refusal(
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
