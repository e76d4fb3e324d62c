"""Reads the messages of OpenTelemetry's GenAI conventions, which OpenLLMetry now writes too."""

from collections.abc import Sequence

from pydantic import JsonValue

from shadow.core.skips import Skip, SkipReason
from shadow.formats import bodies
from shadow.formats.values import Object, fields, objects
from shadow.sources.traces import chat
from shadow.sources.traces.chat import Chat, Message
from shadow.sources.traces.spans import Span, incomplete, structure_of, text_of

DETAILS_EVENT = "gen_ai.client.inference.operation.details"
CHOICE_EVENT = "gen_ai.choice"
_MESSAGE_EVENTS = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
_AUDIO_FORMATS = {"audio/wav": "wav", "audio/mp3": "mp3", "audio/mpeg": "mp3"}


def from_attributes(span: Span) -> Chat:
    """Raises Skip where the messages are not whole."""
    inputs = objects(span.structure("gen_ai.input.messages"))
    outputs = objects(span.structure("gen_ai.output.messages"))
    messages = [message for sent in inputs for message in _messages(sent)]
    if messages:
        messages = [message for message in _instructions(span) if message not in messages] + messages
    replies = [message for sent in outputs for message in _messages({"role": "assistant", **sent})]
    finish_reason = text_of(outputs[-1].get("finish_reason")) if outputs else ""
    return Chat(messages, replies, tools_of(span), finish_reason)


def from_events(span: Span, events: Sequence[Span]) -> Chat:
    """Reads the older convention, which has an event for each message. Raises Skip."""
    messages, choices = [], []
    for event in events:
        if event.name in _MESSAGE_EVENTS:
            messages.append(_event_message(_payload(event), _MESSAGE_EVENTS[event.name]))
        elif event.name == CHOICE_EVENT:
            choices.append(_payload(event))
    # With content turned off, the events are still sent, with only their roles and ids.
    if not any(message["content"] for message in messages):
        return Chat()
    choice = next((choice for choice in choices if not choice.get("index")), None)
    if choice is None:
        return Chat(messages, [], tools_of(span))
    reply = _event_message(fields(structure_of(choice.get("message"), CHOICE_EVENT)), "assistant")
    return Chat(messages, [reply], tools_of(span), text_of(choice.get("finish_reason")))


def tools_of(span: Span) -> list[Message]:
    definitions = span.structure("gen_ai.tool.definitions")
    if not isinstance(definitions, list):
        return []
    return [chat.tool(fields(structure_of(entry, "gen_ai.tool.definitions"))) for entry in definitions]


def _instructions(span: Span) -> list[Message]:
    given = span.first("gen_ai.system_instructions")
    if given is None:
        return []
    if isinstance(given, str) and not given.startswith("[{"):
        # Some instrumentations write the prompt itself, and not a list of parts.
        return [] if given == "[]" else [chat.message("system", given, [])]
    parts = span.structure("gen_ai.system_instructions")
    return _messages({"role": "system", "parts": parts}) if parts else []


def _messages(sent: Object) -> list[Message]:
    """Converts one message. Each tool result in it becomes a message of its own."""
    if "parts" not in sent:
        return [_event_message(sent, "user")]
    results: list[Message] = []
    content: list[JsonValue] = []
    calls: list[JsonValue] = []
    for part in objects(sent.get("parts")):
        kind = text_of(part.get("type"))
        if kind == "tool_call":
            calls.append(chat.tool_call(part.get("id"), part.get("name"), part.get("arguments")))
        elif kind == "tool_call_response":
            result = chat.as_text(part.get("response", part.get("result")))
            results.append(chat.message("tool", result, [], part.get("id")))
        elif kind not in ("reasoning", "thinking", "refusal"):
            content.append(_content_part(kind, part))
    message = chat.message(sent.get("role"), content, calls)
    for part in objects(sent.get("parts")):
        if part.get("type") == "refusal":
            message["refusal"] = part.get("content")
    return results if results and not content and not calls else [*results, message]


def _content_part(kind: str, part: Object) -> JsonValue:
    media_type, data = text_of(part.get("mime_type")), text_of(part.get("content"))
    is_image = part.get("modality") == "image" or media_type.startswith("image/")
    if kind == "text":
        if "content" not in part and "text" not in part:
            raise incomplete("a part of a message has no text", "Turn on content in the instrumentation")
        return chat.text_part(part.get("content", part.get("text")))
    if kind == "uri" and is_image and text_of(part.get("uri")).startswith(("http", "data:")):
        return chat.image_part(part["uri"])
    if kind == "blob" and data and is_image and media_type:
        return chat.image_part(f"data:{media_type};base64,{data}")
    if kind == "blob" and data and media_type in _AUDIO_FORMATS:
        return {"type": "input_audio", "input_audio": {"data": data, "format": _AUDIO_FORMATS[media_type]}}
    if kind == "blob" and data and media_type == "application/pdf":
        file: JsonValue = {"filename": "document.pdf", "file_data": f"data:{media_type};base64,{data}"}
        return {"type": "file", "file": file}
    if kind == "file" and part.get("file_id"):
        return {"type": "file", "file": {"file_id": part["file_id"]}}
    if kind.startswith("server_tool_call"):
        raise Skip(
            SkipReason.HOSTED_TOOLS,
            "span: the provider ran a tool of its own, which a trace cannot rebuild. Use the proxy for it.",
        )
    raise incomplete("a message has a part that cannot be rebuilt", "Sample such calls with the proxy")


def _payload(event: Span) -> Object:
    """Returns an event's fields, which a log has in its body and a span's event among its attributes."""
    if packed := event.first("gen_ai.event.content"):
        return fields(structure_of(packed, event.name))
    body = bodies.parse(event.body) if isinstance(event.body, str) else event.body
    return fields(body) or event.attributes


def _event_message(payload: Object, role: str) -> Message:
    calls = []
    for call in objects(structure_of(payload.get("tool_calls"), "tool_calls")):
        function = fields(call.get("function"))
        calls.append(chat.tool_call(call.get("id"), function.get("name"), function.get("arguments")))
    call_id = payload.get("id") or payload.get("tool_call_id")
    return chat.message(payload.get("role") or role, payload.get("content"), calls, call_id)
