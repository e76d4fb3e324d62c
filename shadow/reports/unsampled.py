"""Writes the routes that the proxies did not sample, with the config that would sample them."""

import json
from collections.abc import Mapping, Sequence

from shadow.config import Config
from shadow.formats.routes import Routes
from shadow.reports.escaping import one_line

_FORMAT = """
[[formats]]
route = {route}
task = "message"   # where the request holds the question
answer = "reply"   # where the response holds the answer"""
_BACKGROUND_RUNS = "/threads/*/runs"


def unsampled_advice(counts: Mapping[str, int], config: Config) -> str:
    """Lists the routes with their requests, followed by TOML that adds them to this config's."""
    width = len(f"{max(counts.values()):,}")
    lines = ["these were seen and not sampled."]
    lines += [f"  {count:>{width},}  {one_line(route)}" for route, count in counts.items()]
    routes = [route for route in counts if not route.endswith(_BACKGROUND_RUNS)]
    if len(routes) < len(counts):
        lines.append("LangGraph's background runs have no answer to compare. Use runs.wait or runs.stream.")
    if not routes:
        return "\n".join(lines)
    lines += ["This config samples them. Keep only your agent's, which a candidate can safely run again:", ""]
    lines.append(_routes_setting(routes, config))
    formats = Routes(config.formats)
    paths = dict.fromkeys(route.partition(" ")[2] for route in routes)
    # The first format that matches is used, so a path with fewer stars goes first.
    unread = sorted((path for path in paths if not formats.format_of(path)), key=lambda path: path.count("*"))
    lines += [_FORMAT.format(route=json.dumps(path)) for path in unread]
    if unread:
        lines += ["", "Then correct `task` and `answer`, and try them with `shadow check --exchange FILE`."]
        lines.append(
            "A route that speaks A2A, AG-UI or the Vercel AI SDK's stream needs no format: leave it out."
        )
    return "\n".join(lines)


def _routes_setting(added: Sequence[str], config: Config) -> str:
    """Returns the [sampling] section's `routes`, with these routes after those that it has."""
    routes = [*config.sampling.routes, *(route.removeprefix("POST ") for route in added)]
    return f"[sampling]\nroutes = {json.dumps(routes)}"
