"""The messages that travel on the queue. Times are seconds since the epoch, and durations are seconds."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum

Headers = tuple[tuple[str, str], ...]


class Ending(StrEnum):
    """How an exchange ended on the wire, whatever its body says."""

    COMPLETE = "complete"
    CUT = "cut"
    TIMEOUT = "timeout"
    UNREACHABLE = "unreachable"


class Drop(StrEnum):
    """Why a sampled request did not reach the queue."""

    CEILING = "ceiling"
    CLIENT_LEFT = "client_left"
    REQUEST_INCOMPLETE = "request_incomplete"
    TOO_LARGE = "too_large"
    OPEN_TOO_LONG = "open_too_long"
    CAPTURE_FULL = "capture_full"
    BUFFER_FULL = "buffer_full"
    QUEUE_FULL = "queue_full"
    SHUTDOWN = "shutdown"
    UNCHECKED = "unchecked"
    CONVERSATION_LOST = "conversation_lost"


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
    # Each of the body's first chunks, as (bytes received so far, seconds since the request).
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
    # The boot id of the proxy worker's recorder, if production's tool calls were tied to this sample.
    recorder: str | None = None
    # Whether `session` was made with the installation's salt. `Salt.session_of` reads both kinds.
    salted: bool = False
    # The client's Host header, if production received that in place of its own name.
    host: str | None = None
    # Whether credentials were taken out of the request's body, so that a candidate may miss them.
    credentials_removed: bool = False
    # Whether the request was rebuilt from a trace, and so may lack some of production's options.
    rebuilt: bool = False
    # Whether this is an agent's whole run, as a trace tells it. It is judged, and never replayed.
    agent_run: bool = False
    # For how long before or after this capture a sender may have posted the same exchange.
    repeats_within: float = 0.0
    # Whether this is known to begin its conversation, because production's response issued the session key.
    first_turn: bool = False
    # Since when its process has sampled as it does now. An older conversation may have turns that it missed.
    watched_since: float = 0.0

    @property
    def begins_chain(self) -> bool:
        """Whether the session is only this response's id, which no later request need ever follow."""
        return self.first_turn and self.request.target.partition("?")[0].rstrip("/").endswith("/responses")

    @property
    def key(self) -> str:
        """The partition key. Messages with the same key stay in order on the queue."""
        return self.session or self.id


@dataclass(frozen=True, slots=True)
class Notice(Sample):
    """An exchange that created or changed a sampled conversation. It is never counted, scored or replayed.

    One without a method is a gap: it stands for an exchange that was dropped.
    """

    @classmethod
    def gap(cls, session: str, captured_at: float, *, salted: bool) -> "Notice":
        request, response = Request("", "", (), b""), Response(0, (), b"", 0)
        return cls(os.urandom(16).hex(), captured_at, "", request, response, session, salted=salted)

    @property
    def is_gap(self) -> bool:
        return not self.request.method


@dataclass(frozen=True, slots=True)
class RecordedCall:
    """A call that production made to a tool server while it answered a sample.

    The request and the response are None if the call could not be kept.
    """

    id: str
    sample: str
    server: str
    captured_at: float
    request: Request | None
    response: Response | None

    @property
    def key(self) -> str:
        return self.sample


@dataclass(frozen=True, slots=True)
class Retry:
    """A sample that one candidate did not answer, and that is to be sent to it again."""

    sample: Sample
    comparison: str
    not_before: float

    @property
    def key(self) -> str:
        return self.sample.key


@dataclass(frozen=True, slots=True)
class Heartbeat:
    """A process's periodic report, sent to every partition. Its counters start at the process's boot."""

    boot_id: str
    # The role is "proxy", "recorder" or "evaluator". An evaluator's heartbeats account for no samples: they
    # serve to tell a silent proxy from a backlog.
    role: str
    sent_at: float
    # Every sample this process captured before this time is ahead of the heartbeat, or was dropped.
    watermark: float
    seen: int = 0
    sampled: int = 0
    queued: int = 0
    dropped: Mapping[str, int] = field(default_factory=dict)
    production_version: str = ""
    # Whether this is the last heartbeat before the process stops.
    final: bool = False
    started_at: float = 0
    # A recorder's count of the tool calls that named no sample.
    untied: int = 0
    # A proxy's busiest routes outside `sampling.routes`, with the requests on each since it read its config.
    unsampled_routes: Mapping[str, int] = field(default_factory=dict)

    def repeats(self, last: "Heartbeat | None") -> bool:
        """Return whether the process has no sample open, and only the time has changed since `last`."""
        if last is None or self.watermark < self.sent_at or last.watermark < last.sent_at:
            return False
        return self == replace(last, sent_at=self.sent_at, watermark=self.watermark)


Message = Sample | RecordedCall | Retry | Heartbeat
