"""The entries of `allow` and `stand_ins`, each of which names some of a sealed candidate's calls."""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Annotated, NamedTuple
from urllib.parse import unquote

from shadow.config.names import matching

HOST = r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,252}"
WEB_PORTS = (443, 80)

_ENTRY = rf"(?:([A-Z]+) )?((?:\*\.)?{HOST})(?::(\d{{1,5}}))?(/[^\s?#\[\]]*)?"
_NOT_AN_ENTRY = (
    "give a host such as api.openai.com, *.openai.azure.com or localhost:11434, with no scheme. "
    'A method and a path may narrow it, as in "GET api.github.com/repos/*"'
)
# Some server reads each of these as a way out of the path that was matched.
_LEAVES_ITS_PATH = re.compile(r"/\.\.?(/|$)|[\\;%#\x00-\x1f]")

CallPattern = Annotated[str, matching(_ENTRY, _NOT_AN_ENTRY)]


class Destination(NamedTuple):
    """Where a call is going. The host is in lower case, and is empty if it is not known."""

    host: str
    port: int

    def __str__(self) -> str:
        """Writes it as in `allow`."""
        return self.host if self.port in WEB_PORTS else f"{self.host}:{self.port}"


@dataclass(frozen=True, slots=True)
class Pattern:
    """An entry in its parts. A method or a path that is empty matches any."""

    method: str
    host: str
    ports: tuple[int, ...]
    path: str

    def reaches(self, destination: Destination) -> bool:
        return destination.port in self.ports and fnmatchcase(destination.host, self.host)

    def matches(self, destination: Destination, method: str, path: str) -> bool:
        if not self.reaches(destination) or self.method not in ("", method):
            return False
        return not self.path or (is_plain_path(path) and fnmatchcase(path, self.path))


@lru_cache(1024)
def pattern_of(entry: str) -> Pattern:
    """Splits an entry that the config has accepted."""
    parts = re.fullmatch(_ENTRY, entry)
    assert parts
    method, host, port, path = parts.groups("")
    return Pattern(method, host.lower(), (int(port),) if port else WEB_PORTS, path)


def is_plain_path(path: str) -> bool:
    """Returns whether every server takes the path to lie under its first segments."""
    return not _LEAVES_ITS_PATH.search(unquote(path))
