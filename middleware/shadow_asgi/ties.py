"""Holds the baggage member that ties the current request's tool calls to a sample, or to a replay."""

import re
from collections.abc import Collection
from contextvars import ContextVar
from dataclasses import dataclass

SAMPLE, REPLAY = "shadow.sample", "shadow.replay"
UNSAMPLED = "0"

_MEMBER = re.compile(r"(?:^|,)[ \t]*(shadow\.(?:sample|replay))[ \t]*=[ \t]*([0-9a-f]{32}|0)[ \t]*(?=[,;]|$)")


def read(baggage: str) -> dict[str, str]:
    """Returns Shadow's members of a baggage value."""
    return dict(_MEMBER.findall(baggage))


@dataclass(slots=True)
class Tie:
    """One request's members, and the hosts that may see them, each a `host` or a `host:port`."""

    members: dict[str, str]
    hosts: Collection[str]
    # Whether MCP tool calls carry the members in their `_meta`.
    in_mcp_calls: bool

    def reaches(self, host: str | None, port: int | None) -> bool:
        return host in self.hosts or f"{host}:{port}" in self.hosts

    def added_to(self, baggage: str) -> str:
        """Returns a baggage value with these members first, in place of any others of Shadow's."""
        ours = [f"{key}={value}" for key, value in self.members.items()]
        theirs = [member.strip() for member in baggage.split(",")]
        return ",".join(ours + [member for member in theirs if member and not member.startswith("shadow.")])


CURRENT: ContextVar[Tie | None] = ContextVar("shadow_tie", default=None)


def current() -> Tie | None:
    """Returns the tie of the request being served, or None if it has none or has ended."""
    tie = CURRENT.get()
    return tie if tie and tie.members else None
