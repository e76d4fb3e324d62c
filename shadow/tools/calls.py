"""Reads a request to a tool server as a call, and rebuilds the request where all of it is understood.

Only a rebuilt request is ever forwarded. So a server cannot read more into it than we did.
"""

import hashlib
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, quote, unquote, urlencode

import orjson
from pydantic import JsonValue

from sampler import Headers, Request
from sampler.tools import ToolSettings, baggage
from shadow.core.skips import Skip
from shadow.formats import bodies
from shadow.formats.values import Object, fields, string

_Object = dict[str, JsonValue]

TOOLS_CALL = "tools/call"
# The MCP methods that change nothing beyond the caller's own session.
_HARMLESS = frozenset(
    {"initialize", "server/discover", "ping", "logging/setLevel", "completion/complete", "tools/list"}
    | {"prompts/list", "prompts/get", "resources/list", "resources/templates/list", "resources/read"}
    | {"notifications/initialized", "notifications/cancelled"}
)
_CALL_PARAMS = ("name", "arguments", "_meta", "inputResponses", "requestState")
_FORWARDED = re.compile(
    r"accept(-language)?|authorization|cookie|(x-)?api-key|user-agent|trace(parent|state)"
    r"|mcp-(session-id|protocol-version|method|name|param-.+)"
)
# A header's, query key's or field's name, once reduced to its letters.
_OVERRIDE = re.compile(r"x?(http)?method(override)?")
_VERB = re.compile(r"(?i)\b(post|put|patch|delete|merge|purge)\b")
# What some server reads as more than one plain segment, perhaps after decoding it again.
_AMBIGUOUS = re.compile(r"[/\\;:%?#\x00-\x1f\x7f\ufffd\uff0e\uff0f\uff3c]|^[.\s]*$")
_FORM, _JSON = "application/x-www-form-urlencoded", "application/json"
_MAX_DEPTH = 64


@dataclass(frozen=True, slots=True)
class Call:
    """`name` is an MCP tool's, or a method and path: as declared, or else as it was sent."""

    name: str
    arguments: JsonValue
    rebuilt: Request | None
    # Set for MCP alone: the method, the request's id, and the ties in its `_meta`.
    method: str = ""
    id: JsonValue = None
    ties: dict[str, str] = field(default_factory=dict)

    @property
    def is_step(self) -> bool:
        return self.method in ("", TOOLS_CALL)


def read(request: Request, settings: ToolSettings) -> Call:
    path, _, query_text = request.target.partition("?")
    query = parse_qsl(query_text, keep_blank_values=True)
    body, encoded, content_type = _body(request)
    overrides = [
        (name, value)
        for name, value in request.headers
        if name.lower() != "mcp-method" and _overrides(name, value)
    ]
    mcp = path == settings.mcp_path
    understood = not (
        encoded is None
        or overrides
        or bodies.header(request.headers, "upgrade").lower() not in ("", "h2c")
        or any(_overrides(*each) for each in (*query, *(() if mcp else fields(body).items())))
    )

    def rebuild(path: str, body: bytes | None) -> Request | None:
        if body is None or not understood:
            return None
        headers = _forwarded(request.headers, settings) + ((("Content-Type", content_type),) if body else ())
        return Request(request.method, f"{path}?{urlencode(query)}" if query else path, headers, body)

    if mcp and request.method == "DELETE" and bodies.header(request.headers, "mcp-session-id"):
        return Call("", None, rebuild(path, b""), "session/end")
    if mcp and request.method == "POST" and content_type == _JSON and string(fields(body).get("method")):
        message = fields(body)
        method, params = string(message["method"]), fields(message.get("params"))
        rebuilt = rebuild(path, _mcp_message(message, request.headers))
        name, arguments = string(params.get("name")), params.get("arguments") or {}
        return Call(name, arguments, rebuilt, method, message.get("id"), baggage.read_mcp(message))

    name, parameters, plain_path = _route(request.method, path, settings)
    arguments = _merged(path=parameters, query=_grouped(query), body=body, headers=_grouped(overrides))
    return Call(name, arguments, rebuild(plain_path, encoded) if plain_path and not mcp else None)


