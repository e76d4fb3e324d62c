"""What Shadow must know of a protocol to hold a conversation in it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from pydantic import JsonValue

from judges import Task, Turn
from sampler import Request, Response
from shadow.candidates.paced import Reply
from shadow.candidates.replay_rules import json_body
from shadow.conversations.entries import Issued, ProductionTurn
from shadow.conversations.ids import OwnIds
from shadow.core.skips import Skip
from shadow.formats import bodies
from shadow.formats.bodies import Event
from shadow.formats.values import fields

Body = dict[str, JsonValue]

# The snapshot of a turn whose request holds its history.
IN_THE_REQUEST = "null"


@dataclass(frozen=True, slots=True)
class Exchange:
    """A parsed request with a side's response. One that was not streamed is a single event without a name."""

    request: Request
    body: Body
    response: Response | None
    events: Sequence[Event]
    captured_at: float = 0.0
    # Since when every conversation like it has been sampled, or 0 if that is not known.
    watched_since: float = 0.0

    @property
    def path(self) -> str:
        return self.request.target.partition("?")[0]


@dataclass(frozen=True, slots=True)
class Reading:
    """What production's exchange shows of its conversation. `ProductionTurn` explains the fields it keeps."""

    # Production's id for it. Empty if it has none, and so has only this turn.
    conversation: str
    # False only if the exchange shows that there were earlier turns.
    may_be_first: bool = True
    # A time before which it certainly had no turn, if the exchange shows one.
    began_at: float | None = None
    # Whether the response shows that it had no messages, though it may have had other state.
    is_empty: bool = False
    # The ADK app that it belongs to.
    app: str = ""
    resumes: bool = False
    holds_history: bool = False
    earlier: tuple[Turn, ...] | None = None
    snapshot: str = ""
    notes: str = ""
    state_before: str = ""
    state_after: str = ""
    # What the user could do, if the conversation seems to have begun earlier.
    advice: str = ""


@dataclass(frozen=True, slots=True)
class Seed:
    """Production's history, in a form with which a new conversation can begin."""

    content: JsonValue
    # Whether it is all of production's state, and so better than a candidate's own that has come to differ.
    is_exact: bool


@dataclass(frozen=True, slots=True)
class Addressed:
    """A request for a candidate's own conversation. A `body` of None leaves the request's as it is."""

    request: Request
    body: Body | None
    # The path and the body of a POST that creates the conversation.
    setup: tuple[str, Body] | None = None


class Dialect(Protocol):
    def read(self, exchange: Exchange, task: Task) -> Reading | None:
        """Returns None for a request that names no state. Raises Skip."""

    def issued(self, exchange: Exchange) -> Issued:
        """Returns the ids in the response that a later request may name."""

    def seed(self, turns: Sequence[ProductionTurn]) -> Seed | None:
        """Returns the history before the last of these turns, if a conversation can be begun with it."""

    def address(self, exchange: Exchange, ids: OwnIds, seed: Seed | None, *, is_new: bool) -> Addressed:
        """Puts the candidate's ids in the protocol's own places. It may change the body. Raises Skip."""

    def lacks_state(self, reply: Reply) -> bool:
        """Returns whether the candidate says that it does not know the conversation."""


def journal_key(dialect: type[Dialect], conversation: str) -> str:
    return f"{dialect.__name__} {conversation}"


def read_exchange(request: Request, response: Response | None) -> Exchange:
    """Raises Skip if the request cannot be read. A response that cannot be read has no events."""
    events = _events(response) if response else ()
    return Exchange(request, dict(fields(json_body(request))), response, events)


def _events(response: Response) -> Sequence[Event]:
    try:
        body = bodies.decompress(response.headers, response.body)
        events = bodies.events(response.headers, body)
    except (bodies.Malformed, Skip):
        return ()
    return [Event("", bodies.parse(bodies.decode(body)), len(body))] if events is None else events


def as_issued(found: Sequence[tuple[str, JsonValue]]) -> Issued:
    """Groups pairs of a kind and an id by kind, without repeats and without what is not an id."""
    issued: dict[str, dict[str, None]] = {}
    for kind, value in found:
        if isinstance(value, str) and value and value.isprintable() and kind.isprintable():
            issued.setdefault(kind, {})[value] = None
    return {kind: tuple(ids) for kind, ids in issued.items()}
