"""ADK's sessions. One must be created before its first run, and can be given events and state then."""

import json
import re
from collections.abc import Iterator, Sequence
from urllib.parse import quote

from pydantic import JsonValue

from judges import Answer, Task
from shadow.candidates.paced import Reply
from shadow.conversations.dialects.dialect import Addressed, Body, Exchange, Reading, Seed, as_issued
from shadow.conversations.entries import Issued, ProductionTurn
from shadow.conversations.ids import OwnIds
from shadow.core.skips import Skip, SkipReason
from shadow.formats.gemini_generate_content import parts_of
from shadow.formats.google_json import camel_fields
from shadow.formats.reader import error_text
from shadow.formats.values import Object, fields, objects, string

_UNKNOWN_SESSION = re.compile(r"session.{0,80} not found", re.IGNORECASE)
_UNKNOWN_VARIABLE = "Context variable not found"
# A server takes none of the kit's own calls, such as a request for confirmation, as a session's history.
_KITS_OWN = "adk_"
_KEPT_FIELDS = ("author", "content", "invocationId", "branch")


class Adk:
    def read(self, exchange: Exchange, task: Task) -> Reading:
        body = camel_fields(exchange.body)
        names = [string(body.get(name)) for name in ("appName", "userId", "sessionId")]
        results = list(_members(body.get("newMessage"), "functionResponse"))
        resumes = bool(results) or not body.get("newMessage")
        notes = _notes(body, _events(exchange))
        return Reading(session_key(names), app=names[0], resumes=resumes, notes=notes)

    def issued(self, exchange: Exchange) -> Issued:
        found: list[tuple[str, JsonValue]] = []
        for event in _events(exchange):
            found.append(("invocation", event.get("invocationId")))
            for call in _members(event.get("content"), "functionCall"):
                name = string(call.get("name"))
                found += [(f"call {name}", call.get("id")), (f"event {name}", event.get("id"))]
        return as_issued(found)

    def seed(self, turns: Sequence[ProductionTurn]) -> Seed | None:
        earlier = turns[:-1]
        if not (turns[0].is_first and all(turn.notes for turn in earlier)):
            return None
        initial = json.loads(turns[0].initial or "{}")
        events: list[JsonValue] = initial.get("events", [])
        state: Body = initial.get("state", {})
        for turn in earlier:
            notes = json.loads(turn.notes)
            events += notes["events"]
            state |= notes["state"]
        return Seed({"events": events, "state": state}, is_exact=True)

    def address(self, exchange: Exchange, ids: OwnIds, seed: Seed | None, *, is_new: bool) -> Addressed:
        body = exchange.body
        for name, value in list(body.items()):
            if name in ("userId", "user_id"):
                body[name] = ids.lasting(string(value))
            elif name in ("sessionId", "session_id"):
                body[name] = ids.own(string(value))
            elif name in ("stateDelta", "state_delta") and value:
                body[name] = without_app_state(value)
        for part in objects(fields(body.get("newMessage") or body.get("new_message")).get("parts")):
            for result in objects([part.get("functionResponse"), part.get("function_response")]):
                if result.get("id"):
                    result["id"] = _own_call(result["id"], ids)
        if not is_new:
            return Addressed(exchange.request, body)
        own = camel_fields(body)
        prefix, app = exchange.path.rstrip("/").rpartition("/")[0], quote(string(own.get("appName")), safe="")
        path = f"{prefix}/apps/{app}/users/{own['userId']}/sessions"
        session = {"sessionId": own["sessionId"], **fields(seed.content if seed else None)}
        return Addressed(exchange.request, body, (path, session) if app else None)

    def lacks_state(self, reply: Reply) -> bool:
        error = reply.result.error or "" if isinstance(reply.result, Answer) else ""
        if _UNKNOWN_VARIABLE in error:
            raise Skip(
                SkipReason.SERVER_STATE,
                "the agent needs state that production's session was created with, which Shadow did not "
                "see. Create sessions through the proxy, or send the state as the first run's stateDelta.",
            )
        if reply.response and reply.response.status == 404:
            error = error_text(reply.response)
        return bool(_UNKNOWN_SESSION.search(error))


def session_key(names: Sequence[str]) -> str:
    """Returns the key of a session, given its app, its user and its id."""
    return "/".join(names)


def _events(exchange: Exchange) -> list[Object]:
    """Returns the events that the session keeps, which the partial ones are not."""
    events: list[Object] = []
    for event in exchange.events:
        events += map(camel_fields, objects(event.data) or objects([event.data]))
    return [event for event in events if not event.get("partial")]


def _members(content: JsonValue, name: str) -> Iterator[Object]:
    return (fields(part[name]) for part in parts_of(content) if part.get(name))


def _notes(body: Object, events: Sequence[Object]) -> str:
    """Returns what the run added to the session, or "" if a new session could not be given that."""
    if not events or not body.get("newMessage"):
        return ""
    asked = {"author": "user", "content": body["newMessage"], "invocationId": events[0].get("invocationId")}
    state = without_app_state(body.get("stateDelta"))
    kept: list[JsonValue] = []
    for event in (asked, *events):
        actions, content = camel_fields(event.get("actions")), event.get("content")
        members = [*_members(content, "functionCall"), *_members(content, "functionResponse")]
        is_kits_own = any(string(member.get("name")).startswith(_KITS_OWN) for member in members)
        if is_kits_own or event.get("longRunningToolIds") or actions.get("artifactDelta"):
            return ""
        state |= without_app_state(actions.get("stateDelta"))
        if content:
            kept.append({name: event[name] for name in _KEPT_FIELDS if event.get(name)})
    return json.dumps({"events": kept, "state": state})


def without_app_state(delta: JsonValue) -> Body:
    """Leaves out the state that all of an app's users share, production's among them."""
    return {name: value for name, value in fields(delta).items() if not name.startswith("app:")}


def _own_call(productions: JsonValue, ids: OwnIds) -> str:
    own = ids.counterpart(string(productions))
    if own is None:
        raise Skip(
            SkipReason.CONVERSATION_DIVERGED,
            "the message answers a call of production's, and the candidate made none in its place.",
        )
    return own
