"""Translates an Anthropic Messages request."""

import json
from collections.abc import Iterator

from pydantic import JsonValue

from shadow.candidates.translation import chat_request as chat
from shadow.candidates.translation.chat_request import ChatRequest, Options, untranslatable
from shadow.formats.values import Object, fields, objects

_NAMES = {name: name for name in ("temperature", "top_p", "max_tokens")} | {"stop_sequences": "stop"}
_HANDLED = ("messages", "system", "tools", "tool_choice", "thinking", "output_config", "output_format")
# Only the model that thought these can read them.
_THOUGHTS = ("thinking", "redacted_thinking")


def translate(body: Object) -> ChatRequest:
    messages: list[JsonValue] = []
    if system := body.get("system"):
        messages.append(chat.message("system", _content(system)))
    given = objects(body.get("messages"))
    if given and given[-1].get("role") == "assistant":
        # Anthropic goes on from these words, where another provider would begin a new message.
        raise untranslatable("prefilled answer", None)
    for message in given:
        messages += _messages(message)
    return ChatRequest(messages, _options(body) | _tool_options(body))


def _options(body: Object) -> Options:
    options = chat.renamed_options(body, _NAMES, _HANDLED)
    if fields(body.get("thinking")).get("type") in ("enabled", "adaptive"):
        options["reasoning_effort"] = "medium"
    output = fields(body.get("output_config"))
    options |= chat.renamed_options(output, {"effort": "reasoning_effort"}, ["format"])
    if wanted := fields(output.get("format") or body.get("output_format")):
        options["response_format"] = chat.schema_format(wanted)
    return options


def _tool_options(body: Object) -> Options:
    tools = objects(body.get("tools"))
    if not tools:
        return {}
    for tool in tools:
        if tool.get("type") not in (None, "custom"):
            raise untranslatable("type of tool", tool.get("type"))
    options: Options = {"tools": [chat.function_tool(tool, "input_schema") for tool in tools]}
    choice = fields(body.get("tool_choice"))
    match choice.get("type"):
        case "tool":
            options["tool_choice"] = chat.forced_tool(choice.get("name"))
        case "any":
            options["tool_choice"] = "required"
        case "none":
            options["tool_choice"] = "none"
    if choice.get("disable_parallel_tool_use"):
        options["parallel_tool_calls"] = False
    return options


def _messages(given: Object) -> Iterator[JsonValue]:
    """Yields a message for each tool result, and then one for whatever else was said."""
    content = given.get("content")
    if not isinstance(content, list):
        yield chat.message(given.get("role"), content)
        return
    parts: list[JsonValue] = []
    calls: list[JsonValue] = []
    for block in objects(content):
        if block.get("type") == "tool_result":
            yield _result(block)
        elif block.get("type") == "tool_use":
            calls.append(chat.tool_call(block.get("id"), block.get("name"), json.dumps(block.get("input"))))
        elif block.get("type") not in _THOUGHTS:
            parts.append(_part(block))
    if calls:
        yield chat.with_calls(chat.message(given.get("role"), parts), calls)
    elif parts:
        yield chat.message(given.get("role"), parts)


def _result(block: Object) -> JsonValue:
    content = _content(block.get("content"))
    if block.get("is_error") and isinstance(content, list):
        content = [chat.text_part("Error: "), *content]
    elif block.get("is_error"):
        content = f"Error: {content or ''}"
    return chat.tool_result(block.get("tool_use_id"), content)


def _content(content: JsonValue) -> JsonValue:
    return [_part(block) for block in objects(content)] if isinstance(content, list) else content


def _part(block: Object) -> JsonValue:
    source = fields(block.get("source"))
    match block.get("type"), source.get("type"):
        case "text", _:
            return chat.text_part(block.get("text"))
        case "image", "base64":
            return chat.image_part(f"data:{source.get('media_type')};base64,{source.get('data')}")
        case "image", "url":
            return chat.image_part(source.get("url"))
    raise untranslatable("type of content", block.get("type"))
