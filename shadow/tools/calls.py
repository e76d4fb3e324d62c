"""Reads a request to a tool server as a call, and rebuilds the request if all of it is understood.

Only a rebuilt request is ever forwarded, so the server cannot find a meaning in it that Shadow missed.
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
# Matches a header, query key or field that overrides the HTTP method, once its name is reduced to letters.
_OVERRIDE = re.compile(r"x?(http)?method(override)?")
_VERB = re.compile(r"(?i)\b(post|put|patch|delete|merge|purge)\b")
# Matches a path segment that some server reads as more than one plain segment, perhaps after decoding it
# a second time.
_AMBIGUOUS = re.compile(r"[/\\;:%?#\x00-\x1f\x7f\ufffd\uff0e\uff0f\uff3c]|^[.\s]*$")
# SDKs fill these fields with a random value for each call. AWS's are in capitals.
_IDEMPOTENCY_KEY = re.compile(r"(?i:idempotency[_-]?(key|token))|Client(Request)?Token")
_FORM, _JSON = "application/x-www-form-urlencoded", "application/json"
_MAX_DEPTH = 64


@dataclass(frozen=True, slots=True)
class Call:
    """One request to a tool server, read as a name and arguments.

    For MCP, `name` is the tool's name. Otherwise it is an HTTP method and a path: the declared route if one
    matches, or else the path as it was sent.
    """

    name: str
    arguments: JsonValue
    # The request that may be forwarded, or None if part of the original was not understood.
    rebuilt: Request | None
    # Only an MCP call has these: its method, its request id, and Shadow's baggage from its `_meta`.
    method: str = ""
    id: JsonValue = None
    ties: dict[str, str] = field(default_factory=dict)

    @property
    def is_step(self) -> bool:
        """Whether this runs a tool, unlike MCP's other methods, such as `initialize`."""
        return self.method in ("", TOOLS_CALL)


def read(request: Request, settings: ToolSettings) -> Call:
    """Read a request as an MCP call or a plain HTTP call, and rebuild it if all of it is understood."""
    path, _, query_text = request.target.partition("?")
    query = parse_qsl(query_text, keep_blank_values=True)
    body, encoded, content_type = _body(request)
    override_headers = [
        (name, value)
        for name, value in request.headers
        if name.lower() != "mcp-method" and _overrides_method(name, value)
    ]
    mcp = path == settings.mcp_path
    parameters_sent: list[tuple[str, JsonValue]] = list(query)
    if not mcp:
        parameters_sent.extend(fields(body).items())
    understood = not (
        encoded is None
        or override_headers
        or bodies.header(request.headers, "upgrade").lower() not in ("", "h2c")
        or any(_overrides_method(name, value) for name, value in parameters_sent)
    )

    def rebuild(path: str, body: bytes | None) -> Request | None:
        if body is None or not understood:
            return None
        headers = _forwarded(request.headers, settings)
        if body:
            headers += (("Content-Type", content_type),)
        target = f"{path}?{urlencode(query)}" if query else path
        return Request(request.method, target, headers, body)

    if mcp and request.method == "DELETE" and bodies.header(request.headers, "mcp-session-id"):
        return Call("", None, rebuild(path, b""), "session/end")
    if mcp and request.method == "POST" and content_type == _JSON and string(fields(body).get("method")):
        message = fields(body)
        method, params = string(message["method"]), fields(message.get("params"))
        rebuilt = rebuild(path, _mcp_message(message, request.headers))
        name, arguments = string(params.get("name")), params.get("arguments") or {}
        return Call(name, arguments, rebuilt, method, message.get("id"), baggage.read_mcp(message))

    name, path_values, plain_path = _route(request.method, path, settings)
    arguments = _merged(
        path=path_values, query=_grouped(query), body=body, headers=_grouped(override_headers)
    )
    return Call(name, arguments, rebuild(plain_path, encoded) if plain_path and not mcp else None)


def plain_arguments(request: Request) -> JsonValue:
    """Read the query and the body of a request that is to no declared tool."""
    query = parse_qsl(request.target.partition("?")[2], keep_blank_values=True)
    return _merged(query=_grouped(query), body=_body(request)[0])


def overrides_method(request: Request) -> bool:
    """Say whether a server may take the request for one with another method."""
    sent = [*request.headers, *fields(plain_arguments(request)).items()]
    return any(_overrides_method(name, value) for name, value in sent)


