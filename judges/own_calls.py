"""Marks Shadow's own calls to models and agents, so that their traces and logs are never sampled."""

import secrets
import sys

# "shadow" in ASCII. Samplers read only the end of a trace id, which stays random.
_TRACE_ID_START = b"shadow".hex()


def own_call_headers() -> dict[str, str]:
    """Returns the headers of one call. A server that continues its trace keeps the mark in every span."""
    return {"X-Shadow": "1", "traceparent": f"00-{_new_trace_id()}-{secrets.token_hex(8)}-01"}


def mark_own_process() -> None:
    """Puts all later spans in a trace of Shadow's own, if this process was started with instrumentation."""
    if "opentelemetry.trace" not in sys.modules:
        return
    from opentelemetry import context, trace

    # The parent is not sampled, so by default the spans below it are not even sent.
    parent = trace.SpanContext(int(_new_trace_id(), 16), secrets.randbits(63) + 1, is_remote=True)
    context.attach(trace.set_span_in_context(trace.NonRecordingSpan(parent)))


def is_own_trace(trace_id: str) -> bool:
    return trace_id.startswith(_TRACE_ID_START)


def _new_trace_id() -> str:
    return _TRACE_ID_START + secrets.token_hex(10)
