"""Counts the calls that a sealed candidate was refused, under names that hold no id or secret."""

import re
import threading
from collections import Counter
from dataclasses import replace
from enum import StrEnum, auto

from sampler import route_of
from shadow.storage.refused_routes import Tried

# A candidate's list holds this many routes. Past that, a host's further routes are counted together.
_MAX_ROUTES = 100
_MAX_HOSTS = 50
_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")
# A part of a host's name that is this long and mixes digits with letters is an account's id, or a secret.
_GENERATED_LABEL = re.compile(r"(?=.*\d)(?=.*[a-z])[a-z0-9]{20,}|.{40,}")


class Obstacle(StrEnum):
    """Why a call did not pass."""

    UNDECLARED = auto()
    # The host is allowed, but the call would run a provider's hosted tool, or is not to a model.
    HOSTED_TOOL = auto()
    NOT_A_MODEL = auto()
    # The client does not trust the gateway's certificates.
    UNTRUSTED = auto()
    NOT_HTTP = auto()
    # The client ignored the proxy, and went to a port that no declared host has. Its protocol is unknown.
    CLOSED_PORT = auto()


def route_name(method: str, path: str) -> str:
    """Returns a method and a path, with a star for whatever is not a common word."""
    return f"{method if method in _METHODS else '*'} {route_of(path.encode(errors='replace'))}"


def host_name(host: str) -> str:
    """Returns the host, with a star for everything up to the last part that looks generated."""
    labels = host.split(".")
    generated = [position for position, label in enumerate(labels) if _GENERATED_LABEL.fullmatch(label)]
    return ".".join(["*", *labels[generated[-1] + 1 :]]) if generated else host


class TriedRoutes:
    """A bounded tally, which any thread may read."""

    def __init__(self) -> None:
        self._calls: Counter[Tried] = Counter()
        self._in_replays: Counter[Tried] = Counter()
        self._lock = threading.Lock()

    def count(self, tried: Tried) -> bool:
        """Counts one call. Returns whether it is the first of its host and obstacle."""
        with self._lock:
            hosts = {(known.destination, known.obstacle) for known in self._calls}
            is_new = (tried.destination, tried.obstacle) not in hosts
            if is_new and len(hosts) >= _MAX_HOSTS:
                return False
            has_room = tried in self._calls or len(self._calls) < _MAX_ROUTES
            self._calls[tried if has_room else replace(tried, route="")] += 1
            return is_new

    def count_as_step(self, tried: Tried) -> None:
        """Notes that a call which has been counted became a step of a replay."""
        with self._lock:
            counted_as = tried if tried in self._calls else replace(tried, route="")
            if counted_as in self._calls:
                self._in_replays[counted_as] += 1

    def all(self) -> list[Tried]:
        with self._lock:
            return [
                replace(tried, calls=calls, in_replays=self._in_replays[tried])
                for tried, calls in self._calls.items()
            ]
