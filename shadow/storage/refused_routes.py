"""The calls that sealed candidates were refused, by route."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from shadow.config.reach import Destination
from shadow.storage.queries import sql
from stats.store import Store


@dataclass(frozen=True, slots=True)
class Tried:
    """The refused calls on one route. `route` is a method and a path, or empty if none was read."""

    candidate: str
    scheme: str
    host: str
    port: int
    route: str
    obstacle: str
    calls: int = 0
    # Those of the calls that were steps of a replay. The rest came in the background.
    in_replays: int = 0

    @property
    def destination(self) -> Destination:
        return Destination(self.host, self.port)


async def refused_routes(store: Store, candidates: Sequence[str], since: datetime) -> list[Tried]:
    """Returns the routes that were last tried after `since`."""
    return await store.fetch(Tried, sql("refused_routes"), candidates=list(candidates), since=since)
