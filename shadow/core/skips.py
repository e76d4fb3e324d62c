"""Why a sample gave no pair, and what that means for a verdict."""

from collections.abc import Mapping
from dataclasses import replace
from enum import Enum, StrEnum, auto

from sampler import Drop
from stats import Circumstances


class SkipReason(StrEnum):
    """The reasons that arise after the queue. The proxy's own are `Drop`. Both are stored by their values."""

    BUDGET = auto()
    THINNED = auto()
    CALLER_REJECTED = auto()
    PRODUCTION_UNAVAILABLE = auto()
    AGENT_RUN = auto()
    CACHE_HIT = auto()
    OTHER_CALL = auto()
    REPEAT = auto()
    CONVERSATION_BEGAN_EARLIER = auto()
    CONVERSATION_GAP = auto()

    SERVER_STATE = auto()
    HOSTED_TOOLS = auto()
    CREDENTIALS = auto()
    TOO_LARGE = auto()
    UNTRANSLATABLE = auto()
    PASSAGE_NOT_FOUND = auto()
    CONVERSATION_DIVERGED = auto()
    HISTORY_NOT_KEPT = auto()

    UNKNOWN_FORMAT = auto()
    UNKNOWN_ENCODING = auto()
    UNREADABLE_REQUEST = auto()
    PATH_MISMATCH = auto()
    NO_CONTENT = auto()
    INCOMPLETE_SPAN = auto()

    TOO_OLD = auto()
    DEAD_LETTER = auto()
    RECORDING_INCOMPLETE = auto()
    GATEWAY_FAULT = auto()
    PROXY_KILLED = auto()
    EXPIRED = auto()

    CANDIDATE_UNREACHABLE = auto()
    CANDIDATE_THROTTLED = auto()
    CANDIDATE_BUSY = auto()
    CANDIDATE_SETUP = auto()
    CANDIDATE_UNREADABLE = auto()
    CANDIDATE_UNTIED = auto()
    CANDIDATE_CONVERSATION = auto()
    CANDIDATE_UNCONFIRMED = auto()
    CANDIDATE_UNDECLARED_HOST = auto()

    @property
    def may_pass(self) -> bool:
        """Whether asking the candidate again later could give an answer."""
        return self in _TRANSIENT


class Skip(Exception):
    """Raised when a sample gives no answer, for a reason that says nothing of the answer's quality.

    The message gives the fix.
    """

    def __init__(self, reason: SkipReason, message: str = "", retry_after: float = 0) -> None:
        super().__init__(message)
        self.reason = reason
        self.message = message
        self.retry_after = retry_after


class Cause(Enum):
    """The groups of skip reasons, by what a skipped sample could hide from a verdict."""

    # The sample was left out at random, or there was nothing to compare with. This hides nothing.
    FREE = auto()
    # The sample was left out for what the request is, so requests of that kind are never compared.
    REQUEST_KIND = auto()
    # The sample was lost to a fault of Shadow's, whatever the candidate would have done.
    SHADOW = auto()
    # The candidate was asked, and no answer could be had.
    CANDIDATE = auto()


_TRANSIENT = frozenset(
    {SkipReason.CANDIDATE_UNREACHABLE, SkipReason.CANDIDATE_THROTTLED, SkipReason.CANDIDATE_BUSY}
    | {SkipReason.CANDIDATE_SETUP, SkipReason.GATEWAY_FAULT}
)
# The gate sees to it that other conversations' later turns stand in for these.
_UNFOLLOWED = frozenset({SkipReason.CONVERSATION_BEGAN_EARLIER, SkipReason.CONVERSATION_GAP})
_FREE: frozenset[str] = frozenset(
    {Drop.CEILING, Drop.CLIENT_LEFT, Drop.REQUEST_INCOMPLETE}
    | {SkipReason.BUDGET, SkipReason.CALLER_REJECTED, SkipReason.PRODUCTION_UNAVAILABLE, SkipReason.AGENT_RUN}
    | {SkipReason.CACHE_HIT, SkipReason.OTHER_CALL, SkipReason.REPEAT, SkipReason.THINNED}
    | _UNFOLLOWED
)
_NOT_REPLAYED: frozenset[str] = frozenset(
    {Drop.TOO_LARGE, Drop.OPEN_TOO_LONG}
    | {SkipReason.SERVER_STATE, SkipReason.HOSTED_TOOLS, SkipReason.CREDENTIALS}
    | {SkipReason.UNTRANSLATABLE, SkipReason.PASSAGE_NOT_FOUND}
    | {SkipReason.CONVERSATION_DIVERGED, SkipReason.HISTORY_NOT_KEPT}
)
_NOT_READ: frozenset[str] = frozenset(
    {
        SkipReason.UNKNOWN_FORMAT,
        SkipReason.UNKNOWN_ENCODING,
        SkipReason.UNREADABLE_REQUEST,
        SkipReason.PATH_MISMATCH,
        SkipReason.NO_CONTENT,
        SkipReason.INCOMPLETE_SPAN,
    }
)

# The reasons that a setting or a rule chose. Every other reason is a fault, and may page.
CHOSEN_SKIPS = _FREE | _NOT_REPLAYED | {SkipReason.CANDIDATE_UNCONFIRMED}


def cause_of(reason: str) -> Cause:
    """Returns the cause of a SkipReason or a Drop, given its stored value."""
    if reason in _FREE:
        return Cause.FREE
    if reason in _NOT_REPLAYED or reason in _NOT_READ:
        return Cause.REQUEST_KIND
    return Cause.CANDIDATE if reason.startswith("candidate_") else Cause.SHADOW


def with_skips(circumstances: Circumstances, counts: Mapping[str, int]) -> Circumstances:
    """Adds the counts of samples that gave no pair to the gate's circumstances, grouped by cause."""

    def caused_by(*causes: Cause) -> dict[str, int]:
        return {reason: count for reason, count in counts.items() if count and cause_of(reason) in causes}

    return replace(
        circumstances,
        skips=caused_by(Cause.FREE, Cause.REQUEST_KIND),
        uncompared=caused_by(Cause.REQUEST_KIND),
        unfollowed={reason: count for reason, count in counts.items() if count and reason in _UNFOLLOWED},
        lost=caused_by(Cause.SHADOW),
        candidate_losses=caused_by(Cause.CANDIDATE),
        thinned=counts.get(SkipReason.THINNED, 0),
        refused=counts.get(SkipReason.CANDIDATE_UNDECLARED_HOST, 0),
    )
