"""One record for each table. A test checks that their fields match the migrations' columns."""

from collections.abc import Mapping
from dataclasses import Field, dataclass, field
from datetime import UTC, datetime
from typing import Any, ClassVar, Protocol

# The `side` of production's answer. A candidate's side is its comparison's id.
PRODUCTION = "production"


class Row(Protocol):
    """A dataclass whose fields are the columns of `table`."""

    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]
    table: ClassVar[str]


@dataclass(frozen=True, slots=True)
class SampleRow:
    """A sample that reached an evaluator, with production's numbers.

    A sample that no candidate could answer is `dropped`, and still has those numbers.
    """

    table: ClassVar[str] = "samples"

    captured_at: datetime
    id: str
    dropped: str = ""
    replayed: bool = False
    session: str = ""
    production_version: str = ""
    panel: str = ""
    # The request and response ids that feedback can name.
    keys: tuple[str, ...] = ()
    slices: Mapping[str, str] = field(default_factory=dict)
    outcome: str = ""
    metrics: Mapping[str, float] = field(default_factory=dict)
    issues: tuple[str, ...] = ()
    review: tuple[str, ...] = ()
    thread: str = ""


@dataclass(frozen=True, slots=True)
class PairRow:
    """Both sides' numbers, or the reason why this comparison has none for the sample."""

    table: ClassVar[str] = "pairs"

    comparison: str
    captured_at: datetime
    sample: str
    skipped: str = ""
    session: str = ""
    slices: Mapping[str, str] = field(default_factory=dict)
    production_outcome: str = ""
    production_metrics: Mapping[str, float] = field(default_factory=dict)
    production_issues: tuple[str, ...] = ()
    candidate_outcome: str = ""
    candidate_metrics: Mapping[str, float] = field(default_factory=dict)
    candidate_issues: tuple[str, ...] = ()
    candidate_review: tuple[str, ...] = ()
    # The hard-fail graders that the candidate tripped.
    hard_fails: tuple[str, ...] = ()
    # Where there is no session: an encoded `Thread`.
    thread: str = ""
    # Why the judges left a score out on either side.
    unscored: str = ""


@dataclass(frozen=True, slots=True)
class TranscriptRow:
    """One side's redacted text, as JSON. A candidate's row has a task only if its history was its own."""

    table: ClassVar[str] = "transcripts"

    captured_at: datetime
    sample: str
    side: str
    task: str
    answer: str
    scorecard: str
    format: int = 1
    # In format 2 the messages are in `pieces`, and these columns refer to them.
    history: str = ""
    pieces: tuple[int, ...] = ()
    placeholders: str = ""


@dataclass(frozen=True, slots=True)
class PieceRow:
    """A redacted message that a conversation's turns share on one day, or a group of such messages' ids."""

    table: ClassVar[str] = "pieces"

    history: str
    id: int
    day: datetime
    text: str = ""
    members: tuple[int, ...] = ()
    format: int = 1


@dataclass(frozen=True, slots=True)
class JudgementRow:
    """One judge's scores, which outlive the transcript. `position` is the order of asking."""

    table: ClassVar[str] = "judgements"

    captured_at: datetime
    sample: str
    side: str
    judge: str
    position: int
    scores: Mapping[str, int | None]
    confidence: str
    abstained: bool
    audited: bool


@dataclass(frozen=True, slots=True)
class ComparisonRow:
    """A comparison that an evaluator took up. `definition` holds it as JSON."""

    table: ClassVar[str] = "comparisons"

    id: str
    registered_at: datetime
    definition: str
    format: int = 1


