"""Writes OTLP/HTTP's replies, each in the encoding of its request."""

from aiohttp import web
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTracePartialSuccess,
    ExportTraceServiceResponse,
)

from shadow.ingest.admission import Refused
from shadow.sources.traces.otlp import Signal

_JSON, _PROTOBUF = "application/json", "application/x-protobuf"
_REJECTED_FIELDS = {"traces": "rejectedSpans", "logs": "rejectedLogRecords"}


def is_json(request: web.Request) -> bool:
    """Returns whether the request is JSON and not protobuf. Raises Refused if it is neither."""
    if request.content_type not in (_JSON, _PROTOBUF):
        raise Refused(415, f"Content-Type: OTLP is sent as {_PROTOBUF} or as {_JSON}. Use one of them.")
    return request.content_type == _JSON


def accepted(request: web.Request, signal: Signal, rejected: int, cause: str) -> web.Response:
    """Returns a success, which is partial if anything was rejected. An exporter retries neither."""
    if is_json(request):
        partial = {_REJECTED_FIELDS[signal]: str(rejected), "errorMessage": cause}
        return web.json_response({"partialSuccess": partial} if rejected else {})
    # The reply for logs has the same encoding as that for traces.
    reply = ExportTraceServiceResponse()
    if rejected:
        reply.partial_success.rejected_spans = rejected
        reply.partial_success.error_message = cause
    return web.Response(body=reply.SerializeToString(), content_type=_PROTOBUF)


def refused(request: web.Request, refusal: Refused) -> web.Response:
    """Returns a failure, whose body is a google.rpc.Status with only a message."""
    if request.content_type != _PROTOBUF:
        return web.json_response({"message": str(refusal)}, status=refusal.status, headers=refusal.headers)
    # Status has its message in field 2, as this has, and would need another package.
    body = ExportTracePartialSuccess(error_message=str(refusal)).SerializeToString()
    return web.Response(body=body, status=refusal.status, headers=refusal.headers, content_type=_PROTOBUF)
