"""Why a sample gave no pair, and what that means for a verdict."""

from collections.abc import Mapping
from dataclasses import replace
from enum import Enum, auto

from sampler.messages import Drop
from stats.verdict import Circumstances


class Cause(Enum):
    # Left out at random, or there was nothing to compare with. This hides nothing.
    FREE = auto()
    # Left out for what the request is, so requests of that kind are never compared.
    REQUEST_KIND = auto()
    # Lost to a fault of Shadow's, whatever the candidate would have done.
    SHADOW = auto()
    # The candidate was asked, and no answer could be had.
    CANDIDATE = auto()


_FREE = frozenset(
    {
        Drop.CEILING,
        Drop.CLIENT_LEFT,
        Drop.REQUEST_INCOMPLETE,
        "budget",
        "caller_rejected",
        "production_unavailable",
    }
)
_REQUEST_KINDS = frozenset({Drop.TOO_LARGE, Drop.OPEN_TOO_LONG, "server_state", "hosted_tools"})

CHOSEN_SKIPS: frozenset[str] = _FREE | _REQUEST_KINDS


def cause_of(reason: str) -> Cause:
    if reason in _FREE:
        return Cause.FREE
    if reason in _REQUEST_KINDS:
        return Cause.REQUEST_KIND
    return Cause.CANDIDATE if reason.startswith("candidate_") else Cause.SHADOW


def with_skips(circumstances: Circumstances, counts: Mapping[str, int]) -> Circumstances:
    """Sorts the samples that gave no pair, counted by reason, into what the gate is told about them."""

    def caused_by(*causes: Cause) -> dict[str, int]:
        return {reason: count for reason, count in counts.items() if cause_of(reason) in causes}

    return replace(
        circumstances,
        skips=caused_by(Cause.FREE, Cause.REQUEST_KIND),
        uncompared=caused_by(Cause.REQUEST_KIND),
        lost=caused_by(Cause.SHADOW),
        candidate_losses=caused_by(Cause.CANDIDATE),
    )
