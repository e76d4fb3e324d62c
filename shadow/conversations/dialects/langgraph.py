"""LangGraph's threads. The client names a thread in the path, and a response may show its whole state."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from uuid import UUID

from pydantic import JsonValue

from judges import Task
from shadow.candidates.paced import Reply
from shadow.conversations.dialects.dialect import Addressed, Body, Exchange, Reading, Seed, as_issued
from shadow.conversations.entries import Issued, ProductionTurn
from shadow.conversations.ids import OwnIds
from shadow.core.skips import Skip, SkipReason
from shadow.formats import openai_chat
from shadow.formats.agents import langgraph
from shadow.formats.agents.langchain_messages import read_all
from shadow.formats.agents.langgraph_stream import Stream, updates
from shadow.formats.bodies import Event
from shadow.formats.reader import error_text
from shadow.formats.values import Object, fields, objects, string

_THREAD = re.compile(r"/threads/([^/?]+)/runs/")
_CHECKPOINT_FIELDS = ("checkpoint", "checkpoint_id", "checkpoint_ns", "checkpoint_map")
_UNKNOWN_THREAD = re.compile(r"thread.{0,80} not found", re.IGNORECASE)
# A thread is made for its first run. One that is this much older than a run has had others.
_LONGEST_UNUSED = 600


class LangGraph:
    def read(self, exchange: Exchange, task: Task) -> Reading | None:
        thread = _THREAD.search(exchange.path)
        if thread is None:
            return None
        body, states = exchange.body, _states(exchange)
        command = fields(body.get("command"))
        resumes = "resume" in command or not (body.get("input") or command)
        final_messages = objects(fields(states[-1].data)["messages"]) if states else []
        made_at = _made_at(thread[1])
        is_watched = made_at is not None and made_at >= exchange.watched_since > 0
        reading = Reading(
            thread[1],
            may_be_first=made_at is None or is_watched or exchange.captured_at - made_at <= _LONGEST_UNUSED,
            began_at=made_at if is_watched else None,
            resumes=resumes,
            state_after=_last_id(final_messages),
        )
        if not (body.get("input") or command) and _names_checkpoint(body):
            raise Skip(SkipReason.SERVER_STATE, "the run starts again from one of production's checkpoints.")
        if resumes:
            return reading
        if not exchange.events:
            return replace(reading, snapshot=_stored_history(body, task))
        return _with_state(reading, exchange, states) if states else reading

    def issued(self, exchange: Exchange) -> Issued:
        found: list[tuple[str, JsonValue]] = []
        for event in exchange.events:
            found += [
                ("interrupt", entry.get("id")) for entry in objects(fields(event.data).get("__interrupt__"))
            ]
        # A client's reply to an interrupt may edit the last message, or give its calls their results.
        for message in read_all(_last_messages(exchange))[-1:]:
            found.append((f"{message.turn.role} message", message.id))
            found += [(f"call {call.name}", call.id) for call in message.turn.tool_calls]
        return as_issued(found)

    def seed(self, turns: Sequence[ProductionTurn]) -> Seed | None:
        if not turns[-1].snapshot:
            return None
        state = json.loads(turns[-1].snapshot)
        # A graph may not take its other fields as input.
        return Seed(state, is_exact=state.keys() == {"messages"})

    def address(self, exchange: Exchange, ids: OwnIds, seed: Seed | None, *, is_new: bool) -> Addressed:
        thread = _THREAD.search(exchange.path)
        assert thread is not None
        body, target = exchange.body, exchange.request.target
        own_thread = ids.own(thread[1])
        own_target = target[: thread.start(1)] + own_thread + target[thread.end(1) :]
        configurable = fields(body.get("config")).get("configurable")
        for holder in objects([body, configurable]):
            for name in _CHECKPOINT_FIELDS:
                holder.pop(name, None)
        if seed:
            body["input"] = {**fields(body.get("input")), **fields(seed.content)}
        # A later turn must not create the thread, or a candidate that has lost it would answer from nothing.
        body["if_not_exists"] = "create" if is_new else "reject"
        setup: tuple[str, Body] | None = None
        if is_new and body.get("metadata"):
            # A thread that a run creates takes the run's metadata. On a shared database, a search for a
            # user's threads would then find it.
            setup = (
                f"{target[: thread.start()]}/threads",
                {"thread_id": own_thread, "if_exists": "do_nothing"},
            )
        return Addressed(replace(exchange.request, target=own_target), body, setup)

    def lacks_state(self, reply: Reply) -> bool:
        response = reply.response
        return bool(response and response.status == 404 and _UNKNOWN_THREAD.search(error_text(response)))


def held_message_ids(exchange: Exchange) -> list[str] | None:
    """Returns the ids of the thread's messages after the run, or None if the response does not show them."""
    states = _states(exchange)
    if not states:
        return None
    return [string(message.get("id")) for message in objects(fields(states[-1].data)["messages"])]


def _states(exchange: Exchange) -> list[Event]:
    """Returns the root graph's whole states, of which `/runs/wait` gives only the last."""
    return [
        replace(event, name="values")
        for event in exchange.events
        if event.name in ("", "values") and isinstance(fields(event.data).get("messages"), list)
    ]


def _with_state(reading: Reading, exchange: Exchange, states: Sequence[Event]) -> Reading:
    """Adds what the response shows of the thread as it was before the run."""
    body = exchange.body
    given = fields(body.get("input"))
    new = read_all(given.get("messages"))
    stream = Stream(states, body)
    stream.messages()
    count = len(stream.earlier) - len(new)
    if not new or count < 0:
        return reading
    first_state = fields(states[0].data)
    messages = objects(first_state["messages"])
    others = {
        name: value
        for name, value in first_state.items()
        if value and name not in given and not name.startswith("__")
    }
    # A lone state is the last, so its other fields may hold what this very run found.
    is_known = len(states) > 1 or not others
    snapshot = json.dumps({**others, "messages": messages[: len(stream.earlier)]})
    return replace(
        reading,
        may_be_first=count == 0,
        # State beside the messages may have been set before the first run.
        began_at=exchange.captured_at if count == 0 and not others else reading.began_at,
        is_empty=count == 0,
        earlier=tuple(message.turn for message in stream.earlier[:count]),
        snapshot=snapshot if is_known else "",
        state_before=_last_id(messages[:count]) if count else "empty",
    )


def _stored_history(body: Body, task: Task) -> str:
    """Returns the snapshot of a sample from the store, of which only the task is left, or ""."""
    earlier = task.turns[: -len(langgraph.task(body).turns)]
    new = fields(body.get("input")).get("messages")
    if not (earlier and isinstance(new, list)):
        return ""
    return json.dumps({"messages": [*objects(openai_chat.write(Task(earlier))["messages"]), *new]})


def _last_id(messages: Sequence[Object]) -> str:
    return string(messages[-1].get("id")) if messages else ""


def _last_messages(exchange: Exchange) -> JsonValue:
    for event in reversed(exchange.events):
        holders = updates(event) if event.name == "updates" else [fields(event.data)]
        for holder in reversed(holders):
            if messages := holder.get("messages"):
                return messages[-1:] if isinstance(messages, list) else messages
    return None


def _names_checkpoint(body: Object) -> bool:
    return bool(body.get("checkpoint") or body.get("checkpoint_id"))


def _made_at(thread: str) -> float | None:
    """Reads when a thread was made. The server's own ids are UUIDs of version 7, which hold a time."""
    try:
        uuid = UUID(thread)
    except ValueError:
        return None
    return (uuid.int >> 80) / 1000 if uuid.version == 7 else None
