"""AG-UI's threads and the Vercel AI SDK's chats.

A request usually holds the whole conversation, but many servers also save it under the ids that it names.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from pydantic import JsonValue

from judges import Task
from shadow.candidates.paced import Reply
from shadow.conversations.dialects.dialect import (
    IN_THE_REQUEST,
    Addressed,
    Body,
    Exchange,
    Reading,
    Seed,
    as_issued,
)
from shadow.conversations.entries import Issued, ProductionTurn
from shadow.conversations.ids import OwnIds
from shadow.formats.values import fields, objects, string


class _ChatUi(ABC):
    # The fields that name the conversation, and the other fields that hold ids.
    conversation_fields: tuple[str, ...]
    other_fields: tuple[str, ...]

    def read(self, exchange: Exchange, task: Task) -> Reading:
        body = exchange.body
        conversation = next((string(body[name]) for name in self.conversation_fields if body.get(name)), "")
        has_replies = any(turn.role == "assistant" for turn in task.turns)
        holds_history = "messages" in body and (has_replies or body.get("trigger") == "regenerate-message")
        resumes = bool(conversation) and self._resumes(body)
        return Reading(
            conversation and f"{exchange.path} {conversation}",
            may_be_first=not holds_history,
            began_at=exchange.captured_at if "messages" in body or not conversation else None,
            resumes=resumes,
            holds_history=holds_history,
            snapshot=IN_THE_REQUEST if holds_history and not resumes else "",
        )

    def seed(self, turns: Sequence[ProductionTurn]) -> Seed | None:
        return Seed(None, is_exact=False) if turns[-1].snapshot else None

    def address(self, exchange: Exchange, ids: OwnIds, seed: Seed | None, *, is_new: bool) -> Addressed:
        body = exchange.body
        for name in (*self.conversation_fields, *self.other_fields):
            if body.get(name):
                body[name] = ids.own(string(body[name]) or str(body[name]))
        # A server may save each message under its id alone.
        for message in _messages(body):
            if message.get("id"):
                message["id"] = ids.own(string(message["id"]))
        return Addressed(exchange.request, body)

    def lacks_state(self, reply: Reply) -> bool:
        return False

    @abstractmethod
    def _resumes(self, body: Body) -> bool:
        """Returns whether the request answers an interrupt."""


class AgUi(_ChatUi):
    conversation_fields = ("threadId", "thread_id")
    other_fields = ("runId", "run_id", "parentRunId", "parent_run_id")

    def issued(self, exchange: Exchange) -> Issued:
        found: list[tuple[str, JsonValue]] = []
        for event in exchange.events:
            data = fields(event.data)
            if data.get("toolCallName"):
                found.append((f"call {string(data['toolCallName'])}", data.get("toolCallId")))
            is_result = data.get("type") == "TOOL_CALL_RESULT"
            found.append(("result" if is_result else "message", data.get("messageId")))
            found.append(("message", data.get("parentMessageId")))
            interrupts = objects(fields(data.get("outcome")).get("interrupts"))
            found += [("interrupt", interrupt.get("id")) for interrupt in interrupts]
        return as_issued(found)

    def _resumes(self, body: Body) -> bool:
        return bool(body.get("resume")) or "resume" in fields(
            fields(body.get("forwardedProps")).get("command")
        )


class Vercel(_ChatUi):
    conversation_fields = ("id", "chatId")
    other_fields = ("messageId",)

    def issued(self, exchange: Exchange) -> Issued:
        found: list[tuple[str, JsonValue]] = []
        for event in exchange.events:
            data = fields(event.data)
            if data.get("toolName"):
                found.append((f"call {string(data['toolName'])}", data.get("toolCallId")))
            found += [("message", data.get("messageId")), ("approval", data.get("approvalId"))]
        return as_issued(found)

    def _resumes(self, body: Body) -> bool:
        parts = [part for message in _messages(body)[-1:] for part in objects(message.get("parts"))]
        return any(part.get("state") == "approval-responded" for part in parts)


def _messages(body: Body) -> list[Body]:
    return objects(body.get("messages")) or objects([body.get("message")])
