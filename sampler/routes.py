"""Says what a request's method and target alone show: whether it may be a sample, and where its key is."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache
from urllib.parse import unquote

from sampler.settings import DEFAULT_ROUTES, SESSION_PLACEHOLDER, SamplingSettings

# These name no conversation in their bodies, so an unsampled request is never read.
_BODY_NAMES_NOTHING = re.compile(
    r"(/chat/completions|/v1/messages|:generateContent|:streamGenerateContent|/converse(-stream)?"
    r"|/runs/(wait|stream))$"
)
_LANGGRAPH_THREAD = re.compile(r"/threads/([^/]+)/runs/(?:wait|stream)$")
# The routes on which LangGraph, ADK, A2A and the Responses API poll, cancel, reconnect and manage state.
_MANAGEMENT = re.compile(
    r"/threads(/[^/]+(/(state(/[^/]+)?|history|copy|stream))?)?$"
    r"|/runs/(cancel|crons(/[^/]+)?|[^/]+/(cancel|join))$|/assistants/(search|count)$"
    r"|/store/(items(/search)?|namespaces)$|/apps/[^/]+/users/[^/]+/sessions(/|$)"
    r"|/tasks/[^/]+(:cancel|:subscribe|/pushNotificationConfigs(/[^/]+)?)$"
    r"|/responses/[^/]+/cancel$|/v1/conversations(/[^/]+(/items)?)?$"
)
_POLL = re.compile(r"/threads/[^/]+/runs(/|$)|/tasks(/[^/]+)?$|/responses/[^/]+(/input_items)?$")


class Body(Enum):
    """The protocols that a route's request bodies may speak."""

    UNREAD = auto()
    RESPONSES = auto()
    ANY_AGENT = auto()
    # ADK's /run is also the route of many other APIs, which may not be safe to call twice.
    ONLY_ADK = auto()


@dataclass(frozen=True, slots=True)
class Route:
    """What a target says of a request's conversation."""

    body: Body
    # The session key at `sampling.session_url`, and the protocol's own.
    named_key: str | None = None
    key: str | None = None


class Routes:
    """The routes of `sampling.routes`."""

    def __init__(self, settings: SamplingSettings) -> None:
        self._pattern = _compile(settings.routes)
        self._run_is_adks = _has_run_only_by_default(settings.routes)
        self._session_url = None
        if settings.session_url:
            before, _, after = map(re.escape, settings.session_url.partition(SESSION_PLACEHOLDER))
            self._session_url = re.compile(f"{before}([^/?&]{{1,512}}){after}")
        # The result is cached, because nearly all requests have one of a few targets.
        self.sampled = lru_cache(16)(self._sampled)

    def _sampled(self, method: str, target: bytes) -> Route | None:
        """Return the route of a request, or None if it is not one of the sampled routes."""
        path = target.partition(b"?")[0]
        if not self._pattern.fullmatch(b"%b %b" % (method.encode(), path)):
            return None
        return self.read(target.decode(errors="replace"))

    def read(self, target: str) -> Route:
        """Return the route of a request, whether or not it is sampled."""
        path = target.partition("?")[0].removesuffix("/")
        named = self._session_url.search(target) if self._session_url else None
        thread = _LANGGRAPH_THREAD.search(path)
        return Route(
            self._body_at(path),
            named_key=unquote(named[1]) if named else None,
            key=unquote(thread[1]) if thread else None,
        )

    def without_keys(self, path: str) -> str:
        """Return a path with a star in place of any session key, so that all conversations share it."""
        for pattern in (self._session_url, _LANGGRAPH_THREAD):
            if pattern and (found := pattern.search(path.removesuffix("/"))):
                path = f"{path[: found.start(1)]}*{path[found.end(1) :]}"
        return path

    def takes_any_body(self, method: str, target: bytes) -> bool:
        """Return whether a route is sampled, and not only for one protocol's requests."""
        route = self.sampled(method, target)
        return route is not None and route.body is not Body.ONLY_ADK

    def _body_at(self, path: str) -> Body:
        if _BODY_NAMES_NOTHING.search(path):
            return Body.UNREAD
        if path.endswith("/responses"):
            return Body.RESPONSES
        return Body.ONLY_ADK if path == "/run" and self._run_is_adks else Body.ANY_AGENT


def is_management(method: str, path: bytes) -> bool:
    """Return whether a request is an agent protocol's poll, cancel, reconnect or change of stored state."""
    text = path.decode(errors="replace").removesuffix("/")
    return bool(_MANAGEMENT.search(text) or (method == "GET" and _POLL.search(text)))


def _has_run_only_by_default(routes: Sequence[str]) -> bool:
    """Return whether the routes are the default ones, with no other that names /run."""
    added = Counter(routes) - Counter(DEFAULT_ROUTES)
    return set(DEFAULT_ROUTES) <= set(routes) and not _compile(list(added)).fullmatch(b"POST /run")


def _compile(routes: Sequence[str]) -> re.Pattern[bytes]:
    """Compile the routes into one pattern for "METHOD /path". A route without a method means POST."""
    patterns = []
    for route in routes:
        method, path = route.split() if " " in route else ("POST", route)
        first, *rest = map(re.escape, path.rstrip("/").split("*"))
        # Atomic groups keep a route with several stars linear in the length of a hostile path.
        middle = "".join(f"(?>.*?{part})" for part in rest[:-1])
        last = f".*{rest[-1]}" if rest else ""
        method_pattern = "[A-Z-]+" if method == "*" else method.upper()
        patterns.append(f"{method_pattern} {first}{middle}{last}/?")
    return re.compile("|".join(patterns).encode())