@dataclass(frozen=True, slots=True)
class HeartbeatRow:
    """A process's latest heartbeat to have taken effect on one partition."""

    table: ClassVar[str] = "last_heartbeats"

    boot_id: str
    partition: int
    partitions: int
    role: str
    sent_at: datetime
    watermark: datetime
    seen: int = 0
    sampled: int = 0
    queued: int = 0
    dropped: Mapping[str, int] = field(default_factory=dict)
    production_version: str = ""
    final: bool = False
    unsampled_routes: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class DropRow:
    """A proxy's running count of one drop reason, at a time when it had grown."""

    table: ClassVar[str] = "drops"

    boot_id: str
    reason: str
    at: datetime
    total: int


@dataclass(frozen=True, slots=True)
class SpendRow:
    """One evaluator's running total for one judge or candidate in one minute."""

    table: ClassVar[str] = "spend"

    minute: datetime
    boot_id: str
    spender: str
    role: str
    calls: int = 0
    failures: int = 0
    tokens: int = 0
    dollars: float = 0.0
    # The part of `dollars` that was charged for unpriced models.
    estimated_dollars: float = 0.0


@dataclass(frozen=True, slots=True)
class EventRow:
    """A fact that the server appended to its state, as JSON."""

    table: ClassVar[str] = "events"

    kind: str
    subject: str
    at: datetime
    body: str
    format: int = 1


@dataclass(frozen=True, slots=True)
class FeedbackRow:
    """A user's thumb. `key` is a request or response id, whose sample may be stored later, or never."""

    table: ClassVar[str] = "feedback"

    key: str
    at: datetime
    up: bool


@dataclass(frozen=True, slots=True)
class LabelRow:
    """One person's scores for one side's answer to a sample."""

    table: ClassVar[str] = "labels"

    sample: str
    side: str
    labeller: str
    at: datetime
    scores: Mapping[str, int]
    should_refuse: bool = False


@dataclass(frozen=True, slots=True)
class ToolCallRow:
    """One of production's tool calls, unredacted: its versioned queue message, in base64."""

    table: ClassVar[str] = "tool_calls"

    sample: str
    id: str
    expires_at: datetime
    message: str


@dataclass(frozen=True, slots=True)
class ConversationRow:
    """One entry of a conversation's journal: compressed JSON, encrypted, in base64."""

    table: ClassVar[str] = "conversations"

    conversation: str
    id: int
    sample: str
    expires_at: datetime
    entry: str
    format: int = 1


@dataclass(frozen=True, slots=True)
class ToolStepRow:
    """A candidate's step in one replay, as unredacted JSON. The row that begins a replay has none."""

    table: ClassVar[str] = "tool_steps"

    replay: str
    at: datetime
    id: str
    sample: str
    expires_at: datetime
    step: str
    format: int = 1


@dataclass(frozen=True, slots=True)
class RecorderRow:
    """A run of one process's heartbeats on one partition of the tool calls' queue.

    The process's count of losses, `lost`, did not change during the run.
    """

    table: ClassVar[str] = "recorders"

    boot_id: str
    partition: int
    lost: int
    role: str
    started_at: datetime
    first_at: datetime
    last_at: datetime
    watermark: datetime
    partitions: int
    final: bool = False
    untied: int = 0


@dataclass(frozen=True, slots=True)
class RefusedRouteRow:
    """One process's running totals of the calls that a sealed candidate was refused on one route."""

    table: ClassVar[str] = "refused_routes"

    candidate: str
    scheme: str
    host: str
    port: int
    route: str
    obstacle: str
    boot_id: str
    calls: int
    in_replays: int
    at: datetime


@dataclass(frozen=True, slots=True)
class EnvelopeRow:
    """What a request held beside its task, as redacted JSON."""

    table: ClassVar[str] = "envelopes"

    captured_at: datetime
    sample: str
    expires_at: datetime
    envelope: str
    format: int = 1
    # In format 2 the messages are in `pieces`, and these columns refer to them.
    history: str = ""
    pieces: tuple[int, ...] = ()
    placeholders: str = ""


def moment(seconds: float) -> datetime:
    """Converts a Unix time to a datetime in UTC."""
    return datetime.fromtimestamp(seconds, UTC)
