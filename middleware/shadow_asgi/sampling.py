"""Decides which requests become samples, by route and by rate. Sessions are taken whole."""

import hashlib
import random
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import quote

from shadow_asgi import protocols
from shadow_asgi.asgi import Scope, header
from shadow_asgi.protocols import Elsewhere

DEFAULT_ROUTES = (
    "*/chat/completions",
    "*/responses",
    "*/v1/messages",
    "*:generateContent",
    "*:streamGenerateContent",
    "*/model/*/converse",
    "*/model/*/converse-stream",
    "*/runs/wait",
    "*/runs/stream",
    "/run",
    "*/run_sse",
    "*/message:send",
    "*/message:stream",
)

_ROUTE = re.compile(r"([A-Za-z]+ +|\* +)?[/*][^\s?]*")
_PRINTABLE = bytes(range(ord("!"), ord("~") + 1))
# The app may seed the shared generator, and must draw the same numbers from it with or without Shadow.
_RANDOM = random.SystemRandom()


class Policy:
    """The sampling rules. Raises ValueError for a rate or a route that cannot be meant."""

    def __init__(self, rate: float, routes: Sequence[str], session_header: str | None) -> None:
        if not (isinstance(rate, int | float) and 0 <= rate <= 1):
            raise ValueError(f"rate: {rate!r} is not a share. Write a number from 0 to 1, such as 0.01.")
        self._rate = rate
        routes = [routes] if isinstance(routes, str) else list(routes)
        self._routes = _compile_routes(routes)
        # ADK's /run is also the route of many other APIs, which are sampled only if it is named for them.
        added = _compile_routes(list(Counter(routes) - Counter(DEFAULT_ROUTES)))
        self._run_is_adks = set(DEFAULT_ROUTES) <= set(routes) and not added.fullmatch("POST /run")
        self._session_header = session_header.lower().encode() if session_header else None

    def session_of(self, scope: Scope) -> bytes | None:
        """Returns the request's session key, or None if it has none."""
        return header(scope["headers"], self._session_header) if self._session_header else None

    def choose(self, scope: Scope) -> "Choice | None":
        """Returns the choice on a request that is or may become a sample, and otherwise None."""
        path = path_of(scope)
        if not self._routes.fullmatch(f"{scope['method']} {path}"):
            return None
        # A replay must not be sampled, or it would be replayed for ever.
        if header(scope["headers"], b"x-shadow") is not None:
            return None
        path = path.removesuffix("/")
        only_adk = path == "/run" and self._run_is_adks
        key = self.session_of(scope) or protocols.key_in_path(path)
        if not self._rate or (key and not self.takes(key)):
            return None
        if only_adk or not (key or protocols.BODY_NAMES_NOTHING.search(path)):
            return Choice(self, None, key, only_adk, is_responses=path.endswith("/responses"))
        return Choice(self, True) if key or self.takes(None) else None

    def takes(self, key: bytes | None) -> bool:
        """Returns whether the rate picks a session, as every process and proxy would, or draws at random."""
        if key:
            return int(hashlib.blake2b(key, digest_size=16).hexdigest()[:13], 16) / 16**13 < self._rate
        return _RANDOM.random() < self._rate


@dataclass(slots=True)
class Choice:
    """Whether one exchange is a sample. `is_taken` is None while that depends on a body."""

    policy: Policy
    is_taken: bool | None
    key: bytes | None = None
    only_adk: bool = False
    is_responses: bool = False
    # Where the request left the key to be found, if not in itself.
    elsewhere: Elsewhere | None = None

    def read_request(self, body: bytes | bytearray) -> None:
        if self.is_taken is not None or self.elsewhere:
            return
        if self.is_responses:
            found = protocols.key_in_responses_request(body)
        else:
            found = protocols.key_in_request(body, only_adk=self.only_adk)
        if isinstance(found, Elsewhere):
            self.elsewhere = found
        elif self.only_adk and not found:
            self.is_taken = False
        else:
            self.is_taken = self.policy.takes(self.key or found)

    def read_response(self, body: bytes | bytearray) -> None:
        """Decides, unless the exchange continues a chain: only the listener knows which are sampled."""
        if self.is_taken is None and self.elsewhere is Elsewhere.RESPONSE:
            self.is_taken = self.policy.takes(protocols.key_in_response(body))

    def counts_as_lost(self) -> bool:
        """Returns whether dropping the exchange now loses a sample, drawing at random if that is unknown."""
        return self.policy.takes(self.key) if self.is_taken is None else self.is_taken


def path_of(scope: Scope) -> str:
    """Returns the path as it was sent, without the root path that a server puts in front of it."""
    raw_path = scope.get("raw_path")
    path = quote(raw_path, safe=_PRINTABLE) if raw_path else quote(scope["path"], safe="/:@")
    root = scope.get("app_root_path", scope.get("root_path", ""))
    return path.removeprefix(root) if path.startswith(f"{root}/") else path


def target_of(scope: Scope) -> str:
    """Returns the path with its query."""
    query = quote(scope.get("query_string", b""), safe=_PRINTABLE)
    return f"{path_of(scope)}?{query}" if query else path_of(scope)


def _compile_routes(routes: Sequence[str]) -> re.Pattern[str]:
    """Compiles the routes into one pattern for "METHOD /path". A route without a method means POST."""
    patterns = []
    for route in routes:
        if not _ROUTE.fullmatch(route):
            raise ValueError(f"routes: {route!r} is not a route. Write it like /chat or GET /agents/*/ask.")
        method, path = route.split() if " " in route else ("POST", route)
        first, *rest = map(re.escape, path.rstrip("/").split("*"))
        # Atomic groups keep a route with several stars linear in the length of the path.
        middle = "".join(f"(?>.*?{part})" for part in rest[:-1])
        last = f".*{rest[-1]}" if rest else ""
        method_pattern = "[A-Z-]+" if method == "*" else method.upper()
        patterns.append(f"{method_pattern} {first}{middle}{last}/?")
    return re.compile("|".join(patterns))
