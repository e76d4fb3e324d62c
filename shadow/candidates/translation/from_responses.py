"""Translates an OpenAI Responses request."""

from pydantic import JsonValue

from shadow.candidates.translation import chat_request as chat
from shadow.candidates.translation.chat_request import ChatRequest, Options, untranslatable
from shadow.formats.values import Object, fields, objects

_NAMES = {name: name for name in ("temperature", "top_p", "tool_choice", "parallel_tool_calls")} | {
    "max_output_tokens": "max_tokens"
}
_HANDLED = ("input", "instructions", "tools", "text", "reasoning")


def translate(body: Object) -> ChatRequest:
    messages: list[JsonValue] = []
    if instructions := body.get("instructions"):
        messages.append(chat.message("system", _content(instructions)))
    if isinstance(body.get("input"), str):
        messages.append(chat.message("user", body["input"]))
    for item in objects(body.get("input")):
        _add_item(messages, item)
    return ChatRequest(messages, _options(body))


def _options(body: Object) -> Options:
    options = chat.renamed_options(body, _NAMES, _HANDLED)
    options |= chat.renamed_options(
        fields(body.get("reasoning")), {"effort": "reasoning_effort"}, ["summary"]
    )
    text = fields(body.get("text"))
    options |= chat.renamed_options(text, {"verbosity": "verbosity"}, ["format"])
    wanted = fields(text.get("format"))
    if wanted.get("type") == "json_schema":
        options["response_format"] = chat.schema_format(wanted)
    elif wanted.get("type") == "json_object":
        options["response_format"] = {"type": "json_object"}
    if tools := objects(body.get("tools")):
        options["tools"] = [chat.function_tool(_function(tool)) for tool in tools]
    if choice := fields(options.get("tool_choice")):
        options["tool_choice"] = chat.forced_tool(_function(choice).get("name"))
    return options


def _function(tool: Object) -> Object:
    if tool.get("type") != "function":
        raise untranslatable("type of tool", tool.get("type"))
    return tool


def _add_item(messages: list[JsonValue], item: Object) -> None:
    match item.get("type", "message"):
        case "message":
            messages.append(chat.message(item.get("role"), _content(item.get("content"))))
        case "function_call":
            # An assistant's words and its parallel calls are separate items here, and one message there.
            if not messages or fields(messages[-1]).get("role") != "assistant":
                messages.append(chat.message("assistant", ""))
            last = fields(messages[-1])
            call = chat.tool_call(item.get("call_id"), item.get("name"), item.get("arguments"))
            messages[-1] = chat.with_calls(last, [*objects(last.get("tool_calls")), call])
        case "function_call_output":
            messages.append(chat.tool_result(item.get("call_id"), _content(item.get("output"))))
        case kind:
            raise untranslatable("type of item", kind)


def _content(content: JsonValue) -> JsonValue:
    return [_part(part) for part in objects(content)] if isinstance(content, list) else content


def _part(part: Object) -> JsonValue:
    match part.get("type"):
        case "input_text" | "output_text" | "refusal":
            return chat.text_part(part.get("text") or part.get("refusal") or "")
        case "input_image":
            return chat.image_part(part.get("image_url"), part.get("detail"))
        case kind:
            raise untranslatable("type of content", kind)
