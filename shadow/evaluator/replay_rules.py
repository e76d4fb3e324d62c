"""What may be sent to a candidate, and what is taken out first. A verbatim replay can harm production."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from urllib.parse import unquote_plus

from pydantic import JsonValue

from sampler.messages import Request
from shadow.evaluator.settings import CandidateSettings
from shadow.formats import bodies
from shadow.formats.errors import Unreadable
from shadow.formats.values import Object, fields, objects, string

# Field, header and query names, once lower-cased and without punctuation.
_CALLBACK = re.compile(
    r"x?(webhook|callback|(task)?pushnotification)(s|url|uri|endpoint|config|eventsfilter)?"
)
# Callbacks sit among a request's options. Lists and these keys hold content and schemas, which stay whole.
_SCHEMAS = ("properties", "schema", "json_schema")
_OPTION_DEPTH = 6
# Tools that the caller runs, or that only search the request's own tools. Any other type is hosted.
_CLIENT_TOOL = re.compile(
    r"function|custom|namespace|local_shell|apply_patch|(bash|computer|memory|text_editor|tool_search)(_\w+)?"
)


class Skipped(Exception):
    """The sample says nothing about the candidate. `reason` is what the skip is counted under."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason
        self.message = message


def make_safe(request: Request, settings: CandidateSettings) -> Request:
    """The request without its callbacks, byte for byte where it has none. Raises Skipped."""
    body = _json(request)
    if not settings.allow_server_state and (state := next(_server_state(fields(body)), None)):
        raise Skipped(
            "server_state",
            f"candidate {settings.name}: the request depends on state that production's server holds "
            f"({state}). Set allow_server_state if the candidate keeps a copy of its own.",
        )
    if not settings.allow_hosted_tools and (tool := next(_hosted_tools(fields(body)), None)):
        raise Skipped(
            "hosted_tools",
            f"candidate {settings.name}: the request would run a hosted tool again ({tool}). "
            "Set allow_hosted_tools if that is harmless.",
        )
    extra = {_plain(name) for name in settings.strip_fields}
    path, mark, query = request.target.partition("?")
    safe = replace(
        request,
        target=path + mark + _strip_form(query, extra),
        headers=tuple((name, value) for name, value in request.headers if not _is_callback(name, extra)),
    )
    # A list at the top is a batch of requests.
    if sum(_strip_object(each, extra) for each in objects(body if isinstance(body, list) else [body])):
        return _with_body(safe, json.dumps(body).encode())
    if body is None and "x-www-form-urlencoded" in bodies.header(request.headers, "content-type").lower():
        return _with_body(
            safe, _strip_form(_decompressed(request).decode("latin-1"), extra).encode("latin-1")
        )
    return safe


def with_overrides(request: Request, settings: CandidateSettings) -> Request:
    """The request with the candidate's own path and model. Raises Skipped."""
    if settings.path:
        _, mark, query = request.target.partition("?")
        request = replace(request, target=settings.path + ("" if "?" in settings.path else mark + query))
    if settings.model and isinstance(body := _json(request), dict):
        request = _with_body(request, json.dumps(body | {"model": settings.model}).encode())
    return request


def _decompressed(request: Request) -> bytes:
    try:
        return bodies.decompress(request.headers, request.body)
    except Unreadable as error:
        raise Skipped(error.reason, error.message) from None
    except bodies.Malformed as error:
        raise Skipped("unreadable_request", f"request: {error}.") from None


def _json(request: Request) -> JsonValue:
    """The body's object or list, or None where it is something else."""
    body = bodies.parse(bodies.decode(_decompressed(request)))
    if isinstance(body, dict | list):
        return body
    # The candidate's parser might read what ours cannot, and find a callback there.
    if isinstance(body, str) and re.match(r"[\s\0\ufffd]*+(\{|\[\s*+[\[{])", body):
        raise Skipped(
            "unreadable_request", "request: its JSON is invalid, so it cannot be checked for replay."
        )
    return None


def _with_body(request: Request, body: bytes) -> Request:
    headers = tuple((name, value) for name, value in request.headers if name.lower() != "content-encoding")
    return replace(request, headers=headers, body=body)


def _server_state(body: Object) -> Iterator[str]:
    # Other APIs use these words for the text itself, so the value must look like a reference.
    for key in ("conversation", "previous_response_id", "container"):
        if re.fullmatch(r"\S+", string(fields(body.get(key)).get("id") or body.get(key))):
            yield key
    if body.get("background") is True:
        yield "background"
    if fields(body.get("prompt")).get("id"):
        yield "prompt"
    for item in objects(body.get("input")) + objects(body.get("messages")):
        if item.get("type") == "item_reference":
            yield "item_reference"
        for part in objects(item.get("content")):
            if any(fields(holder).get("file_id") for holder in (part, part.get("file"), part.get("source"))):
                yield "file_id"


def _hosted_tools(body: Object) -> Iterator[str]:
    if body.get("mcp_servers"):
        yield "mcp_servers"
    if body.get("web_search_options") is not None:
        yield "web_search_options"
    for tool in objects(body.get("tools")):
        kind = string(tool.get("type")) or "function"
        local_shell = kind == "shell" and fields(tool.get("environment")).get("type") in (None, "local")
        if not (local_shell or _CLIENT_TOOL.fullmatch(kind)):
            yield kind[:40]


def _plain(name: str) -> str:
    return name.lower().replace("_", "").replace("-", "")


def _is_callback(name: str, extra: set[str]) -> bool:
    return _plain(name) in extra or bool(_CALLBACK.fullmatch(_plain(name)))


def _strip_form(form: str, extra: set[str]) -> str:
    pairs = form.split("&")
    return "&".join(pair for pair in pairs if not _is_callback(unquote_plus(pair.partition("=")[0]), extra))


def _strip_object(options: dict[str, JsonValue], extra: set[str], depth: int = _OPTION_DEPTH) -> int:
    """Removes callbacks in place, and says how many."""
    removed = 0
    for key, value in list(options.items()):
        if _is_callback(key, extra):
            del options[key]
            removed += 1
        elif isinstance(value, dict) and depth > 1 and key not in _SCHEMAS:
            removed += _strip_object(value, extra, depth - 1)
    return removed
