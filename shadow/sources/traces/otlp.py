"""Decodes an OTLP export request, in protobuf or JSON, as spans and events."""

import base64
import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Literal

from google.protobuf.message import DecodeError
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.trace.v1.trace_pb2 import Status, TracesData
from pydantic import JsonValue

from shadow.core.errors import InvalidInput
from shadow.formats import bodies
from shadow.formats.values import Object, fields, objects
from shadow.sources.traces.spans import Span, text_of

Signal = Literal["traces", "logs"]

MAX_DEPTH = 64
_NANOSECONDS = 1e9
_TRACE_ID_BYTES, _SPAN_ID_BYTES = 16, 8
_HEX = re.compile(r"[0-9a-fA-F]*")
_INTEGER = re.compile(r"-?[0-9]{1,20}")


def read_spans(body: bytes, signal: Signal, *, is_json: bool) -> list[Span]:
    """Reads a decompressed request. Of events and logs it keeps only GenAI's. Raises InvalidInput."""
    if is_json:
        return spans_in_json(bodies.parse(bodies.decode(body)), signal)
    try:
        # These have the same encoding as the export requests, whose modules would import gRPC's stubs.
        if signal == "traces":
            return _checked(_protobuf_spans(TracesData.FromString(body)))
        return _checked(_protobuf_logs(LogsData.FromString(body)))
    except DecodeError:
        raise InvalidInput(
            f"OTLP {signal}: the body is not valid protobuf, or is nested too deeply. "
            "If it is JSON, send Content-Type: application/json."
        ) from None


def spans_in_json(document: JsonValue, signal: Signal) -> list[Span]:
    """Reads a request whose JSON is parsed already. Raises InvalidInput."""
    key, read = ("resourceSpans", _json_spans) if signal == "traces" else ("resourceLogs", _json_logs)
    if not isinstance(document, dict) or not isinstance(document.get(key) or [], list):
        raise InvalidInput(
            f"OTLP {signal}: the body is not a JSON object with a list under {key}. "
            "If it is protobuf, send Content-Type: application/x-protobuf."
        )
    return _checked(span for group in objects(document.get(key)) for span in read(group))


def _checked(spans: Iterable[Span]) -> list[Span]:
    kept = []
    for span in spans:
        if span.is_event:
            name = span.text("event.name") or span.name
            if name.startswith("gen_ai.") and not name.endswith(".chunk"):
                kept.append(_identified(replace(span, name=name)))
        elif span.trace_id and span.span_id:
            kept.append(span)
        else:
            raise InvalidInput("OTLP traces: a span lacks its trace id or its span id. Give it both.")
    return kept


def _identified(event: Span) -> Span:
    """Gives an event an id of its own, and a trace of its own if it was made outside any."""
    content = json.dumps([event.parent_id, event.name, event.span_id, event.attributes, event.body])
    digest = hashlib.blake2b(content.encode(), digest_size=_TRACE_ID_BYTES).hexdigest()
    return replace(event, trace_id=event.trace_id or digest, span_id=digest)


def _event(owner: Span, name: str, nanoseconds: int, attributes: Object, dropped: int) -> Span:
    """Makes an event of `owner`. Its exact time stands in for its id, since seconds would round it."""
    at = nanoseconds / _NANOSECONDS
    return Span(
        owner.trace_id,
        str(nanoseconds),
        owner.span_id,
        name,
        started_at=at,
        ended_at=at,
        attributes=attributes,
        resource=owner.resource,
        dropped=dropped,
        is_event=True,
    )


def _hex(raw: bytes) -> str:
    return raw.hex() if any(raw) else ""


def _protobuf_spans(data: TracesData) -> Iterator[Span]:
    for group in data.resource_spans:
        resource = _protobuf_attributes(group.resource.attributes)
        for scope in group.scope_spans:
            for sent in scope.spans:
                span = Span(
                    _hex(sent.trace_id),
                    _hex(sent.span_id),
                    _hex(sent.parent_span_id),
                    sent.name,
                    started_at=sent.start_time_unix_nano / _NANOSECONDS,
                    ended_at=sent.end_time_unix_nano / _NANOSECONDS,
                    attributes=_protobuf_attributes(sent.attributes),
                    resource=resource,
                    dropped=sent.dropped_attributes_count,
                    error=sent.status.message if sent.status.code == Status.STATUS_CODE_ERROR else None,
                )
                yield span
                for event in sent.events:
                    attributes = _protobuf_attributes(event.attributes)
                    dropped = event.dropped_attributes_count + sent.dropped_events_count
                    yield _event(span, event.name, event.time_unix_nano, attributes, dropped)


def _protobuf_logs(data: LogsData) -> Iterator[Span]:
    for group in data.resource_logs:
        resource = _protobuf_attributes(group.resource.attributes)
        for scope in group.scope_logs:
            for record in scope.log_records:
                event = _event(
                    Span(_hex(record.trace_id), _hex(record.span_id), resource=resource),
                    record.event_name,
                    record.time_unix_nano or record.observed_time_unix_nano,
                    _protobuf_attributes(record.attributes),
                    record.dropped_attributes_count,
                )
                yield replace(event, body=_protobuf_value(record.body))


