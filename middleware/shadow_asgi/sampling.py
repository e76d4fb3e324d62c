"""Decides which requests become samples, by route and by rate. Sessions are taken whole."""

import hashlib
import random
import re
from collections.abc import Sequence
from urllib.parse import quote

from shadow_asgi.asgi import Scope, header

DEFAULT_ROUTES = (
    "*/chat/completions",
    "*/responses",
    "*/v1/messages",
    "*:generateContent",
    "*:streamGenerateContent",
    "*/model/*/converse",
    "*/model/*/converse-stream",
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
        self._routes = _compile_routes([routes] if isinstance(routes, str) else routes)
        self._session_header = session_header.lower().encode() if session_header else None

    def session_of(self, scope: Scope) -> bytes | None:
        """Returns the request's session key, or None if it has none."""
        return header(scope["headers"], self._session_header) if self._session_header else None

    def takes(self, scope: Scope) -> bool:
        """Returns whether the request is sampled. Every process and proxy takes the same sessions."""
        session = self.session_of(scope)
        if session:
            draw = int(hashlib.blake2b(session, digest_size=16).hexdigest()[:13], 16) / 16**13
        else:
            draw = _RANDOM.random()
        if draw >= self._rate or not self._routes.fullmatch(f"{scope['method']} {path_of(scope)}"):
            return False
        # A replay must not be sampled, or it would be replayed for ever.
        return header(scope["headers"], b"x-shadow") is None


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
