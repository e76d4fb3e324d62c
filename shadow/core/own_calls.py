"""Marks the traces that Shadow's own calls cause, so that they are never sampled."""

import secrets

# "shadow" in ASCII. Samplers read only the end of a trace id, which stays random.
_TRACE_ID_START = b"shadow".hex()


def new_traceparent() -> str:
    """Returns a W3C `traceparent` header that begins a trace of Shadow's own."""
    return f"00-{_TRACE_ID_START}{secrets.token_hex(10)}-{secrets.token_hex(8)}-01"


def is_own_trace(trace_id: str) -> bool:
    return trace_id.startswith(_TRACE_ID_START)
