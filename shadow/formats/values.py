"""Takes typed values out of JSON of any shape, so that no reader raises on a careless server."""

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


def fields(value: JsonValue) -> Object:
    return value if isinstance(value, dict) else {}


def objects(value: JsonValue) -> list[dict[str, JsonValue]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def count(value: JsonValue) -> int | None:
    if isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < 2**32:
        return int(value)
    return None


def string(value: JsonValue) -> str:
    """Text that can be encoded, with a placeholder for each embedded file. Empty for any other type."""
    if not isinstance(value, str):
        return ""
    if not value.isascii():
        value = value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    value = _DATA_URL.sub(r"[\1]", value)
    return _BARE_BASE64.sub(_placeholder_for_base64, value) if len(value) >= _SHORTEST_FILE else value


def _placeholder_for_base64(found: re.Match[str]) -> str:
    """A long run of letters may also be a DNA sequence or a number, so it must be mixed as base64 is."""
    run = found[0]
    is_mixed = run != run.lower() and run != run.upper() and not run.isalpha()
    return f"[binary: {len(run) * 3 // 4} bytes]" if is_mixed else run


def without_thinking(text: str) -> tuple[str, str]:
    """Splits a reply into what is said to the user, and the reasoning that a model wrote ahead of it."""
    if opened := _THINKING_STARTS.match(text):
        thinking, _, said = text[opened.end() :].partition(f"</{opened[1]}>")
        return said.lstrip(), thinking
    # Where the chat template opens the tag, the reply has only its end, on a line of its own.
    thinking, closed, said = text.partition("\n</think>\n")
    return (said.lstrip(), thinking) if closed and "<think>" not in thinking else (text, "")


def joined(fragments: Iterable[JsonValue]) -> str:
    """Joins before it cleans, since a stream may split a surrogate pair."""
    return string("".join(fragment for fragment in fragments if isinstance(fragment, str)))


def storable(value: JsonValue, depth: int = MAX_DEPTH) -> JsonValue:
    """The nearest value that every JSON library can write."""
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
    """Text as it is, nothing for null, and JSON for the rest."""
    if value is None or isinstance(value, str):
        return string(value)
    return json.dumps(storable(value), ensure_ascii=False)


def content(value: JsonValue) -> str:
    """The text of a message's content: a string, or any format's list of parts."""
    parts = objects(value)
    if not parts and value != []:
        return rendered(value)
    return "\n".join(filter(None, map(_part, parts)))


def _part(part: dict[str, JsonValue]) -> str:
    kind = string(part.get("type"))
    if "thinking" in kind or "reasoning" in kind:
        return ""
    if fields(part.get("source")).get("type") == "text":
        return string(fields(part["source"]).get("data"))
    if media := next((mark for word, mark in _MEDIA.items() if word in kind), None):
        return media
    return rendered(part.get("text", part.get("refusal", part)))


def role(value: JsonValue) -> str:
    name = string(value).lower()
    aliases = {"developer": "system", "function": "tool", "ai": "assistant", "model": "assistant"}
    return name if name in ("system", "assistant", "tool") else aliases.get(name, "user")


def tools(value: JsonValue) -> tuple[Tool, ...]:
    """The tools on offer, in any of the formats' spellings."""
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
    if isinstance(arguments, str):
        arguments = parse(arguments) if arguments.strip() else None
    return ToolCall(string(name), {} if arguments is None else storable(arguments), string(call_id))


def failure(body: JsonValue) -> str | None:
    """What a body's or an event's `error` says, if it has one."""
    error = fields(body).get("error")
    return rendered(fields(error).get("message") or error) if error else None


def written_tool(tool: Tool, schema_key: str = "parameters") -> dict[str, JsonValue]:
    return {
        "name": tool.name,
        "description": tool.description,
        schema_key: tool.parameters or {"type": "object"},
    }
