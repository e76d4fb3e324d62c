"""What travels on the queue. Times are seconds since the epoch, durations are seconds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

Headers = tuple[tuple[str, str], ...]


class Ending(StrEnum):
    """How an exchange ended on the wire, whatever its body says."""

    COMPLETE = "complete"
    CUT = "cut"
    TIMEOUT = "timeout"
    UNREACHABLE = "unreachable"


@dataclass(frozen=True, slots=True)
class Request:
    """A captured request, without credentials or hop-by-hop headers."""

    method: str
    target: str
    headers: Headers
    body: bytes


@dataclass(frozen=True, slots=True)
class Response:
    """One side's response, with the body still encoded as it was sent."""

    status: int
    headers: Headers
    body: bytes
    latency: float
    ending: Ending = Ending.COMPLETE
    # (bytes so far, seconds since the request) for the body's first chunks.
    arrivals: tuple[tuple[int, float], ...] = ()


@dataclass(frozen=True, slots=True)
class Sample:
    """A captured request with production's response."""

    id: str
    captured_at: float
    production_version: str
    request: Request
    response: Response
    # A digest of the session key, never the key itself.
    session: str | None = None


@dataclass(frozen=True, slots=True)
class Heartbeat:
    """A process's sign of life, sent to every partition. Its counters run from its boot."""

    boot_id: str
    # "proxy", or "evaluator": those carry no samples, and tell a silent proxy from a backlog.
    role: str
    sent_at: float
    # Every sample this process captured before this time is ahead of the heartbeat, or was dropped.
    watermark: float
    seen: int = 0
    sampled: int = 0
    queued: int = 0
    dropped: Mapping[str, int] = field(default_factory=dict)
    production_version: str = ""
    final: bool = False


Message = Sample | Heartbeat