def identity(name: str, arguments: JsonValue, settings: ToolSettings) -> str:
    """The same for calls that match: as canonical JSON, without the fields to ignore."""
    declared = settings.calls.get(name)
    ignored = {*settings.ignore, *(declared.ignore if declared else ())}

    def canonical(value: JsonValue) -> JsonValue:
        if isinstance(value, dict):
            return {key: canonical(item) for key, item in value.items() if key not in ignored}
        if isinstance(value, list):
            return list(map(canonical, value))
        return int(value) if isinstance(value, float) and value.is_integer() else value

    text = json.dumps([settings.name, name, canonical(arguments)], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()


def _mcp_message(message: Object, headers: Headers) -> bytes | None:
    """With only the keys that we read: some servers take `Name` for `name`, and some route by headers."""
    method, params = message["method"], fields(message.get("params"))
    if method == TOOLS_CALL:
        name = string(params.get("name"))
        if " " in name or bodies.header(headers, "mcp-name") not in ("", name):
            return None
        params = {key: params[key] for key in _CALL_PARAMS if key in params}
    elif method not in _HARMLESS:
        return None
    if bodies.header(headers, "mcp-method") not in ("", method):
        return None
    kept = {"jsonrpc": "2.0", "method": method, "id": message.get("id"), "params": params or None}
    return json.dumps({key: value for key, value in kept.items() if value is not None}).encode()


def _route(method: str, path: str, settings: ToolSettings) -> tuple[str, _Object, str | None]:
    """The tool's name, the values in its path, and the path in our spelling if it can mean nothing else."""
    segments = [unquote(segment) for segment in path.split("/")]
    routes = {
        name: name.partition(" ")[2].split("/") for name in settings.calls if name.startswith(f"{method} /")
    }
    # A write comes first, in any spelling: beside GET /jobs/{id}, GET /jobs/PURGE.json is no read.
    for name in sorted(routes, key=lambda name: (settings.calls[name].effect == "read", name.count("{"))):
        if len(routes[name]) != len(segments):
            continue
        pairs = list(zip(routes[name], segments, strict=True))
        values = {part[1:-1]: segment for part, segment in pairs if part.startswith("{")}
        literals = [(part, segment) for part, segment in pairs if not part.startswith("{")]
        if all(part == segment for part, segment in literals) and all(values.values()):
            plain = "/".join(quote(segment, safe="@") if part[:1] == "{" else part for part, segment in pairs)
            return name, dict(values), None if any(map(_AMBIGUOUS.search, values.values())) else plain
        if settings.calls[name].effect == "write" and all(_stem(a) == _stem(b) for a, b in literals):
            break
    return f"{method} {path}", {}, None


def _stem(segment: str) -> str:
    return segment.partition(".")[0].strip().casefold()


def _body(request: Request) -> tuple[JsonValue, bytes | None, str]:
    """Its value, and for JSON or a form, that value written anew, with its type."""
    try:
        raw = bodies.decompress(request.headers, request.body)
        text = raw.decode()
    except (ValueError, Skip):
        return (
            f"[{len(request.body)} bytes, sha256 {hashlib.sha256(request.body).hexdigest()[:16]}]",
            None,
            "",
        )
    if not text:
        return {}, b"", ""
    content_type = bodies.header(request.headers, "content-type").partition(";")[0].strip().lower()
    if content_type == _FORM:
        form = parse_qsl(text, keep_blank_values=True)
        return _grouped(form), urlencode(form).encode(), _FORM
    try:
        # orjson refuses what JSON does not allow, such as NaN, and json shows us repeated keys.
        orjson.loads(raw)
        value: JsonValue = json.loads(text, object_pairs_hook=_distinct)
        _check_depth(value, _MAX_DEPTH)
    except (ValueError, RecursionError):
        return text, None, ""
    return value, json.dumps(value).encode(), _JSON


def _distinct(pairs: list[tuple[str, JsonValue]]) -> _Object:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("a key repeats")
    return found


def _check_depth(value: JsonValue, left: int) -> None:
    if not left:
        raise ValueError("nested too deeply")
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        _check_depth(item, left - 1)


def _overrides(name: str, value: JsonValue) -> bool:
    """A bare `method` is also an ordinary word, so there it takes a verb."""
    if name == "method":
        return bool(_VERB.search(str(value)))
    return bool(_OVERRIDE.fullmatch(re.sub(r"\[.*|[^a-z]", "", name.lower())))


def _forwarded(headers: Headers, settings: ToolSettings) -> Headers:
    listed = {name.lower() for name in settings.forward_headers}
    kept = [
        (name, value)
        for name, value in headers
        if name.lower() in listed or _FORWARDED.fullmatch(name.lower())
    ]
    return (*kept, ("X-Shadow", "1"))


def _grouped(pairs: Iterable[tuple[str, str]]) -> _Object:
    values: dict[str, list[JsonValue]] = {}
    for name, value in pairs:
        values.setdefault(name, []).append(value)
    return {name: each[0] if len(each) == 1 else each for name, each in values.items()}


def _merged(**parts: JsonValue) -> _Object:
    """One flat object, unless two parts share a name."""
    given = {place: part for place, part in parts.items() if part != {}}
    items = [
        item
        for place, part in given.items()
        for item in (part if isinstance(part, dict) else {place: part}).items()
    ]
    return dict(items) if len(dict(items)) == len(items) else given