def identity(name: str, arguments: JsonValue, settings: ToolSettings) -> str:
    """Return a digest that matching calls share: that of their canonical JSON, less ignored fields."""
    text = json.dumps([settings.name, name, compared(name, arguments, settings)], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()


def compared(name: str, arguments: JsonValue, settings: ToolSettings) -> JsonValue:
    """Return the arguments in canonical form, less idempotency keys and ignored fields."""
    declared = settings.calls.get(name)
    ignored = set(settings.ignore)
    if declared:
        ignored.update(declared.ignore)

    def counts(key: str) -> bool:
        return key not in ignored and not _IDEMPOTENCY_KEY.fullmatch(key)

    def canonical(value: JsonValue) -> JsonValue:
        if isinstance(value, dict):
            return {key: canonical(item) for key, item in value.items() if counts(key)}
        if isinstance(value, list):
            return list(map(canonical, value))
        if isinstance(value, float) and value.is_integer():
            return int(value)
        return value

    return canonical(arguments)


def _mcp_message(message: Object, headers: Headers) -> bytes | None:
    """Encode an MCP message again with only the keys that Shadow reads, or return None if it is unsafe.

    Other keys are dropped because some servers take `Name` for `name`. The headers must agree with the body
    because some servers route by them.
    """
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
    """Match a path to a declared route.

    Return the tool's name, the values of the route's placeholders, and the path written again from the route.
    That path is None if no route matches, or if a server might read one of the values differently.
    """
    segments = [unquote(segment) for segment in path.split("/")]
    routes = [name for name in settings.calls if name.startswith(f"{method} /")]
    # Writes are tried first, and in any spelling. If GET /jobs/purge is declared as a write, then
    # GET /jobs/PURGE.json must not pass for the read GET /jobs/{id}.
    routes.sort(key=lambda name: (settings.calls[name].effect == "read", name.count("{")))
    for name in routes:
        parts = name.partition(" ")[2].split("/")
        if len(parts) != len(segments):
            continue
        values: dict[str, str] = {}
        literals = []
        for part, segment in zip(parts, segments, strict=True):
            if part.startswith("{"):
                values[part[1:-1]] = segment
            else:
                literals.append((part, segment))
        if all(part == segment for part, segment in literals) and all(values.values()):
            plain_path = _filled_route(parts, segments)
            is_ambiguous = any(map(_AMBIGUOUS.search, values.values()))
            return name, dict(values), None if is_ambiguous else plain_path
        is_write = settings.calls[name].effect == "write"
        if is_write and all(_stem(part) == _stem(segment) for part, segment in literals):
            break
    return f"{method} {path}", {}, None


def _filled_route(parts: list[str], segments: list[str]) -> str:
    """Join a route's parts into a path, with the quoted segment in place of each placeholder."""
    filled = []
    for part, segment in zip(parts, segments, strict=True):
        filled.append(quote(segment, safe="@") if part.startswith("{") else part)
    return "/".join(filled)


def _stem(segment: str) -> str:
    """Reduce a segment to what a lenient server compares: no extension, padding or case."""
    return segment.partition(".")[0].strip().casefold()


def _body(request: Request) -> tuple[JsonValue, bytes | None, str]:
    """Return the body's value, that value encoded again, and the content type of that encoding.

    The encoding is None unless the body is empty, JSON or a form.
    """
    try:
        raw = bodies.decompress(request.headers, request.body)
        text = raw.decode()
    except (ValueError, Skip):
        digest = hashlib.sha256(request.body).hexdigest()[:16]
        return f"[{len(request.body)} bytes, sha256 {digest}]", None, ""
    if not text:
        return {}, b"", ""
    content_type = bodies.header(request.headers, "content-type").partition(";")[0].strip().lower()
    if content_type == _FORM:
        form = parse_qsl(text, keep_blank_values=True)
        return _grouped(form), urlencode(form).encode(), _FORM
    try:
        # Only orjson rejects what JSON forbids, like NaN, and only json shows repeated keys.
        orjson.loads(raw)
        value: JsonValue = json.loads(text, object_pairs_hook=_object_without_repeats)
        _check_depth(value, _MAX_DEPTH)
    except (ValueError, RecursionError):
        return text, None, ""
    return value, json.dumps(value).encode(), _JSON


def _object_without_repeats(pairs: list[tuple[str, JsonValue]]) -> _Object:
    by_key = dict(pairs)
    if len(by_key) < len(pairs):
        raise ValueError("a key repeats")
    return by_key


def _check_depth(value: JsonValue, levels_left: int) -> None:
    if not levels_left:
        raise ValueError("nested too deeply")
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            _check_depth(item, levels_left - 1)


def _overrides_method(name: str, value: JsonValue) -> bool:
    """Say whether a header, query parameter or field may override the HTTP method.

    `method` is also an ordinary word, so under that exact name the value must hold an HTTP verb.
    """
    if name == "method":
        return bool(_VERB.search(str(value)))
    return bool(_OVERRIDE.fullmatch(re.sub(r"\[.*|[^a-z]", "", name.lower())))


def _forwarded(headers: Headers, settings: ToolSettings) -> Headers:
    """Return the headers that may be forwarded, with one that marks the request as Shadow's."""
    listed = {name.lower() for name in settings.forward_headers}
    kept = [
        (name, value)
        for name, value in headers
        if name.lower() in listed or _FORWARDED.fullmatch(name.lower())
    ]
    return (*kept, ("X-Shadow", "1"))


def _grouped(pairs: Iterable[tuple[str, str]]) -> _Object:
    """Turn name and value pairs into an object, in which a repeated name has a list of its values."""
    values: dict[str, list[JsonValue]] = {}
    for name, value in pairs:
        values.setdefault(name, []).append(value)
    return {name: group[0] if len(group) == 1 else group for name, group in values.items()}


def _merged(**parts: JsonValue) -> _Object:
    """Merge a request's parts into one flat object, or keep them apart if two have a key in common."""
    given = {place: part for place, part in parts.items() if part != {}}
    items: list[tuple[str, JsonValue]] = []
    for place, part in given.items():
        if isinstance(part, dict):
            items.extend(part.items())
        else:
            items.append((place, part))
    flat = dict(items)
    return flat if len(flat) == len(items) else given
