"""Translates an OpenAI Chat Completions request, which needs only to be copied with care."""

from pydantic import JsonValue

from shadow.candidates.translation import chat_request as chat
from shadow.candidates.translation.chat_request import ChatRequest, untranslatable
from shadow.formats.values import Object, fields, objects

_KEPT = (
    *("temperature", "top_p", "stop", "frequency_penalty", "presence_penalty", "max_tokens"),
    *("tool_choice", "parallel_tool_calls", "response_format", "reasoning_effort", "verbosity"),
)
_NAMES = {name: name for name in _KEPT} | {"max_completion_tokens": "max_tokens"}


def translate(body: Object) -> ChatRequest:
    options = chat.renamed_options(body, _NAMES, handled=("messages", "tools"))
    if tools := objects(body.get("tools")):
        options["tools"] = [chat.function_tool(_function(tool)) for tool in tools]
    if choice := fields(options.get("tool_choice")):
        options["tool_choice"] = chat.forced_tool(_function(choice).get("name"))
    return ChatRequest([_message(message) for message in objects(body.get("messages"))], options)


def _function(holder: Object) -> Object:
    if holder.get("type", "function") != "function":
        raise untranslatable("type of tool", holder.get("type"))
    return fields(holder.get("function"))


def _message(given: Object) -> JsonValue:
    for key in ("function_call", "audio"):
        if given.get(key):
            raise untranslatable("field", key)
    content = given.get("content") or given.get("refusal")
    if isinstance(content, list):
        content = [_part(part) for part in objects(content)]
    if given.get("role") == "tool":
        return chat.tool_result(given.get("tool_call_id"), content)
    message = chat.message(given.get("role"), content)
    if given.get("name"):
        message["name"] = given["name"]
    if calls := objects(given.get("tool_calls")):
        return chat.with_calls(message, [_call(call) for call in calls])
    return message


def _call(call: Object) -> JsonValue:
    function = _function(call)
    return chat.tool_call(call.get("id"), function.get("name"), function.get("arguments"))


def _part(part: Object) -> JsonValue:
    match part.get("type"):
        case "text" | "refusal":
            return chat.text_part(part.get("text") or part.get("refusal") or "")
        case "image_url":
            image = fields(part.get("image_url"))
            return chat.image_part(image.get("url") or part.get("image_url"), image.get("detail"))
        case kind:
            raise untranslatable("type of content", kind)