def _protobuf_attributes(pairs: Iterable[KeyValue]) -> dict[str, JsonValue]:
    return {pair.key: _protobuf_value(pair.value) for pair in pairs}


def _protobuf_value(value: AnyValue) -> JsonValue:
    """Converts a value. The protobuf parser has already limited how deep it is."""
    match value.WhichOneof("value"):
        case "string_value":
            return value.string_value
        case "int_value":
            return value.int_value
        case "double_value":
            return value.double_value
        case "bool_value":
            return value.bool_value
        case "array_value":
            return [_protobuf_value(item) for item in value.array_value.values]
        case "kvlist_value":
            return _protobuf_attributes(value.kvlist_value.values)
        case "bytes_value":
            return base64.b64encode(value.bytes_value).decode()
    return None


def _json_spans(group: Object) -> Iterator[Span]:
    resource = _json_attributes(fields(group.get("resource")).get("attributes"))
    for scope in objects(group.get("scopeSpans")):
        for sent in objects(scope.get("spans")):
            status = fields(sent.get("status"))
            has_failed = status.get("code") in (Status.STATUS_CODE_ERROR, "STATUS_CODE_ERROR")
            span = Span(
                _json_id(sent, "traceId", _TRACE_ID_BYTES),
                _json_id(sent, "spanId", _SPAN_ID_BYTES),
                _json_id(sent, "parentSpanId", _SPAN_ID_BYTES),
                text_of(sent.get("name")),
                started_at=_integer(sent, "startTimeUnixNano") / _NANOSECONDS,
                ended_at=_integer(sent, "endTimeUnixNano") / _NANOSECONDS,
                attributes=_json_attributes(sent.get("attributes")),
                resource=resource,
                dropped=_integer(sent, "droppedAttributesCount"),
                error=text_of(status.get("message")) if has_failed else None,
            )
            yield span
            for event in objects(sent.get("events")):
                yield _event(
                    span,
                    text_of(event.get("name")),
                    _integer(event, "timeUnixNano"),
                    _json_attributes(event.get("attributes")),
                    _integer(event, "droppedAttributesCount") + _integer(sent, "droppedEventsCount"),
                )


def _json_logs(group: Object) -> Iterator[Span]:
    resource = _json_attributes(fields(group.get("resource")).get("attributes"))
    for scope in objects(group.get("scopeLogs")):
        for record in objects(scope.get("logRecords")):
            trace_id = _json_id(record, "traceId", _TRACE_ID_BYTES)
            event = _event(
                Span(trace_id, _json_id(record, "spanId", _SPAN_ID_BYTES), resource=resource),
                text_of(record.get("eventName")),
                _integer(record, "timeUnixNano") or _integer(record, "observedTimeUnixNano"),
                _json_attributes(record.get("attributes")),
                _integer(record, "droppedAttributesCount"),
            )
            yield replace(event, body=_json_value(fields(record.get("body")), MAX_DEPTH))


def _json_id(holder: Object, name: str, size: int) -> str:
    """Reads an id. OTLP asks for hexadecimal, but a stock protobuf library writes base64."""
    text = text_of(holder.get(name))
    if len(text) in (0, 2 * size) and _HEX.fullmatch(text):
        return _hex(bytes.fromhex(text))
    try:
        raw = base64.b64decode(text, validate=True)
    except ValueError:
        raw = b""
    if len(raw) != size:
        raise InvalidInput(f"OTLP: a {name} is not an id. Write it as {2 * size} hexadecimal digits.")
    return _hex(raw)


def _integer(holder: Object, name: str) -> int:
    value = holder.get(name) or 0
    if isinstance(value, int | float) and abs(value) < 2**64:
        return int(value)
    if isinstance(value, str) and _INTEGER.fullmatch(value):
        return int(value)
    raise InvalidInput(f"OTLP: a {name} is not a 64-bit integer. Write it as a number, or as its digits.")


def _json_attributes(pairs: JsonValue, depth: int = MAX_DEPTH) -> dict[str, JsonValue]:
    return {
        text_of(pair.get("key")): _json_value(fields(pair.get("value")), depth) for pair in objects(pairs)
    }


def _json_value(value: Object, depth: int) -> JsonValue:
    if depth == 0:
        raise InvalidInput(f"OTLP: a value is nested more than {MAX_DEPTH} deep. Send it as JSON text.")
    if "arrayValue" in value:
        return [_json_value(item, depth - 1) for item in objects(fields(value["arrayValue"]).get("values"))]
    if "kvlistValue" in value:
        return _json_attributes(fields(value["kvlistValue"]).get("values"), depth - 1)
    if "intValue" in value:
        return _integer(value, "intValue")
    for name in ("stringValue", "doubleValue", "boolValue", "bytesValue"):
        if isinstance(value.get(name), str | int | float):
            return value[name]
    return None
