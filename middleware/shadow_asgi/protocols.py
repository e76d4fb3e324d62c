"""Finds the session key where agent protocols keep it, as far as choosing whole conversations needs.

The listener reads each sample's session again, and leaves out polls and cancels.
"""

import json
import re
from enum import Enum, auto
from typing import Any
from urllib.parse import unquote

BODY_NAMES_NOTHING = re.compile(
    r"(/chat/completions|/v1/messages|:generateContent|:streamGenerateContent|/converse(-stream)?"
    r"|/runs/(wait|stream))$"
)
_LANGGRAPH_THREAD = re.compile(r"/threads/([^/]+)/runs/(?:wait|stream)$")
# A body with none of these is not parsed, since parsing would keep the app waiting.
_MARKS = re.compile(
    rb'"(?:(?:message|app|run)(?:Id|_id|Name|_name)|parts|conversation|previous_response_id)"'
)
_ADK_FIELDS = (("appName", "app_name"), ("userId", "user_id"), ("sessionId", "session_id"))
_EVENT_DATA = re.compile(rb"^data:(.*)", re.M)


class Elsewhere(Enum):
    """Where the key is, for a request that does not hold it."""

    RESPONSE = auto()
    EARLIER_TURN = auto()


def key_in_path(path: str) -> bytes | None:
    thread = _LANGGRAPH_THREAD.search(path)
    return _encoded(unquote(thread[1])) if thread else None


def key_in_request(body: bytes | bytearray, *, only_adk: bool) -> bytes | Elsewhere | None:
    """Returns the key in a request of ADK, A2A, AG-UI or the Vercel AI SDK."""
    request = _parsed(body) if _MARKS.search(body) else None
    adk = [_text(request, *names) for names in _ADK_FIELDS]
    if all(adk) or only_adk:
        return _encoded("/".join(adk)) if all(adk) else None
    message = _member(_member(request, "params") if _text(request, "jsonrpc") else request, "message")
    if _text(message, "messageId", "message_id"):
        return _encoded(_text(message, "contextId", "context_id")) or Elsewhere.RESPONSE
    if _text(request, "runId", "run_id"):
        return _encoded(_text(request, "threadId", "thread_id"))
    match request:
        case {"messages": [*_, {"parts": list()}]} | {"message": {"parts": list()}}:
            return _encoded(_text(request, "id"))
    return None


def key_in_responses_request(body: bytes | bytearray) -> bytes | Elsewhere | None:
    """Returns the key in a request to the Responses API."""
    request = _parsed(body) if _MARKS.search(body) else None
    key = _text(request, "conversation") or _text(_member(request, "conversation"), "id")
    return _encoded(key) or (Elsewhere.EARLIER_TURN if _text(request, "previous_response_id") else None)


def key_in_response(body: bytes | bytearray) -> bytes | None:
    """Returns the context that an A2A response names, or its first event."""
    first_event = _EVENT_DATA.search(body)
    reply = _parsed(first_event[1] if first_event else body)
    result = _member(reply, "result") or reply
    wrapped = [_member(result, name) for name in ("task", "message", "statusUpdate", "artifactUpdate")]
    contexts = (_text(holder, "contextId", "context_id") for holder in (result, *wrapped))
    return _encoded(next(filter(None, contexts), ""))


def _parsed(body: bytes | bytearray) -> Any:
    try:
        return json.loads(body)
    except (ValueError, RecursionError):
        return None


def _member(parent: Any, name: str) -> Any:
    return parent.get(name) if isinstance(parent, dict) else None


def _text(parent: Any, *names: str) -> str:
    values = (_member(parent, name) for name in names)
    return next((value for value in values if value and isinstance(value, str)), "")


def _encoded(key: str) -> bytes | None:
    return key.encode(errors="surrogatepass") or None
