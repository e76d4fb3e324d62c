"""What happened to a conversation outside its samples: its creation, state that was set, and lost turns."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

from sampler import SESSION_STATE, Notice, conversation_key
from shadow.candidates.case import Case
from shadow.candidates.replay_rules import with_json_body
from shadow.conversations.dialects.adk import Adk, session_key, without_app_state
from shadow.conversations.dialects.dialect import Body, Exchange, journal_key, read_exchange
from shadow.conversations.dialects.langgraph import LangGraph
from shadow.conversations.entries import Change, Effect, Entry, ProductionTurn
from shadow.core.skips import Skip
from shadow.formats.google_json import camel_fields
from shadow.formats.values import Object, fields, objects


@dataclass(frozen=True, slots=True)
class Noted:
    """A change, with the journal's key for it."""

    key: str
    change: Change
    # The ADK app in which a session was created.
    app: str = ""


def gaps_key(session: str) -> str:
    """Returns the key of a session's dropped turns, of which the proxy can name nothing more."""
    return f"session {session}"


def read_notice(notice: Notice, session: str) -> Noted:
    gap = Noted(gaps_key(session), Change(notice.captured_at, Effect.GAP))
    if notice.is_gap:
        return gap
    try:
        exchange = read_exchange(notice.request, notice.response) if notice.request.body else None
    except Skip:
        return gap
    exchange = exchange or read_exchange(replace(notice.request, body=b"{}"), notice.response)
    reply = fields(exchange.events[0].data) if exchange.events else {}
    conversation = conversation_key(exchange.path, reply)
    if conversation is None:
        return gap
    if not SESSION_STATE.fullmatch(exchange.path):
        metadata = _metadata(exchange) if _creates_thread(exchange) else ""
        change = Change(notice.captured_at, _effect_on_thread(exchange, reply), metadata=metadata)
        return Noted(journal_key(LangGraph, conversation), change)
    names = conversation.split("/", 2)
    change = gap.change if notice.credentials_removed else _session_change(notice, exchange, reply)
    app = names[0] if change.effect is Effect.CREATED else ""
    return Noted(journal_key(Adk, session_key(names)), change, app)


def _creates_thread(exchange: Exchange) -> bool:
    return exchange.path.rstrip("/").endswith("/threads")


def _effect_on_thread(exchange: Exchange, reply: Object) -> Effect:
    if not _creates_thread(exchange) or exchange.body.get("supersteps"):
        return Effect.GAP
    # With `if_exists`, clients "create" a thread before each of its turns.
    return Effect.FOUND if reply.get("values") else Effect.CREATED


def _metadata(exchange: Exchange) -> str:
    """Returns the metadata that a client gave a thread, without what the server sets for each run."""
    given = fields(exchange.body.get("metadata"))
    metadata = {name: value for name, value in given.items() if name not in ("graph_id", "assistant_id")}
    return json.dumps(metadata) if metadata else ""


def _session_change(notice: Notice, exchange: Exchange, reply: Object) -> Change:
    body = camel_fields(exchange.body)
    if notice.request.method == "PATCH":
        return Change(
            notice.captured_at, Effect.UPDATED, json.dumps(without_app_state(body.get("stateDelta")))
        )
    names_session = not exchange.path.rstrip("/").endswith("/sessions")
    asked = body.get("state", exchange.body if names_session else None)
    # The reply also has the state that the user brings from other sessions.
    state = without_app_state(reply.get("state") or asked)
    events = [] if names_session else objects(body.get("events"))
    initial = {name: value for name, value in (("state", state), ("events", events)) if value}
    return Change(notice.captured_at, Effect.CREATED, json.dumps(initial) if initial else "")


class Changes:
    """The changes to one conversation before one of its turns, in order."""

    def __init__(self, entries: Sequence[Entry], before: float) -> None:
        changes = (entry for entry in entries if isinstance(entry, Change) and entry.at < before)
        self._changes = sorted(changes, key=lambda change: change.at)

    def first(self, effect: Effect) -> Change | None:
        return next(iter(self._with(effect, 0)), None)

    def has_gap(self, since: float, earlier: Sequence[ProductionTurn]) -> bool:
        """Returns whether something that Shadow does not have has happened since then."""
        known = {turn.at for turn in earlier}
        return any(gap.at not in known for gap in self._with(Effect.GAP, since))

    def with_updates(self, case: Case, exchange: Exchange, since: float) -> tuple[Case, Exchange]:
        """Makes a run carry what was set outside it.

        That is an ADK session's state since then, or a LangGraph thread's metadata, which each run inherits.
        """
        metadata = next((change.metadata for change in self._changes if change.metadata), "")
        if metadata:
            return _with_defaults(case, exchange, "metadata", json.loads(metadata))
        delta: Body = {}
        for update in self._with(Effect.UPDATED, since):
            delta |= json.loads(update.content)
        name = "state_delta" if "state_delta" in exchange.body else "stateDelta"
        return _with_defaults(case, exchange, name, delta)

    def _with(self, effect: Effect, since: float) -> list[Change]:
        return [change for change in self._changes if change.effect is effect and change.at > since]


def _with_defaults(case: Case, exchange: Exchange, name: str, defaults: Body) -> tuple[Case, Exchange]:
    """Adds entries to the named object in the request's body, whose own entries win."""
    if not (defaults and case.sample):
        return case, exchange
    body: Body = {**exchange.body, name: {**defaults, **fields(exchange.body.get(name))}}
    request = with_json_body(exchange.request, body)
    case = replace(case, request=request, sample=replace(case.sample, request=request))
    return case, replace(exchange, request=request, body=body)
