"""Finds what the config says of a sealed candidate's call: a stand-in, a declared tool or an allowance."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from urllib.parse import urlsplit

from pydantic import JsonValue

from sampler import split_listen
from sampler.tools import ToolSettings
from shadow.config.candidates import CandidateSettings
from shadow.config.reach import Destination, Pattern, pattern_of
from shadow.storage.refused_routes import Tried
from shadow.tools.tried import Obstacle

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_EVERY_ADDRESS = ("0.0.0.0", "::")
# Well-known routes that only take in traces, metrics, logs or errors. Each matches a host and a path.
_TELEMETRY = re.compile(
    r"[^/]+(/(api/public/)?ot(el|lp))?/v1/(traces(/ingest)?|metrics|logs)"
    r"|[^/]+/api/(\d+/(envelope|store)/|public/ingestion)|[^/]+:8126/v0\.\d/traces"
    r"|([\w.]+\.)?api\.smith\.langchain\.com/(info|(api/v1/)?runs/(batch|multipart))"
    r"|[\w.]+\.posthog\.com/(batch|capture|i/v0/e)/?|telemetry\.crewai\.com[:/].*"
)
# LiteLLM asks for this whenever it is imported, and has a copy of its own.
_OPTIONAL = re.compile(r"raw\.githubusercontent\.com/BerriAI/litellm/.+\.json")


@dataclass(frozen=True, slots=True)
class ToolAddress:
    """A place where a candidate may call a declared tool: its own URL, or either of its listeners."""

    tool: str
    destination: Destination
    # The URL's path, which comes before each of the tool's own.
    prefix: str = ""

    def serves(self, destination: Destination, path: str) -> bool:
        host, port = self.destination
        is_there = port == destination.port and (host in _EVERY_ADDRESS or host in aliases(destination.host))
        return is_there and f"{path}/".startswith(f"{self.prefix}/")


class Routing:
    def __init__(self, settings: CandidateSettings, tools: tuple[ToolSettings, ...]) -> None:
        self._allowed = [pattern_of(entry) for entry in settings.allow]
        self._allows_hosted_tools = settings.allow_hosted_tools
        stand_ins = [(pattern_of(entry), value) for entry, value in settings.stand_ins.items()]
        self._stand_ins = sorted(stand_ins, key=lambda pair: _narrowness(pair[0]), reverse=True)
        addresses = [address for tool in tools for address in _addresses_of(tool)]
        self._tools = sorted(addresses, key=lambda address: len(address.prefix), reverse=True)

    def destinations(self) -> list[Destination]:
        """Returns every place that the config names. A host may begin with `*.`."""
        named = [Destination(entry.host, port) for entry in self._entries() for port in entry.ports]
        return sorted({*named, *(address.destination for address in self._tools)})

    def is_declared(self, destination: Destination) -> bool:
        """Returns whether the config names any call to this destination."""
        if self._has_tool_at(destination):
            return True
        return any(entry.reaches(alias) for entry in self._entries() for alias in _spellings(destination))

    def stand_in(self, destination: Destination, method: str, path: str) -> tuple[Pattern, JsonValue] | None:
        """Returns the narrowest entry of `stand_ins` that matches, with its value."""
        for entry, value in self._stand_ins:
            if _matches(entry, destination, method, path):
                return entry, value
        return None

    def tool(self, destination: Destination, path: str) -> ToolAddress | None:
        return next((address for address in self._tools if address.serves(destination, path)), None)

    def allowances(self, destination: Destination, method: str, path: str) -> list[Pattern]:
        return [entry for entry in self._allowed if _matches(entry, destination, method, path)]

    def settles(self, tried: Tried) -> bool:
        """Returns whether this config has an answer for calls that an earlier one refused."""
        destination, (method, _, path) = tried.destination, tried.route.partition(" ")
        if tried.obstacle in (Obstacle.UNTRUSTED, Obstacle.NOT_HTTP):
            return False
        if tried.obstacle == Obstacle.HOSTED_TOOL:
            return self._allows_hosted_tools
        entries = self._entries()
        if tried.obstacle == Obstacle.NOT_A_MODEL:
            entries = [entry for entry in entries if entry.method or entry.path]
        # The route's stars hide words that the config may spell out.
        return self._has_tool_at(destination) or any(
            _matches(entry, destination, method, entry.path if fnmatchcase(entry.path, path) else path)
            for entry in entries
        )

    def _has_tool_at(self, destination: Destination) -> bool:
        return any(address.serves(destination, address.prefix) for address in self._tools)

    def _entries(self) -> list[Pattern]:
        return [*self._allowed, *(entry for entry, _ in self._stand_ins)]


def is_telemetry(destination: Destination, path: str) -> bool:
    return _TELEMETRY.fullmatch(f"{destination}{path}") is not None


def is_optional(destination: Destination, path: str) -> bool:
    """Returns whether this is a well-known download that its client does as well without."""
    return _OPTIONAL.fullmatch(f"{destination}{path}") is not None


def aliases(host: str) -> tuple[str, ...]:
    return _LOOPBACK if host in _LOOPBACK else (host,)


def _spellings(destination: Destination) -> list[Destination]:
    return [Destination(host, destination.port) for host in aliases(destination.host)]


def _matches(entry: Pattern, destination: Destination, method: str, path: str) -> bool:
    return any(entry.matches(alias, method, path) for alias in _spellings(destination))


def _narrowness(entry: Pattern) -> tuple[int, bool, int]:
    return len(entry.path), bool(entry.method), len(entry.host)


def _addresses_of(tool: ToolSettings) -> Iterator[ToolAddress]:
    if tool.url:
        url = urlsplit(tool.url)
        port = url.port or (443 if url.scheme == "https" else 80)
        yield ToolAddress(tool.name, Destination(url.hostname or "", port), url.path.rstrip("/"))
    for listen in filter(None, (tool.record_listen, tool.replay_listen)):
        host, port = split_listen(listen.lower())
        yield ToolAddress(tool.name, Destination(host, port))
