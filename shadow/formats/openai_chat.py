"""OpenAI Chat Completions, and the servers that imitate it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from pydantic import JsonValue

from judges.transcript import Answer, Task, ToolCall, Turn
from shadow.formats import values
from shadow.formats.bodies import Event
from shadow.formats.values import Object, count, fields, joined, objects, string


def task(request: JsonValue) -> Task:
    body = fields(request)
    tools = values.tools(body.get("tools") or body.get("functions"))
    return Task(tuple(map(turn, objects(body.get("messages")))), tools, string(body.get("model")) or None)


def turn(message: Object) -> Turn:
    text = values.content(message.get("content") or message.get("refusal"))
    return Turn(values.role(message.get("role")), text, _calls(message), string(message.get("tool_call_id")))


def answer(response: JsonValue) -> Answer:
    body = fields(response)
    choice = _first_choice(body)
    message = fields(choice.get("message"))
    calls, stop = _calls(message), choice.get("finish_reason")
    refusal = string(message.get("refusal"))
    usage = fields(body.get("usage"))
    error = values.failure(response) or values.failure(dict(choice))
    if not error and (stop == "error" or not message):
        error = "the response has no finished message"
    return Answer(
        text=values.content(message.get("content")) or refusal or _transcript(message),
        outcome=values.outcome(
            truncated=stop == "length", refused=bool(refusal) or stop == "content_filter", calls=calls
        ),
        tool_calls=calls,
        error=error,
        model=string(body.get("model")) or None,
        response_id=string(body.get("id")) or None,
        input_tokens=count(usage.get("prompt_tokens")),
        output_tokens=count(usage.get("completion_tokens")),
        cache_read_tokens=count(fields(usage.get("prompt_tokens_details")).get("cached_tokens")),
    )


def streamed(events: Sequence[Event]) -> Answer:
    chunks = [fields(event.data) for event in events]
    choices = [choice for chunk in chunks if (choice := _first_choice(chunk))]
    deltas = [fields(choice.get("delta")) for choice in choices]
    message: JsonValue = {
        "content": joined(map(_text, deltas)),
        "refusal": joined(delta.get("refusal") for delta in deltas),
        "tool_calls": _assemble_calls(deltas),
    }
    stop = _last(choices, "finish_reason")
    body = {key: _last(chunks, key) for key in ("id", "model", "usage", "error")}
    body["choices"] = [{"message": message, "finish_reason": stop, "error": _last(choices, "error")}]
    whole = answer(body)
    # Compatible servers omit one signal or the other.
    if whole.error or stop or (choices and any(event.data == "[DONE]" for event in events)):
        return whole
    return replace(whole, error="the stream ended with neither a finish_reason nor [DONE]")


def is_output(event: Event) -> bool:
    delta = fields(_first_choice(fields(event.data)).get("delta"))
    return bool(_text(delta) or delta.get("refusal") or _call_entries(delta))


def _first_choice(body: Object) -> Object:
    return next((choice for choice in objects(body.get("choices")) if not choice.get("index")), {})


def _last(chunks: Sequence[Object], key: str) -> JsonValue:
    return next((chunk[key] for chunk in reversed(chunks) if chunk.get(key)), None)


def _transcript(message: Object) -> str:
    return string(fields(message.get("audio")).get("transcript"))


def _text(delta: Object) -> str:
    text = delta.get("content")
    return (text if isinstance(text, str) else values.content(text)) or _transcript(delta)


def _call_entries(message: Object) -> list[dict[str, JsonValue]]:
    legacy = message.get("function_call")
    return objects(message.get("tool_calls")) or ([{"function": legacy}] if legacy else [])


def call(entry: Object) -> ToolCall:
    function = fields(entry.get("function") or entry.get("custom")) or entry
    arguments = next((function[key] for key in ("arguments", "input", "args") if key in function), None)
    return values.tool_call(function.get("name"), arguments, entry.get("id"))


def _calls(message: Object) -> tuple[ToolCall, ...]:
    return tuple(map(call, _call_entries(message)))


@dataclass
class _PartialCall:
    id: str = ""
    name: str = ""
    fragments: list[str] = field(default_factory=list)

    def is_over(self, call_id: str, name: str, fragment: str) -> bool:
        """Whether this fragment begins another call, on a server that gives them all one index."""
        if not (name and self.name):
            return False
        if call_id and self.id:
            return call_id != self.id
        closed = bool(self.fragments) and self.fragments[-1].endswith("}")
        return name != self.name or (closed and fragment.startswith("{"))


def _assemble_calls(deltas: Sequence[Object]) -> JsonValue:
    calls: list[_PartialCall] = []
    at_index: dict[int | None, _PartialCall] = {}
    for entry in (entry for delta in deltas for entry in _call_entries(delta)):
        function = fields(entry.get("function") or entry.get("custom"))
        index, call_id, name = (
            count(entry.get("index")),
            string(entry.get("id")),
            string(function.get("name")),
        )
        arguments = function.get("arguments", function.get("input"))
        fragment = arguments if isinstance(arguments, str) else values.rendered(arguments)
        partial = at_index.get(index)
        if partial is None or partial.is_over(call_id, name, fragment):
            partial = _PartialCall()
            calls.append(partial)
        # A fragment without an index continues the latest call.
        at_index[index] = at_index[None] = partial
        partial.id, partial.name = partial.id or call_id, partial.name or name
        if fragment:
            partial.fragments.append(fragment)
    return [{"id": each.id, "name": each.name, "arguments": "".join(each.fragments)} for each in calls]
