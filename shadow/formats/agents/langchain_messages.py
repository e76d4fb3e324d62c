"""Reads LangChain's messages, which a LangGraph server takes, keeps in its state and streams."""

from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import JsonValue

from judges import Turn
from shadow.formats import openai_chat, values
from shadow.formats.agents.run import Calls, Usage
from shadow.formats.values import Object, fields, objects, string

# Blocks of content that repeat the message's `tool_calls`, or record a tool that the provider ran.
_TOOL_BLOCKS = ("tool_use", "tool_call", "tool_result", "function_call", "input_json_delta", "_call")


@dataclass(frozen=True, slots=True)
class Message:
    """One message. `name` is the tool's, in a tool's result."""

    turn: Turn
    id: str
    name: str
    usage: Usage
    finish_reason: str


def read_all(value: JsonValue) -> list[Message]:
    """Reads a `messages` field, which holds a list or one message. Orders to remove one are left out."""
    entries = value if isinstance(value, list) else [value]
    bodies = [_as_object(entry) for entry in entries if entry]
    return [_read(body) for body in bodies if body.get("type") != "remove"]


def is_chunk(message: Object) -> bool:
    return string(message.get("type")).endswith("Chunk") or bool(message.get("tool_call_chunks"))


def from_chunks(chunks: Sequence[Object]) -> Message:
    """Joins the increments of one model call into its message."""
    calls = Calls()
    call_ids: dict[str, str] = {}
    for chunk in chunks:
        for piece in objects(chunk.get("tool_call_chunks")):
            index = values.rendered(piece.get("index"))
            call_ids[index] = string(piece.get("id")) or call_ids.get(index, index)
            calls.begin(call_ids[index], piece.get("name"))
            calls.extend(call_ids[index], piece.get("args"))
    text = values.joined(fragment for chunk in chunks for fragment in _fragments(chunk.get("content")))
    usages = [_usage(chunk) for chunk in chunks]
    usage = Usage(
        next((usage.model for usage in usages if usage.model), ""),
        sum(usage.input for usage in usages),
        sum(usage.output for usage in usages),
        sum(usage.cache_read for usage in usages),
        sum(usage.cache_write for usage in usages),
    )
    finish_reason = next(filter(None, map(_finish_reason, reversed(chunks))), "")
    turn = Turn("assistant", text, calls.pending())
    return Message(turn, string(chunks[0].get("id")), "", usage, finish_reason)


def _as_object(entry: JsonValue) -> Object:
    """Expands the short spellings of a message: a string, a pair of role and text, and a constructor call."""
    match entry:
        case [str(role), content]:
            return {"role": role, "content": content}
        case {"lc": _, "id": [*_, str(class_name)], "kwargs": dict(arguments)}:
            return {"type": class_name, **arguments}
        case dict():
            return entry
    return {"role": "user", "content": entry}


def _read(message: Object) -> Message:
    kind = string(message.get("role") or message.get("type"))
    role = values.role(kind.removesuffix("Chunk").removesuffix("Message"))
    content = message.get("content")
    text = values.joined(_fragments(content)) if role == "assistant" else _text(content)
    calls = objects(message.get("tool_calls")) + objects(message.get("invalid_tool_calls"))
    turn = Turn(role, text, tuple(map(openai_chat.call, calls)), string(message.get("tool_call_id")))
    name = string(message.get("name"))
    return Message(turn, string(message.get("id")), name, _usage(message), _finish_reason(message))


def _text(content: JsonValue) -> str:
    if isinstance(content, list):
        content = [block if isinstance(block, dict) else {"text": block} for block in content]
    return values.content(content)


def _fragments(content: JsonValue) -> list[JsonValue]:
    """Returns the pieces of what a model said to the user, not yet cleaned."""
    if not isinstance(content, list):
        return [content]
    fragments: list[JsonValue] = []
    for block in content:
        if not isinstance(block, dict):
            fragments.append(block)
        elif block.get("type") in ("text", "text_delta"):
            fragments.append(block.get("text"))
        elif not any(word in string(block.get("type")) for word in _TOOL_BLOCKS):
            fragments.append(values.content([block]))
    return fragments


def _usage(message: Object) -> Usage:
    usage, metadata = fields(message.get("usage_metadata")), fields(message.get("response_metadata"))
    cache = fields(usage.get("input_token_details"))
    return Usage.of(
        metadata.get("model_name") or metadata.get("model"),
        usage.get("input_tokens"),
        usage.get("output_tokens"),
        cache.get("cache_read"),
        cache.get("cache_creation"),
    )


def _finish_reason(message: Object) -> str:
    metadata = fields(message.get("response_metadata"))
    return string(metadata.get("finish_reason") or metadata.get("stop_reason") or metadata.get("stopReason"))
