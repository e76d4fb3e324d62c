"""Tells the gate of the hosts at which a sealed candidate was refused."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from shadow.config import Config
from shadow.storage.refused_routes import Tried, refused_routes
from shadow.tools.sealed.routing import Routing
from stats import Circumstances
from stats.store import Store

_WEEK = timedelta(days=7)


async def unsettled_routes(store: Store, config: Config) -> list[Tried]:
    """Returns the last week's refused routes that this config would still refuse."""
    servers = [candidate for candidate in config.candidates if candidate.is_server]
    routings = {candidate.name: Routing(candidate, config.tools) for candidate in servers}
    routes = await refused_routes(store, list(routings), datetime.now(UTC) - _WEEK) if routings else []
    return [tried for tried in routes if not routings[tried.candidate].settles(tried)]


def with_refusals(circumstances: Circumstances, routes: Sequence[Tried]) -> Circumstances:
    """Adds the hosts of one candidate's refused routes.

    A read in the background, such as of a prompt at start-up, may have changed every answer.
    """
    in_replays = (tried for tried in routes if tried.in_replays)
    reads = (tried for tried in routes if tried.route.startswith("GET ") and not tried.in_replays)
    return replace(circumstances, refused_hosts=_hosts(in_replays), missed_reads=_hosts(reads))


def _hosts(routes: Iterable[Tried]) -> list[str]:
    return list(dict.fromkeys(str(tried.destination) for tried in routes))
