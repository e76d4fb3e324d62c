"""The translated request, and the pieces that every format's translation builds it from."""

import hashlib
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from pydantic import JsonValue

from shadow.core.skips import Skip, SkipReason
from shadow.formats.values import Object

Options = dict[str, JsonValue]

# These concern delivery, accounting and chance, and have no bearing on how good an answer is.
_NO_BEARING = frozenset(
    {"model", "stream", "stream_options", "store", "metadata", "user", "safety_identifier", "service_tier"}
    | {"prompt_cache_key", "prompt_cache_retention", "cache_control", "include", "seed"}
    | {"logprobs", "top_logprobs"}
)
# Clients spell out these defaults, and a provider without the option would refuse them.
_DEFAULTS: Object = {
    "n": 1,
    "temperature": 1,
    "top_p": 1,
    "frequency_penalty": 0,
    "presence_penalty": 0,
    "parallel_tool_calls": True,
    "tool_choice": "auto",
    "modalities": ["text"],
    "response_format": {"type": "text"},
    "truncation": "disabled",
    "background": False,
    "verbosity": "medium",
}
_PLAIN_NAME = re.compile(r"[a-z][a-z_]{0,39}")


@dataclass(frozen=True, slots=True)
class ChatRequest:
    """The names of `options` are written in this package, and never taken from a captured body."""

    messages: list[JsonValue]
    options: Options


def untranslatable(
    kind: str, name: JsonValue, fix: str = "Choose a provider of the request's format."
) -> Skip:
    """Builds the skip. It is logged, so it repeats `name` only if that is a plain word."""
    what = f"the {kind} {name}" if isinstance(name, str) and _PLAIN_NAME.fullmatch(name) else f"one {kind}"
    return Skip(SkipReason.UNTRANSLATABLE, f"{what} cannot be translated for its provider. {fix}")


def renamed_options(given: Object, names: Mapping[str, str], handled: Collection[str] = ()) -> Options:
    """Copies the options in `names` under their new names. Raises Skip at one that is not `handled`."""
    options: Options = {}
    for name, value in given.items():
        if name in _NO_BEARING or name in handled or value in (None, [], {}, _DEFAULTS.get(name)):
            continue
        if name not in names:
            raise untranslatable(
                "option", name, "To go without it, list it in strip_fields (--candidate-without)."
            )
        options[names[name]] = value
    return options


def text_part(text: JsonValue) -> JsonValue:
    return {"type": "text", "text": text}


def image_part(url: JsonValue, detail: JsonValue = None) -> JsonValue:
    image: Options = {"url": url}
    if detail in ("low", "high"):
        image["detail"] = detail
    return {"type": "image_url", "image_url": image}


def message(role: JsonValue, content: JsonValue) -> Options:
    if role not in ("system", "developer", "user", "assistant"):
        raise untranslatable("role", role)
    return {"role": "system" if role == "developer" else role, "content": content or ""}


def with_calls(said: Object, calls: list[JsonValue]) -> JsonValue:
    """Adds tool calls to an assistant's message. Gemini rejects an empty text beside them."""
    return {**said, "content": said.get("content") or None, "tool_calls": calls}


def _portable_id(call_id: JsonValue) -> str:
    """Returns an id that every provider takes. The strictest, Mistral, wants nine letters or digits."""
    return hashlib.sha256(ascii(call_id).encode()).hexdigest()[:9]


def tool_call(call_id: JsonValue, name: JsonValue, arguments: JsonValue) -> JsonValue:
    function = {"name": name, "arguments": arguments or "{}"}
    return {"id": _portable_id(call_id), "type": "function", "function": function}


def tool_result(call_id: JsonValue, content: JsonValue) -> JsonValue:
    return {"role": "tool", "tool_call_id": _portable_id(call_id), "content": content or ""}


def function_tool(declared: Object, schema_key: str = "parameters") -> JsonValue:
    function = {key: declared[key] for key in ("name", "description", "strict") if declared.get(key)}
    function["parameters"] = declared.get(schema_key) or {"type": "object", "properties": {}}
    return {"type": "function", "function": function}


def forced_tool(name: JsonValue) -> JsonValue:
    return {"type": "function", "function": {"name": name}}


def schema_format(declared: Object) -> JsonValue:
    schema = {key: declared[key] for key in ("name", "description", "schema", "strict") if key in declared}
    return {"type": "json_schema", "json_schema": {"name": "answer", **schema}}
