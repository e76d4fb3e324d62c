"""What may be sent to a candidate, and what is taken out first. A verbatim replay can harm production."""

import json
import re
from dataclasses import replace
from urllib.parse import unquote_plus

from pydantic import JsonValue

from sampler import Request
from shadow.config.candidates import CandidateSettings
from shadow.core.skips import Skip, SkipReason
from shadow.formats import bodies
from shadow.formats.server_side import hosted_tools, remove_account_state, server_state
from shadow.formats.values import fields, objects

# Field, header and query names, once lower-cased and without punctuation.
_CALLBACK = re.compile(
    r"x?(webhook|callback|(task)?pushnotification)(s|url|uri|endpoint|config|eventsfilter)?"
)
# Callbacks sit among a request's options. Lists and these keys hold content and schemas, which stay whole.
_SCHEMAS = ("properties", "schema", "json_schema")
_OPTION_DEPTH = 6


def make_safe(request: Request, settings: CandidateSettings, *, to_agent: bool = False) -> Request:
    """Takes out callbacks and production's account's state. With neither, no byte changes. Raises Skip.

    `to_agent` marks a request in an agent protocol, whose fields do not mean what a provider's do.
    """
    body = json_body(request)
    for_provider = {} if to_agent else fields(body)
    if not settings.allow_server_state and (state := next(server_state(for_provider), None)):
        raise Skip(
            SkipReason.SERVER_STATE,
            f"candidate {settings.name}: the request depends on state that production's server holds "
            f"({state}). Set allow_server_state if the candidate keeps a copy of its own.",
        )
    if not settings.allow_hosted_tools and (tool := next(hosted_tools(for_provider), None)):
        raise Skip(
            SkipReason.HOSTED_TOOLS,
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
    keeps_state = to_agent or settings.allow_server_state
    changed = isinstance(body, dict) and not keeps_state and remove_account_state(body)
    # A list at the top is a batch of requests.
    for options in objects(body if isinstance(body, list) else [body]):
        changed |= _strip_object(options, extra) > 0
    if changed:
        return with_json_body(safe, body)
    if body is None and "x-www-form-urlencoded" in bodies.header(request.headers, "content-type").lower():
        return _with_body(
            safe, _strip_form(_decompressed(request).decode("latin-1"), extra).encode("latin-1")
        )
    return safe


def _decompressed(request: Request) -> bytes:
    try:
        return bodies.decompress(request.headers, request.body)
    except bodies.Malformed as error:
        raise Skip(SkipReason.UNREADABLE_REQUEST, f"request: {error}.") from None


def json_body(request: Request) -> JsonValue:
    """The body's object or list, or None where it is something else."""
    body = bodies.parse(bodies.decode(_decompressed(request)))
    if isinstance(body, dict | list):
        return body
    # The candidate's parser might read what ours cannot, and find a callback there.
    if isinstance(body, str) and re.match(r"[\s\0\ufffd]*+(\{|\[\s*+[\[{])", body):
        raise Skip(
            SkipReason.UNREADABLE_REQUEST, "request: its JSON is invalid, so it cannot be checked for replay."
        )
    return None


def with_json_body(request: Request, body: JsonValue) -> Request:
    return _with_body(request, json.dumps(body).encode())


def _with_body(request: Request, body: bytes) -> Request:
    headers = tuple((name, value) for name, value in request.headers if name.lower() != "content-encoding")
    return replace(request, headers=headers, body=body)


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
