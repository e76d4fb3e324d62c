"""What is written down about a conversation. Entries are only ever added, and their order means nothing."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import Literal

from judges import Answer, Outcome, Turn

# The ids that a server issued in one response, by their kind and in order.
Issued = Mapping[str, tuple[str, ...]]


@dataclass(frozen=True, slots=True)
class Seen:
    """A mark that Shadow has met a conversation. It holds no text, and outlives the conversation's turns."""

    # Whether Shadow could take the conversation up, as opposed to meeting it too late.
    followed: bool
    sample: str = ""
    kind: Literal["seen"] = "seen"


@dataclass(frozen=True, slots=True)
class ProductionTurn:
    """One request of a conversation, with production's answer."""

    sample: str
    position: int
    # The sample's queue message without the response's body. Empty where nothing could need it again.
    message: bytes
    # What this request added to the conversation.
    asked: tuple[Turn, ...]
    answer: Answer
    issued: Issued = field(default_factory=dict)
    resumes: bool = False
    # Whether a conversation that has had no other turn is ready for this one.
    is_first: bool = False
    # Whether production's history is not the one that the earlier entries add up to.
    follows_gap: bool = False
    # The history before this turn, if the exchange showed it. Most turns are stored without it.
    earlier: tuple[Turn, ...] | None = None
    # That history as JSON, in the protocol's own form.
    snapshot: str = ""
    # The protocol's own record of this turn alone, as JSON.
    notes: str = ""
    # A mark of the state in which this turn left the conversation.
    state_after: str = ""
    # When it was captured.
    at: float = 0.0
    # What a first turn's conversation was created with, as JSON.
    initial: str = ""
    # For a first turn that may really be a later one, the time until which that is true of any. Otherwise 0.
    doubted_until: float = 0.0
    kind: Literal["turn"] = "turn"


class Effect(StrEnum):
    CREATED = auto()
    # A request to create it found that it had state already.
    FOUND = auto()
    UPDATED = auto()
    # Something was added that a candidate cannot be given.
    GAP = auto()


@dataclass(frozen=True, slots=True)
class Change:
    """Something that happened to production's conversation outside a sample."""

    at: float
    effect: Effect
    # The state that it set, as JSON.
    content: str = ""
    # The metadata with which a LangGraph thread was created, as JSON.
    metadata: str = ""
    # It has no sample. `shadow forget` deletes the rows so marked with any sample of their conversation.
    sample: str = "change"
    kind: Literal["change"] = "change"


@dataclass(frozen=True, slots=True)
class Claim:
    """A notice, written before a turn is sent, that a candidate's copy of the conversation may have it."""

    sample: str
    candidate: str
    copy: str
    # Tells this sending from any other.
    id: str
    kind: Literal["claim"] = "claim"


@dataclass(frozen=True, slots=True)
class Held:
    """The messages in a candidate's thread, as their number and a digest of their ids."""

    count: int
    digest: str


@dataclass(frozen=True, slots=True)
class Receipt:
    """What came of a claim. It has no answer if the turn certainly did not reach the agent."""

    sample: str
    claim: str
    position: int
    at: float
    answer: Answer | None = None
    issued: Issued = field(default_factory=dict)
    # What the copy held after the turn, if the response showed it.
    held: Held | None = None
    kind: Literal["receipt"] = "receipt"


@dataclass(frozen=True, slots=True)
class Parting:
    """The turn that answers an interrupt which the candidate did not make. It is sent nothing from there."""

    sample: str
    candidate: str
    kind: Literal["parting"] = "parting"


@dataclass(frozen=True, slots=True)
class Link:
    """One response of a `previous_response_id` chain. `items` is its input and its output, as JSON."""

    sample: str
    response: str
    previous: str
    # None once the chain is too long to keep.
    items: str | None
    # Where the client resent its history, the number of items in `previous`'s input, which `items` follow.
    resent: int | None = None
    kind: Literal["link"] = "link"


@dataclass(frozen=True, slots=True)
class ChainStart:
    """Names the first response of the chain to which a later response belongs."""

    sample: str
    response: str
    kind: Literal["chain_start"] = "chain_start"


Entry = Seen | ProductionTurn | Change | Claim | Receipt | Parting | Link | ChainStart


def waits(answer: Answer) -> bool:
    """Returns whether the run stopped for something that the next request is to bring."""
    return answer.outcome in (Outcome.INTERRUPTED, Outcome.TOOL_CALL)
