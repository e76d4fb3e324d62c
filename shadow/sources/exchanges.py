"""Reads a finished request and response, in the form that `POST /exchanges` and plain log files share."""

import base64
import hashlib
import json
import re
import time
from dataclasses import replace
from datetime import UTC, datetime

from pydantic import JsonValue

from sampler import HOP_BY_HOP, Ending, Headers, Request, Response, Sample, Scrubber, digest
from shadow.core.skips import Skip, SkipReason
from shadow.formats import bodies, values
from shadow.formats.values import Object

_NOT_KEPT = {name.decode() for name in HOP_BY_HOP} | {"host", "expect", "content-length", "x-forwarded-for"}
_TOKEN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_TARGET = re.compile(r"/[!-~]*")
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0a-\x1f\x7f\ud800-\udfff]")
# A time past this, in the year 2286, was written in milliseconds or less.
_MAX_SECONDS = 1e10
_SCRUBBER = Scrubber()


def read_exchange(record: JsonValue) -> Sample:
    """Reads an exchange, and leaves the credentials out of its headers and query. Raises Skip.

    The id is a digest, so the same record always has the same one. A missing time is read as now, a missing
    latency as 0, and a missing version as empty. The bodies are as they were recorded.
    """
    sample = read_exchange_with_credentials(record)
    request = replace(
        sample.request,
        target=_SCRUBBER.url(sample.request.target),
        headers=_without_credentials(sample.request.headers),
    )
    response = replace(sample.response, headers=_without_credentials(sample.response.headers))
    return replace(sample, request=request, response=response)


def read_exchange_with_credentials(record: JsonValue) -> Sample:
    """Reads an exchange whole, for a caller that will also look for its credentials in the bodies."""
    if not isinstance(record, dict):
        raise _unreadable("an exchange is not a JSON object. Write one with `request` and `response`")
    response = _response(values.fields(record.get("response")), record.get("latency"))
    request = _request(values.fields(record.get("request")), response)
    session = values.rendered(record.get("session"))
    return Sample(
        id=_id_of(record, request, response),
        captured_at=_time(record.get("started_at")),
        production_version=values.rendered(record.get("production_version")),
        request=request,
        response=response,
        session=digest(session) if session else None,
    )


def _request(fields: Object, response: Response) -> Request:
    headers, body = _content(fields, "request")
    method = fields.get("method") or "POST"
    if not (isinstance(method, str) and _TOKEN.fullmatch(method)):
        raise _unreadable("request.method is not an HTTP method. Write it like POST")
    target = fields.get("path") or _usual_path(body, response.body)
    if not (isinstance(target, str) and _TARGET.fullmatch(target)):
        raise _unreadable("request.path is not a path. Write it percent-encoded, like /v1/chat/completions")
    if not bodies.header(headers, "content-type") and body.lstrip().startswith((b"{", b"[")):
        headers += (("Content-Type", "application/json"),)
    return Request(method.upper(), target, headers, body)


def _response(fields: Object, latency: JsonValue) -> Response:
    headers, body = _content(fields, "response")
    status = values.count(fields.get("status", 200))
    if status is None or not 100 <= status <= 599:
        raise _unreadable("response.status is not an HTTP status. Write a number, like 200")
    seconds = 0.0 if latency is None else _seconds(latency)
    if seconds is None:
        raise _unreadable("latency is not a duration. Write seconds, like 1.2")
    ending = Ending.CUT if fields.get("complete") is False else Ending.COMPLETE
    return Response(status, headers, body, seconds, ending)


def _content(fields: Object, side: str) -> tuple[Headers, bytes]:
    """Returns the headers and the body of the request or the response."""
    headers = _headers(fields.get("headers"), side)
    encoded, body = fields.get("body_base64"), fields.get("body")
    if isinstance(encoded, str):
        try:
            return headers, base64.b64decode(encoded, validate=True)
        except ValueError:
            raise _unreadable(f"{side}.body_base64 is not base64. Use the standard alphabet") from None
    if body is None:
        raise _unreadable(f"{side}.body is missing. Give it as JSON or text, or give body_base64")
    try:
        text = body if isinstance(body, str) else json.dumps(body, ensure_ascii=False)
    except RecursionError:
        raise _unreadable(f"{side}.body is nested too deeply. Give it as text") from None
    # A body that was written as JSON or text is no longer compressed, whatever its headers said.
    headers = tuple(header for header in headers if header[0].lower() != "content-encoding")
    return headers, text.encode(errors="backslashreplace")


def _headers(written: JsonValue, side: str) -> Headers:
    if not isinstance(written, dict | None):
        raise _unreadable(f"{side}.headers is not an object. Write each name with its value")
    headers = []
    for name, value in values.fields(written).items():
        # HTTP/2's pseudo-headers, such as :path, are in some gateways' logs.
        if name.lower() in _NOT_KEPT or name.startswith(":"):
            continue
        for item in value if isinstance(value, list) else [value]:
            text = item if isinstance(item, str) else values.rendered(item)
            if not _TOKEN.fullmatch(name) or _CONTROL_CHARACTER.search(text):
                raise _unreadable(f"{side}.headers has a character that HTTP forbids. Remove that header")
            headers.append((name, text))
    return tuple(headers)


def _without_credentials(headers: Headers) -> Headers:
    return _SCRUBBER.headers([(name.encode(), value.encode()) for name, value in headers])


def _usual_path(request_body: bytes, response_body: bytes) -> str:
    """Returns the path of the model format that the bodies plainly have."""
    request = values.fields(bodies.parse(bodies.decode(request_body)))
    if "messages" in request:
        response = values.fields(bodies.parse(bodies.decode(response_body)))
        is_anthropic = (
            "system" in request
            or response.get("type") in ("message", "error")
            or b"message_start" in response_body[:40]
        )
        return "/v1/messages" if is_anthropic and "choices" not in response else "/v1/chat/completions"
    if "input" in request and "model" in request and b'"embedding"' not in response_body[:200]:
        return "/v1/responses"
    raise Skip(SkipReason.UNKNOWN_FORMAT, "request.path is missing, and the body does not show it. Add it.")


def _time(written: JsonValue) -> float:
    if written is None:
        return time.time()
    if isinstance(written, str):
        try:
            moment = datetime.fromisoformat(written)
            written = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        except (ValueError, OverflowError):
            written = None
    seconds = _seconds(written)
    if seconds is None:
        raise _unreadable("started_at is not a time. Write seconds since 1970, or ISO 8601")
    return seconds


def _seconds(written: JsonValue) -> float | None:
    if isinstance(written, int | float) and not isinstance(written, bool) and 0 <= written < _MAX_SECONDS:
        return float(written)
    return None


def _id_of(record: Object, request: Request, response: Response) -> str:
    """Digests the content as well as the sender's id, because two senders may both count from 1."""
    names = [values.rendered(record.get(name)) for name in ("id", "started_at", "session")]
    head = json.dumps([*names, request.target.partition("?")[0], len(request.body)]).encode()
    hashed = hashlib.blake2b(head, digest_size=16)
    hashed.update(request.body)
    hashed.update(response.body)
    return hashed.hexdigest()


def _unreadable(problem: str) -> Skip:
    return Skip(SkipReason.UNREADABLE_REQUEST, f"{problem}.")
