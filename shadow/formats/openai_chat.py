"""OpenAI Chat Completions, and the servers that imitate it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from pydantic import JsonValue

from judges import Answer, Task, ToolCall, Turn, estimate_tokens
from shadow.formats import values
from shadow.formats.bodies import Event
from shadow.formats.finishes import Finish
from shadow.formats.usage import with_openai_usage
from shadow.formats.values import Object, count, fields, joined, objects, rendered, string, written_tool

ROUTE = "*/chat/completions"
CONVERSATION: tuple[str, ...] = ("messages",)


def task(request: JsonValue) -> Task:
    body = fields(request)
    tools = values.tools(body.get("tools") or body.get("functions"))
    return Task(tuple(map(turn, objects(body.get("messages")))), tools, string(body.get("model")) or None)


def turn(message: Object) -> Turn:
    text = values.content(message.get("content") or message.get("refusal"))
    role = values.role(message.get("role"))
    if role == "assistant":
        text, _ = values.without_thinking(text)
    return Turn(role, text, _calls(message), string(message.get("tool_call_id")))


def answer(response: JsonValue) -> Answer:
    body = fields(response)
    choice = _first_choice(body)
    message = fields(choice.get("message"))
    calls, refusal = _calls(message), string(message.get("refusal"))
    finish = Finish.of(choice.get("finish_reason"), choice.get("native_finish_reason"))
    text, thinking = values.without_thinking(values.content(message.get("content")))
    error = values.failure(response) or values.failure(dict(choice)) or finish.error
    if not (error or message or finish.refused):
        error = "the response has no finished message"
    said = Answer(
        text=text or refusal or _transcript(message),
        outcome=finish.outcome(calls, refusal),
        tool_calls=calls,
        error=error,
        model=string(body.get("model")) or None,
        response_id=string(body.get("id")) or None,
        service_tier=string(body.get("service_tier")) or None,
        estimated_reasoning_tokens=estimate_tokens(thinking + _reasoning(message)),
    )
    return with_openai_usage(said, fields(body.get("usage")))


def streamed(events: Sequence[Event]) -> Answer:
    chunks = [fields(event.data) for event in events]
    choices = [choice for chunk in chunks if (choice := _first_choice(chunk))]
    deltas = [fields(choice.get("delta")) for choice in choices]
    message: JsonValue = {
        "content": joined(map(_text, deltas)),
        "refusal": joined(delta.get("refusal") for delta in deltas),
        "reasoning": joined(map(_reasoning, deltas)),
        "tool_calls": _assemble_calls(deltas),
    }
    stop = _last(choices, "finish_reason")
    body = {key: _last(chunks, key) for key in ("id", "model", "service_tier", "error")}
    # Groq and Moonshot put a stream's usage in places of their own.
    extras = [fields(chunk.get("x_groq")) for chunk in chunks]
    body["usage"] = _last(chunks, "usage") or _last(extras, "usage") or _last(choices, "usage")
    body["error"] = body["error"] or _last(extras, "error")
    ending = {key: _last(choices, key) for key in ("finish_reason", "native_finish_reason", "error")}
    body["choices"] = [{"message": message, **ending}]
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


def _reasoning(message: Object) -> str:
    return string(message.get("reasoning_content") or message.get("reasoning"))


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
    """Some servers fill the field with blanks where there is no call."""
    return tuple(made for made in map(call, _call_entries(message)) if made.name or made.arguments)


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


def written_messages(task: Task) -> list[JsonValue]:
    """In the form of OpenAI Chat Completions."""
    return [_written_message(turn) for turn in task.turns]


def _written_message(turn: Turn) -> dict[str, JsonValue]:
    message: dict[str, JsonValue] = {"role": turn.role, "content": turn.text}
    if turn.tool_calls:
        message["tool_calls"] = [
            {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": rendered(c.arguments)}}
            for c in turn.tool_calls
        ]
    return {**message, "tool_call_id": turn.tool_call_id} if turn.role == "tool" else message


def write(task: Task) -> Object:
    tools: JsonValue = [{"type": "function", "function": written_tool(each)} for each in task.tools]
    return {"messages": written_messages(task), "tools": tools}
