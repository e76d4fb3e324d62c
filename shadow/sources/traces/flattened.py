"""Reads messages that are spread over numbered attributes: OpenInference's, and OpenLLMetry's older ones."""

from pydantic import JsonValue

from shadow.formats import bodies
from shadow.formats.values import Object, fields, objects
from shadow.sources.traces import chat
from shadow.sources.traces.chat import Chat, Message
from shadow.sources.traces.spans import Span, incomplete, indexed, structure_of, text_of

_PART_TYPES = ("text", "image_url", "input_audio", "file")


def from_openinference(span: Span) -> Chat:
    """Raises Skip where the messages are not whole."""
    messages = [_openinference_message(sent) for sent in indexed(span.attributes, "llm.input_messages")]
    replies = [_openinference_message(sent) for sent in indexed(span.attributes, "llm.output_messages")]
    tools = []
    for entry in indexed(span.attributes, "llm.tools"):
        tools.append(chat.tool(fields(structure_of(entry.get("tool.json_schema"), "llm.tools"))))
    return Chat(messages, replies, tools, span.text("llm.finish_reason"))


def _openinference_message(sent: Object) -> Message:
    parts: list[JsonValue] = []
    for part in indexed(sent, "message.contents"):
        if "message_content.image.image.url" in part:
            parts.append(chat.image_part(part["message_content.image.image.url"]))
        elif part.get("message_content.type") in ("reasoning", "tool_use"):
            continue
        elif "message_content.text" in part:
            parts.append(chat.text_part(part["message_content.text"]))
        else:
            raise incomplete(
                "a message has a part that cannot be rebuilt", "Sample such calls with the proxy"
            )
    calls = []
    for call in indexed(sent, "message.tool_calls"):
        name, arguments = call.get("tool_call.function.name"), call.get("tool_call.function.arguments")
        calls.append(chat.tool_call(call.get("tool_call.id"), name, arguments))
    call_id = sent.get("message.tool_call_id")
    # Anthropic's tool results come in a user's message.
    role = "tool" if call_id and not calls else sent.get("message.role")
    return chat.message(role, parts or chat.as_text(sent.get("message.content")), calls, call_id)


def from_openllmetry(span: Span) -> Chat:
    """Raises Skip where the messages are not whole."""
    messages = [_openllmetry_message(sent, "user") for sent in indexed(span.attributes, "gen_ai.prompt")]
    choices = [sent for sent in indexed(span.attributes, "gen_ai.completion")[:1] if _has_content(sent)]
    tools = []
    for entry in indexed(span.attributes, "llm.request.functions"):
        schema = structure_of(entry.get("parameters") or entry.get("input_schema"), "llm.request.functions")
        tools.append(chat.tool({**entry, "parameters": schema}))
    replies = [_openllmetry_message(sent, "assistant") for sent in choices]
    return Chat(messages, replies, tools, text_of(choices[0].get("finish_reason")) if choices else "")


def _has_content(sent: Object) -> bool:
    return any(name.startswith(("content", "tool_calls", "refusal", "finish_reason")) for name in sent)


def _openllmetry_message(sent: Object, role: str) -> Message:
    calls = []
    for call in indexed(sent, "tool_calls"):
        calls.append(chat.tool_call(call.get("id"), call.get("name"), call.get("arguments")))
    content: JsonValue = chat.as_text(sent.get("content"))
    # A list of parts is written as JSON, in the same place as plain text.
    parsed = bodies.parse(text_of(content)) if role == "user" else None
    if objects(parsed) and all(part.get("type") in _PART_TYPES for part in objects(parsed)):
        content = parsed
    elif calls and content == "null":
        content = None
    message = chat.message(sent.get("role") or role, content, calls, sent.get("tool_call_id"))
    return message | chat.without_nulls({"refusal": sent.get("refusal")})
