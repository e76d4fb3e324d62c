"""Controls access to the server: checks the host, the token or sign-in, and the request's origin."""

import hmac
import os
from collections.abc import Callable, Mapping
from enum import Enum
from typing import Self, TypeVar
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler

from sampler import split_listen
from shadow.config.server import ServerSettings
from shadow.core.errors import UserError
from shadow.core.origins import is_cross_site, is_loopback, named_host
from shadow.server.backend import BACKEND
from shadow.server.denial import Denied
from shadow.server.guesses import GuessLimit
from shadow.server.passes import COOKIE, Passes

HandlerT = TypeVar("HandlerT", bound=Handler)

SIGNED_IN = web.RequestKey("signed_in", bool)


class Access(Enum):
    """What a route requires of its caller. Each value is the wording for messages."""

    OPEN = "no token"
    # The read-only token gives verdicts, status and metrics, and never a transcript.
    READ = "the read-only token"
    FEEDBACK = "the feedback token"
    FULL = "the main token"


def requires(access: Access) -> Callable[[HandlerT], HandlerT]:
    """Mark a handler with the access that it needs. An unmarked handler needs the main token."""

    def mark(handler: HandlerT) -> HandlerT:
        handler.access = access  # type: ignore[attr-defined]
        return handler

    return mark


class Guard:
    """Decides whether a request may reach its handler.

    Without a main token, no route needs a token. `local` says that the server listens only on loopback.
    """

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
        """Build a guard with the tokens in the environment variables that the settings name.

        Raises UserError if the main token is missing while another is set or other machines can connect.
        """
        variables = {
            Access.FULL: settings.token_env,
            Access.READ: settings.read_token_env,
            Access.FEEDBACK: settings.feedback_token_env,
        }
        tokens = {access: os.environ[name] for access, name in variables.items() if os.environ.get(name)}
        if tokens and Access.FULL not in tokens:
            raise UserError(
                f"{variables[next(iter(tokens))]} is set, but without {settings.token_env} anyone may do "
                f"anything. Set {settings.token_env} too, or neither."
            )
        local = is_loopback(split_listen(settings.listen)[0])
        if not local and Access.FULL not in tokens:
            raise UserError(
                f"server.listen: {settings.listen} can be reached from other machines. "
                f"Set {settings.token_env} to a long random secret, or listen on 127.0.0.1."
            )
        return cls(tokens, local=local, public_host=urlsplit(settings.url).hostname)

    @property
    def locked(self) -> bool:
        """Whether a main token is set, so that routes need a token."""
        return Access.FULL in self._tokens

    @web.middleware
    async def middleware(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """Pass a request to its handler, or raise Denied for its host, its origin or its credentials."""
        self._check_host(request)
        if request.method not in ("GET", "HEAD") and is_cross_site(request):
            raise Denied(403, "This request came from another site.")
        needed = getattr(request.match_info.handler, "access", Access.FULL)
        cookie, store = request.cookies.get(COOKIE, ""), request.app[BACKEND].store
        # Checking a pass may read the store. Open routes skip that, so that they work while it is down.
        if needed is not Access.OPEN and self.passes and await self.passes.admits(cookie, store):
            request[SIGNED_IN] = True
        else:
            self.check_token(
                request, request.headers.get("Authorization", "").removeprefix("Bearer "), needed
            )
        return await handler(request)

    def check_token(self, request: web.Request, token: str, needed: Access, *, by_hand: bool = False) -> None:
        """Raise Denied unless the token gives the needed access.

        A repeated wrong token counts once towards the limit on guesses, but every time if typed `by_hand`.
        """
        if needed is Access.OPEN or not self.locked:
            return
        if token:
            self._guesses.check(request.remote)
        given = token.encode(errors="replace")
        granted = {
            access for access, secret in self._tokens.items() if hmac.compare_digest(given, secret.encode())
        }
        if token and not granted:
            self._guesses.note(request.remote, object() if by_hand else hash(token))
        if not granted & {needed, Access.FULL}:
            raise Denied(
                403 if granted else 401, f"This needs {needed.value}, as `Authorization: Bearer TOKEN`."
            )

    def _check_host(self, request: web.Request) -> None:
        """Raise Denied if a server on loopback is addressed by an unknown name.

        This stops DNS rebinding: a web page can point its own name at 127.0.0.1, but it cannot change the
        Host that it sends.
        """
        host = named_host(request)
        if self._local and not is_loopback(host) and not (self.locked and host == self._public_host):
            raise Denied(
                403, "Host: this server answers only on loopback. Set server.public_url and a token."
            )


GUARD = web.AppKey("guard", Guard)
