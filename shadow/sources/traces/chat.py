"""What every convention is read as: a call in the form of OpenAI's Chat Completions."""

import json
from dataclasses import dataclass, field

from pydantic import JsonValue

from shadow.formats.values import Object, fields, objects
from shadow.sources.traces.spans import text_of

Message = dict[str, JsonValue]

# What OpenInference writes in place of what it was told to hide, and of a large image.
HIDDEN = "__REDACTED__"


@dataclass(frozen=True, slots=True)
class Chat:
    """The content of one span. `replies` are a model's choices, or all that an agent said."""

    messages: list[Message] = field(default_factory=list)
    replies: list[Message] = field(default_factory=list)
    tools: list[Message] = field(default_factory=list)
    finish_reason: str = ""


def as_text(value: JsonValue) -> str:
    """Returns text unchanged, nothing for null, and JSON for the rest."""
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False)


def message(
    role: JsonValue, content: JsonValue, calls: list[JsonValue], call_id: JsonValue = None
) -> Message:
    """Makes a message. Content that is a single part of text becomes that text."""
    name = text_of(role).lower()
    name = {"ai": "assistant", "model": "assistant", "human": "user", "": "user"}.get(name, name)
    parts = objects(content)
    if len(parts) == 1 and parts[0].get("type") == "text":
        content = parts[0].get("text")
    made: Message = {"role": name, "content": content or (None if calls else "")}
    if calls:
        made["tool_calls"] = calls
    if name == "tool":
        made["tool_call_id"] = text_of(call_id)
    return made


def text_part(text: JsonValue) -> JsonValue:
    return {"type": "text", "text": as_text(text)}


def image_part(url: JsonValue) -> JsonValue:
    return {"type": "image_url", "image_url": {"url": url}}


def tool_call(call_id: JsonValue, name: JsonValue, arguments: JsonValue) -> JsonValue:
    function: JsonValue = {"name": text_of(name), "arguments": as_text(arguments) or "{}"}
    return {"id": text_of(call_id), "type": "function", "function": function}


def tool(definition: Object) -> Message:
    """Makes a tool from a definition in any provider's spelling. One that is no function keeps its type."""
    if definition.get("type") not in (None, "function") and "input_schema" not in definition:
        return dict(definition)
    source = fields(definition.get("function")) or definition
    function: Message = {
        "name": text_of(source.get("name")),
        "description": source.get("description"),
        "parameters": source.get("parameters") or source.get("input_schema") or source.get("inputSchema"),
        "strict": source.get("strict"),
    }
    return {"type": "function", "function": without_nulls(function)}


def without_nulls(holder: Object) -> dict[str, JsonValue]:
    return {name: value for name, value in holder.items() if value is not None}
