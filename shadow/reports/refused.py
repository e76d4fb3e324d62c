"""Writes the calls that sealed candidates were refused, with the config that would settle each host."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count

from shadow.config import Config
from shadow.config.reach import Destination
from shadow.storage.refused_routes import Tried
from shadow.tools.sealed.allowance import serves_models
from shadow.tools.tried import Obstacle
from stats import words

_MAX_HOSTS, _MAX_ROUTES = 10, 8
_FIRST_PORT = 7101
_UNTRUSTED = (
    "Its client does not trust the gateway's certificates. Have it read the bundle in SSL_CERT_FILE, "
    "then restart the comparison."
)
_NOT_HTTP = (
    "This is not HTTP/1.1, and nothing else leaves a seal. Put the service behind HTTP or MCP, "
    "then restart the comparison."
)


def refused_advice(routes: Sequence[Tried], config: Config) -> str:
    """Lists each candidate's hosts and routes, each host followed by its choices as TOML."""
    by_host: dict[tuple[str, Destination, str], list[Tried]] = defaultdict(list)
    for tried in sorted(routes, key=lambda tried: (-tried.in_replays, -tried.calls)):
        by_host[tried.candidate, tried.destination, tried.obstacle].append(tried)
    taken = {address for tool in config.tools for address in (tool.record_listen, tool.replay_listen)}
    addresses = (address for port in count(_FIRST_PORT) if (address := f"127.0.0.1:{port}") not in taken)
    sections = []
    for host_routes in list(by_host.values())[:_MAX_HOSTS]:
        sections.append("\n".join([*_listing(host_routes), *_choices(host_routes, config, addresses)]))
    if len(by_host) > _MAX_HOSTS:
        sections.append(f"{len(by_host) - _MAX_HOSTS:,} more hosts are in the output of --json.")
    return "\n\n".join(sections)


def _listing(routes: Sequence[Tried]) -> Iterator[str]:
    first = routes[0]
    when = "during replays" if first.in_replays else "in the background"
    yield f"{words.candidate(first.candidate)} was refused at {first.destination}, {when}:"
    for tried in routes[:_MAX_ROUTES]:
        yield f"  {tried.calls:>7,}  {tried.route or 'connections'}"
    if len(routes) > _MAX_ROUTES:
        yield f"  and {len(routes) - _MAX_ROUTES:,} more routes"


def _choices(routes: Sequence[Tried], config: Config, addresses: Iterator[str]) -> Iterator[str]:
    first = routes[0]
    host, where = str(first.destination), f"in the [[candidates]] entry of {first.candidate}"
    if first.obstacle == Obstacle.UNTRUSTED:
        yield _UNTRUSTED
    elif first.obstacle == Obstacle.NOT_HTTP or not first.host:
        yield _NOT_HTTP
    elif first.obstacle == Obstacle.HOSTED_TOOL:
        yield f"# The provider would run a hosted tool. If that is harmless, {where}:"
        yield "allow_hosted_tools = true"
    else:
        if first.obstacle == Obstacle.CLOSED_PORT:
            yield "# Its protocol is unknown: check http or https below. No database or mail leaves a seal."
        named = [tried.route for tried in routes[:_MAX_ROUTES] if tried.route]
        entries = [host]
        if first.obstacle == Obstacle.NOT_A_MODEL:
            entries = [route.replace(" ", f" {host}", 1).removeprefix("* ") for route in named]
        allowed = [
            entry for known in config.candidates if known.name == first.candidate for entry in known.allow
        ]
        is_model = first.obstacle != Obstacle.NOT_A_MODEL and any(
            serves_models(first.host, tried.route) for tried in routes
        )
        if is_model:
            yield f"# To let it call this model, {where}:"
            yield f"allow = {json.dumps([*allowed, host])}"
            return
        if all(tried.route.startswith("GET ") for tried in routes):
            yield f"# To let it read there, if a GET changes nothing, {where}:"
            yield f"allow = {json.dumps([*allowed, f'GET {host}'])}"
        else:
            yield "# These calls may act, and `allow` would let them happen twice. Keep that for models."
        yield f"# To give a fixed answer, so that a wrong call there is never caught, {where}:"
        for entry in entries:
            yield f"stand_ins.{json.dumps(entry)} = {{ ok = true }}"
        if "*" not in host:
            yield from _tool(first, named, next(addresses))


def _tool(first: Tried, routes: Sequence[str], record_listen: str) -> Iterator[str]:
    is_usual_port = (first.scheme, first.port) in (("https", 443), ("http", 80))
    url = f"{first.scheme}://{first.host}" + ("" if is_usual_port else f":{first.port}")
    yield "# Or to compare the calls, and replay production's results, once production calls record_listen:"
    yield "[[tools]]"
    yield f"name = {json.dumps(re.sub(r'[^a-z0-9.]', '-', str(first.destination)).strip('-')[:63])}"
    yield f"url = {json.dumps(url)}"
    yield f"record_listen = {json.dumps(record_listen)}"
    for route in routes:
        if route.startswith("GET "):
            name = json.dumps(_with_placeholders(route))
            yield f'calls.{name} = {{ effect = "read" }}   # if it changes nothing'


def _with_placeholders(route: str) -> str:
    numbers = count(1)
    return re.sub(r"[^/]*\*[^/]*", lambda _: f"{{id{next(numbers)}}}", route)
