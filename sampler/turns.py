"""Reads where a request stands in its conversation, from the places where agent protocols say so."""

import re
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

# A2A's JSON-RPC methods that poll, cancel, reconnect or manage, in versions 0.3 and 1.0.
A2A_MANAGEMENT = re.compile(
    r"(tasks|agent)/.+|(Get|Cancel|SubscribeTo)Task|ListTasks|\w+PushNotificationConfigs?|GetExtendedAgentCard"
)


class Issues(Enum):
    """What production's response adds to what the request says of its conversation."""

    NOTHING = auto()
    # The conversation's key, which later requests repeat.
    KEY = auto()
    # An id of this turn alone, by which the next request may follow it.
    LINK = auto()


@dataclass(frozen=True, slots=True)
class Turn:
    """What a request says of its conversation."""

    key: str | None = None
    # The id of the response that this request continues.
    follows: str | None = None
    issues: Issues = Issues.NOTHING
    is_first: bool = False

    @property
    def is_link(self) -> bool:
        """Whether the turn begins or continues a chain of response ids."""
        return self.issues is Issues.LINK


ALONE = Turn()
_CHAIN_START = Turn(issues=Issues.LINK, is_first=True)


def responses_turn(request: Any) -> Turn:
    """Read a request to OpenAI's Responses API."""
    if key := _text(request, "conversation") or _text(_member(request, "conversation"), "id"):
        return Turn(key)
    if follows := _text(request, "previous_response_id"):
        return Turn(follows=follows, issues=Issues.LINK)
    return _CHAIN_START


def agent_turn(request: Any) -> Turn | None:
    """Read a request of A2A, ADK, AG-UI or the Vercel AI SDK. Return None for one that runs nothing."""
    if _text(request, "jsonrpc"):
        if A2A_MANAGEMENT.fullmatch(_text(request, "method") or ""):
            return None
        request = _member(request, "params")
    message = _member(request, "message")
    if _text(message, "messageId", "message_id"):
        context = _text(message, "contextId", "context_id")
        is_first = not (context or _text(message, "taskId", "task_id"))
        return Turn(context, issues=Issues.KEY, is_first=is_first)
    key = adk_key(request) or _ag_ui_key(request) or _vercel_key(request)
    return Turn(key) if key else ALONE


def adk_key(request: Any) -> str | None:
    """Return "app/user/session", since a session's id is unique only for its app and its user."""
    app, user = _text(request, "appName", "app_name"), _text(request, "userId", "user_id")
    session = _text(request, "sessionId", "session_id")
    return f"{app}/{user}/{session}" if app and user and session else None


def _ag_ui_key(request: Any) -> str | None:
    return _text(request, "threadId", "thread_id") if _text(request, "runId", "run_id") else None


def _vercel_key(request: Any) -> str | None:
    match request:
        case {"messages": [*_, {"parts": list()}]} | {"message": {"parts": list()}}:
            return _text(request, "id")
    return None


def a2a_context(reply: Any) -> str | None:
    """Return the context that an A2A response or event names."""
    result = _member(reply, "result") or reply
    wrapped = [_member(result, name) for name in ("task", "message", "statusUpdate", "artifactUpdate")]
    for holder in (result, *wrapped):
        if context := _text(holder, "contextId", "context_id"):
            return context
    return None


def response_id(reply: Any) -> str | None:
    """Return the id in a response of the Responses API, or in one of its events."""
    return _text(_member(reply, "response") or reply, "id")


def _member(parent: Any, name: str) -> Any:
    return parent.get(name) if isinstance(parent, dict) else None


def _text(parent: Any, *names: str) -> str | None:
    """Return the first of these members that is a text and is not empty."""
    for name in names:
        value = _member(parent, name)
        if value and isinstance(value, str):
            return value
    return None
