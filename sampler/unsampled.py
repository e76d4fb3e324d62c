"""Counts the requests on routes that are not sampled, under names that hold no personal data or secret."""

import re
from collections import Counter
from importlib.resources import files

from sampler.routes import is_management

# Between two heartbeats only this many different targets are counted, which bounds the work of naming them.
_MAX_TARGETS = 128
_MAX_PATH_LENGTH = 256
_MAX_SEGMENTS = 8
_MAX_ROUTES = 200
_MAX_REPORTED = 10
_METHODS = frozenset({"GET", "POST", "PUT", "PATCH"})
_ROUTE_WORDS = frozenset(files("sampler").joinpath("route_words.txt").read_text().split())
_VERSION = re.compile(r"v\d{1,2}((alpha|beta)\d?)?")
_WORD_BREAK = re.compile(r"[-_.]|(?<=[a-z])(?=[A-Z])")


class UnsampledRoutes:
    """A bounded tally. A request only adds to a dict, and paths are given their names once a heartbeat."""

    def __init__(self) -> None:
        self._paths: dict[tuple[str, bytes], int] = {}
        self._routes: Counter[str] = Counter()

    def count(self, method: str, target: bytes) -> None:
        """Count a request, unless it could hold no question, as a health check cannot."""
        path, _, query = target.partition(b"?")
        if method not in _METHODS or (method == "GET" and not query):
            return
        key = method, path[:_MAX_PATH_LENGTH]
        if key in self._paths:
            self._paths[key] += 1
        elif len(self._paths) < _MAX_TARGETS:
            self._paths[key] = 1

    def busiest(self) -> dict[str, int]:
        """Return the busiest routes, written as in `sampling.routes`, with the requests counted on each."""
        for (method, path), count in self._paths.items():
            if not is_management(method, path):
                self._routes[f"{method} {route_of(path)}"] += count
        self._paths.clear()
        if len(self._routes) > _MAX_ROUTES:
            self._routes = Counter(dict(self._routes.most_common(_MAX_ROUTES // 2)))
        return dict(self._routes.most_common(_MAX_REPORTED))


def route_of(path: bytes) -> str:
    """Return a route that matches the path, with a star for each part that is not made of common words.

    No rule could tell a user's name from a route's, so only the words on a list are kept.
    """
    segments = path.decode(errors="replace").strip("/").split("/")
    names = [_name_of(segment) for segment in segments[:_MAX_SEGMENTS]]
    if len(segments) > _MAX_SEGMENTS or len(path) >= _MAX_PATH_LENGTH:
        names[-1] = "*"
    return "/" + "/".join(names)


def _name_of(segment: str) -> str:
    """Return the segment, or a star. In `ID:verb`, as Google's APIs write it, each half is judged alone."""
    parts = segment.split(":", 1)
    return ":".join(part if not part or _is_common(part) else "*" for part in parts)


def _is_common(part: str) -> bool:
    words = [word.lower() for word in _WORD_BREAK.split(part)]
    return part.isascii() and all(
        word in _ROUTE_WORDS or word.removesuffix("s") in _ROUTE_WORDS or _VERSION.fullmatch(word)
        for word in words
    )
