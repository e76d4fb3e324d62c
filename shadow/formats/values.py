"""Takes typed values out of JSON of any shape, so that no reader raises on a malformed body."""

import json
import math
import re
from collections.abc import Iterable, Mapping

from pydantic import JsonValue

from judges import Tool, ToolCall
from shadow.formats.bodies import parse

Object = Mapping[str, JsonValue]

MAX_DEPTH = 64
TOO_DEEP = "[nested too deeply]"
_DATA_URL = re.compile(r"data:([\w/+.-]{1,80});base64,[A-Za-z0-9+/=]{64,}")
_SHORTEST_FILE = 1000
_BARE_BASE64 = re.compile(rf"(?<![A-Za-z0-9+/])[A-Za-z0-9+/]{{{_SHORTEST_FILE},}}+={{0,2}}")
_THINKING_STARTS = re.compile(r"\s*<(think|thinking|thought)>")
_MEDIA = {"image": "[image]", "screenshot": "[image]", "audio": "[audio]", "video": "[video]"}
_MEDIA |= {"file": "[file]", "document": "[file]"}
_ROLE_ALIASES = {"developer": "system", "function": "tool", "ai": "assistant", "model": "assistant"}


def fields(value: JsonValue) -> Object:
    """Returns the value if it is a JSON object, and an empty object otherwise."""
    return value if isinstance(value, dict) else {}


def objects(value: JsonValue) -> list[dict[str, JsonValue]]:
    """Returns the objects in a JSON array, or an empty list if the value is not an array."""
    if not isinstance(value, list):
        return []
    return [item for item in value if isinstance(item, dict)]


def count(value: JsonValue) -> int | None:
    """Returns the value as an integer if it is a number from 0 to below 2**32, and None otherwise."""
    if isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < 2**32:
        return int(value)
    return None


def string(value: JsonValue) -> str:
    """Returns text that can be encoded, with a placeholder for each embedded file.

    A value that is not a string gives "".
    """
    if not isinstance(value, str):
        return ""
    if not value.isascii():
        value = value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    value = _DATA_URL.sub(r"[\1]", value)
    if len(value) < _SHORTEST_FILE:
        return value
    return _BARE_BASE64.sub(_placeholder_for_base64, value)


def without_thinking(text: str) -> tuple[str, str]:
    """Splits a reply into what is said to the user, and the reasoning that a model wrote ahead of it."""
    opening_tag = _THINKING_STARTS.match(text)
    if opening_tag:
        thinking, _, reply = text[opening_tag.end() :].partition(f"</{opening_tag[1]}>")
        return reply.lstrip(), thinking
    # Where the chat template opens the tag, the reply has only its end, on a line of its own.
    thinking, closing_tag, reply = text.partition("\n</think>\n")
    if closing_tag and "<think>" not in thinking:
        return reply.lstrip(), thinking
    return text, ""


def joined(fragments: Iterable[JsonValue]) -> str:
    """Joins the text fragments of a stream.

    It cleans them only once they are joined, since a stream may split a surrogate pair.
    """
    return string("".join(fragment for fragment in fragments if isinstance(fragment, str)))


def storable(value: JsonValue, depth: int = MAX_DEPTH) -> JsonValue:
    """Returns the nearest value that every JSON library can write."""
    match value:
        case dict() | list() if depth == 0:
            return TOO_DEEP
        case dict():
            return {string(key): storable(item, depth - 1) for key, item in value.items()}
        case list():
            return [storable(item, depth - 1) for item in value]
        case str():
            return string(value)
        case int() if abs(value) >= 2**63:
            return str(value)
        case float() if not math.isfinite(value):
            return str(value)
    return value


def rendered(value: JsonValue) -> str:
    """Renders a value as text: a string as it is, null as "", and anything else as JSON."""
    if value is None or isinstance(value, str):
        return string(value)
    return json.dumps(storable(value), ensure_ascii=False)


def content(value: JsonValue) -> str:
    """Returns the text of a message's content, which is a string or any format's list of parts."""
    parts = objects(value)
    if not parts and value != []:
        return rendered(value)
    return "\n".join(filter(None, map(_part_text, parts)))


def media_placeholder(kind: str) -> str:
    """Returns what judges see of a part of this kind or MIME type, or "" if it is not media."""
    for media_type, placeholder in _MEDIA.items():
        if media_type in kind:
            return placeholder
    return ""


def role(value: JsonValue) -> str:
    """Maps any format's name for a role to system, assistant, tool or user."""
    name = string(value).lower()
    if name in ("system", "assistant", "tool"):
        return name
    return _ROLE_ALIASES.get(name, "user")


def tools(value: JsonValue) -> tuple[Tool, ...]:
    """Reads the tools that a request offers, in any format's spelling."""
    found: list[Tool] = []
    for entry in objects(value):
        if entry.get("type") == "namespace":
            found += tools([member for member in objects(entry.get("tools")) if "tools" not in member])
            continue
        tool = fields(entry.get("function") or entry.get("custom")) or entry
        name = string(tool.get("name") or tool.get("type"))
        schema = tool.get("parameters", tool.get("input_schema"))
        found.append(Tool(name, string(tool.get("description")), storable(schema)))
    return tuple(found)


def tool_call(name: JsonValue, arguments: JsonValue, call_id: JsonValue) -> ToolCall:
    """Builds a tool call, and parses its arguments if they came as a string of JSON."""
    if isinstance(arguments, str):
        arguments = parse(arguments) if arguments.strip() else None
    return ToolCall(string(name), {} if arguments is None else storable(arguments), string(call_id))


def failure(body: JsonValue) -> str | None:
    """Returns the message in a body's or an event's `error` field, or None if it has no error."""
    error = fields(body).get("error")
    if not error:
        return None
    if error is True:
        return string(fields(body).get("message")) or "the response is marked as an error"
    return rendered(fields(error).get("message") or error)


def written_tool(tool: Tool, schema_key: str = "parameters") -> dict[str, JsonValue]:
    """Writes a tool's definition for a request, with its schema under `schema_key`."""
    return {
        "name": tool.name,
        "description": tool.description,
        schema_key: tool.parameters or {"type": "object"},
    }


def _placeholder_for_base64(found: re.Match[str]) -> str:
    """Returns a placeholder if the match mixes cases and other characters, as base64 does.

    A long run that is not mixed may be a DNA sequence or a number, so it is kept.
    """
    run = found[0]
    is_mixed = run != run.lower() and run != run.upper() and not run.isalpha()
    return f"[binary: {len(run) * 3 // 4} bytes]" if is_mixed else run


def _part_text(part: dict[str, JsonValue]) -> str:
    kind = string(part.get("type"))
    if "thinking" in kind or "reasoning" in kind:
        return ""
    if fields(part.get("source")).get("type") == "text":
        return string(fields(part["source"]).get("data"))
    return media_placeholder(kind) or rendered(part.get("text", part.get("refusal", part)))
