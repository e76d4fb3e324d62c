"""A2A's contexts and tasks, whose ids the server issues. A context cannot be given a history."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import JsonValue

from judges import Answer, Task
from shadow.candidates.paced import Reply
from shadow.conversations.dialects.dialect import Addressed, Body, Exchange, Reading, Seed, as_issued
from shadow.conversations.entries import Issued, ProductionTurn
from shadow.conversations.ids import OwnIds
from shadow.core.skips import Skip, SkipReason
from shadow.formats.google_json import camel_fields
from shadow.formats.reader import error_text
from shadow.formats.values import fields, objects, string

_WRAPPERS = ("task", "statusUpdate", "artifactUpdate", "message", "msg")
_UNKNOWN_STATE = re.compile(
    r"(task|context).{0,80} (not found|does not exist)|TASK_NOT_FOUND|unknown (task|context)", re.IGNORECASE
)
_ADVICE = "If your clients choose context ids themselves, set conversations.client_context_ids."


@dataclass(frozen=True, slots=True)
class A2A:
    # Whether a context that Shadow has not met may be a new one.
    has_client_ids: bool

    def read(self, exchange: Exchange, task: Task) -> Reading:
        message = camel_fields(_message(exchange.body))
        named, continues_task = string(message.get("contextId")), bool(message.get("taskId"))
        return Reading(
            named or next(iter(self.issued(exchange).get("context", ())), ""),
            may_be_first=self.has_client_ids or not named,
            began_at=None if named else exchange.captured_at,
            resumes=continues_task,
            advice="" if continues_task else _ADVICE,
        )

    def issued(self, exchange: Exchange) -> Issued:
        found: list[tuple[str, JsonValue]] = []
        for event in exchange.events:
            result = camel_fields(fields(event.data).get("result", event.data))
            wrapped = [result[name] for name in _WRAPPERS if isinstance(result.get(name), dict)]
            result = camel_fields(wrapped[0]) if wrapped else result
            found.append(("context", result.get("contextId")))
            found.append(("task", result.get("taskId") or (result.get("id") if "status" in result else None)))
        return as_issued(found)

    def seed(self, turns: Sequence[ProductionTurn]) -> None:
        return None

    def address(self, exchange: Exchange, ids: OwnIds, seed: Seed | None, *, is_new: bool) -> Addressed:
        message = _message(exchange.body)
        for name, value in list(message.items()):
            if not value:
                continue
            if name in ("messageId", "message_id"):
                message[name] = ids.own(string(value))
            elif name in ("contextId", "context_id"):
                if self.has_client_ids or ids.counterpart(string(value)):
                    message[name] = ids.own(string(value))
                else:
                    # The candidate failed before it issued one, and may issue one now.
                    del message[name]
            elif name in ("taskId", "task_id"):
                message[name] = _own_task(value, ids)
            elif name in ("referenceTaskIds", "reference_task_ids") and isinstance(value, list):
                message[name] = [_own_task(task, ids) for task in value]
        return Addressed(exchange.request, exchange.body)

    def lacks_state(self, reply: Reply) -> bool:
        if reply.response and reply.response.status == 404:
            return bool(_UNKNOWN_STATE.search(error_text(reply.response)))
        return isinstance(reply.result, Answer) and bool(_UNKNOWN_STATE.search(reply.result.error or ""))


def _message(body: Body) -> Body:
    """Returns the request's message itself, so that it can be changed."""
    parameters = fields(body.get("params")) if "jsonrpc" in body else body
    return next(iter(objects([parameters.get("message"), parameters.get("request")])), {})


def _own_task(productions: JsonValue, ids: OwnIds) -> str:
    own = ids.counterpart(string(productions))
    if own is None:
        raise Skip(
            SkipReason.CONVERSATION_DIVERGED,
            "the message names a task of production's, and the candidate has none in its place.",
        )
    return own
