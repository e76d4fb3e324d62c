"""A case that is one turn of a conversation, and the limits on what is kept of one."""

from dataclasses import dataclass, fields
from typing import Any

from sampler import MIB
from shadow.candidates.case import Case
from shadow.conversations.dialects.dialect import Dialect
from shadow.conversations.entries import ProductionTurn
from shadow.core.skips import Skip, SkipReason

MAX_TURNS, MAX_SIZE = 2000, 32 * MIB


@dataclass(frozen=True, slots=True, kw_only=True)
class TurnCase(Case):
    """A turn whose request names production's conversation, and so must never be sent as it is."""

    dialect: Dialect
    # The conversation's key in the journal.
    key: str
    # Production's turns so far, which end with this one.
    turns: tuple[ProductionTurn, ...]
    # Whether the request has the whole conversation in it.
    holds_history: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class SkippedCase(Case):
    """A turn that no candidate can be given the state for. Production's answer is still scored."""

    skip: Skip
    # Whether a candidate with `allow_server_state` may be sent the request as it is.
    is_harmless: bool = False


def parts_of(case: Case) -> dict[str, Any]:
    return {field.name: getattr(case, field.name) for field in fields(Case)}


def began_earlier(advice: str = "", *, is_certain: bool = True) -> Skip:
    began = "began" if is_certain else "may have begun"
    problem = f"its conversation {began} in turns that Shadow does not have, and cannot give the candidate."
    return Skip(SkipReason.CONVERSATION_BEGAN_EARLIER, f"{problem} {advice}".rstrip())


def has_gap() -> Skip:
    return Skip(
        SkipReason.CONVERSATION_GAP,
        "an earlier turn of its conversation was dropped, or its state was set in a way that the candidate "
        "cannot be given.",
    )


def not_kept() -> Skip:
    return Skip(
        SkipReason.HISTORY_NOT_KEPT,
        "its conversation's earlier turns were forgotten, are older than queue.retention, or are over "
        f"{MAX_TURNS:,} turns or {MAX_SIZE // MIB} MiB.",
    )
