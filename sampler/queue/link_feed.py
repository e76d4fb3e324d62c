"""The feed on which sampling processes tell each other which response ids they have sampled."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple, Self

# A process that starts reads back this many links, and the embedded feed keeps no more.
KEPT_LINKS = 200_000
LINKS_AT_ONCE = 500

_ENCODED = re.compile(rb"([0-9a-f]{32}) ([0-9a-f]{32}|)")


class Link(NamedTuple):
    """The digest of an id that production issued, and the digest of its conversation's key."""

    issued: str
    session: str

    def encode(self) -> bytes:
        return f"{self.issued} {self.session}".encode()

    @classmethod
    def decode(cls, data: bytes) -> Self | None:
        """Return the link, or None if another program wrote the bytes."""
        match = _ENCODED.fullmatch(data)
        return cls(match[1].decode(), match[2].decode()) if match else None


class LinkFeed(ABC):
    """A log that every process reads whole. `read` and `write` connect, and raise QueueUnavailable."""

    @abstractmethod
    async def write(self, links: Sequence[Link]) -> None:
        """Append the links."""

    @abstractmethod
    async def read(self) -> tuple[list[Link], bool]:
        """Return the next links, and whether they reach the end. Waits a moment if there are none."""

    @abstractmethod
    async def close(self) -> None:
        """Close the connections."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
