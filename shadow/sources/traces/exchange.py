"""A request and its response as a span tells them, and the sample that they make."""

import json
import re
from dataclasses import dataclass

from pydantic import JsonValue

from sampler import Ending, Headers, Request, Response, Sample, digest
from shadow.formats.values import Object, count
from shadow.sources.traces.chat import HIDDEN
from shadow.sources.traces.spans import Span, incomplete

CHAT_PATH = "/v1/chat/completions"
_JSON: Headers = (("content-type", "application/json"),)
_STATUS_IN_MESSAGE = re.compile(r"(?:error code|status(?: code)?):? ([45]\d\d)\b", re.IGNORECASE)
_STATUS_BY_ERROR = {
    "badrequest": 400,
    "authentication": 401,
    "permissiondenied": 403,
    "notfound": 404,
    "unprocessable": 422,
    "ratelimit": 429,
    "internalserver": 500,
}


@dataclass(frozen=True, slots=True)
class Exchange:
    path: str
    request: Object
    # Unused where the span failed.
    response: Object
    headers: Headers = ()


def has_failed(span: Span) -> bool:
    return span.error is not None or span.first("error.type") is not None


def sample_of(span: Span, exchange: Exchange, *, agent_run: bool = False) -> Sample:
    """Makes a sample without a session or a production version. Raises Skip if content was hidden."""
    request = Request("POST", exchange.path, _JSON + exchange.headers, _encoded(exchange.request))
    latency = max(span.ended_at - span.started_at, 0.0)
    if has_failed(span):
        error: Object = {"error": {"message": span.error or span.text("error.type") or "the span failed"}}
        status = 500 if agent_run else _status(span)
        # An error with no status may be the caller's own, such as a cancelled call. Calling production
        # unreachable leaves nothing to compare with, so the error never counts for a candidate.
        ending = Ending.COMPLETE if status else Ending.UNREACHABLE
        response = Response(status, _JSON, _encoded(error), latency, ending)
    else:
        response = Response(200, _JSON, _encoded(exchange.response), latency)
    sample_id = digest(f"span {span.trace_id} {span.span_id}")
    return Sample(sample_id, span.started_at, "", request, response, rebuilt=True, agent_run=agent_run)


def _encoded(body: Object) -> bytes:
    text = json.dumps(body)
    if f'"{HIDDEN}"' in text:
        raise incomplete(
            "OpenInference hid some of its content",
            "Unset OPENINFERENCE_HIDE_*, and raise OPENINFERENCE_BASE64_IMAGE_MAX_LENGTH for large images",
        )
    return text.encode()


def _status(span: Span) -> int:
    """Returns the HTTP status that a failed span names, or 0."""
    error_type = span.text("error.type")
    given: JsonValue = span.first("http.response.status_code")
    if re.fullmatch(r"[45]\d\d", error_type):
        given = int(error_type)
    elif found := _STATUS_IN_MESSAGE.search(span.error or ""):
        given = int(found[1])
    if (status := count(given)) and 400 <= status < 600:
        return status
    names = f"{error_type} {(span.error or '').partition(':')[0]}".lower()
    return next((status for name, status in _STATUS_BY_ERROR.items() if name in names), 0)
