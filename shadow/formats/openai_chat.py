"""Reads and writes OpenAI Chat Completions, including the variants of the servers that imitate it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

from pydantic import JsonValue

from judges import Answer, Task, ToolCall, Turn, estimate_tokens
from shadow.formats import values
from shadow.formats.bodies import Event
from shadow.formats.conventions import Convention
from shadow.formats.finishes import Finish
from shadow.formats.usage import with_openai_usage
from shadow.formats.values import Object, count, fields, joined, objects, rendered, string, written_tool

ROUTE = "*/chat/completions"
CONVENTION = Convention()
CONVERSATION: tuple[str, ...] = ("messages",)


@dataclass
class _PartialCall:
    """A tool call whose arguments are still arriving in a stream."""

    id: str = ""
    name: str = ""
    fragments: list[str] = field(default_factory=list)

    def ends_before(self, call_id: str, name: str, fragment: str) -> bool:
        """Returns whether this fragment begins another call. Some servers give all calls one index."""
        if not (name and self.name):
            return False
        if call_id and self.id:
            return call_id != self.id
        closed = bool(self.fragments) and self.fragments[-1].endswith("}")
        return name != self.name or (closed and fragment.startswith("{"))


def task(request: JsonValue) -> Task:
    """Reads a request's conversation, tools and model."""
    body = fields(request)
    tools = values.tools(body.get("tools") or body.get("functions"))
    return Task(tuple(map(turn, objects(body.get("messages")))), tools, string(body.get("model")) or None)


def turn(message: Object) -> Turn:
    """Reads one message as a turn. An assistant's inline reasoning is left out."""
    text = values.content(message.get("content") or message.get("refusal"))
    role = values.role(message.get("role"))
    if role == "assistant":
        text, _ = values.without_thinking(text)
    return Turn(role, text, _calls(message), string(message.get("tool_call_id")))


def answer(response: JsonValue) -> Answer:
    """Reads a response that was not streamed. A failure is reported in the answer's `error`."""
    body = fields(response)
    choice = _first_choice(body)
    message = fields(choice.get("message"))
    calls, refusal = _calls(message), string(message.get("refusal"))
    finish = Finish.of(choice.get("finish_reason"), choice.get("native_finish_reason"))
    text, thinking = values.without_thinking(values.content(message.get("content")))
    error = values.failure(response) or values.failure(dict(choice)) or finish.error
    if not (error or message or finish.refused):
        error = "the response has no finished message"
    without_usage = Answer(
        text=text or refusal or _transcript(message),
        outcome=finish.outcome(calls, refusal),
        tool_calls=calls,
        error=error,
        model=string(body.get("model")) or None,
        response_id=string(body.get("id")) or None,
        service_tier=string(body.get("service_tier")) or None,
        estimated_reasoning_tokens=estimate_tokens(thinking + _reasoning(message)),
    )
    return with_openai_usage(without_usage, fields(body.get("usage")))


def streamed(events: Sequence[Event]) -> Answer:
    """Assembles a stream's events into an answer, which has an error if the stream ended early."""
    chunks = [fields(event.data) for event in events]
    choices = list(filter(None, map(_first_choice, chunks)))
    deltas = [fields(choice.get("delta")) for choice in choices]
    message: JsonValue = {
        "content": joined(map(_text, deltas)),
        "refusal": joined(delta.get("refusal") for delta in deltas),
        "reasoning": joined(map(_reasoning, deltas)),
        "tool_calls": _assemble_calls(deltas),
    }
    stop = _last_value(choices, "finish_reason")
    body = {key: _last_value(chunks, key) for key in ("id", "model", "service_tier", "error")}
    # Groq and Moonshot put a stream's usage in places of their own.
    extras = [fields(chunk.get("x_groq")) for chunk in chunks]
    body["usage"] = (
        _last_value(chunks, "usage") or _last_value(extras, "usage") or _last_value(choices, "usage")
    )
    body["error"] = body["error"] or _last_value(extras, "error")
    ending = {key: _last_value(choices, key) for key in ("finish_reason", "native_finish_reason", "error")}
    body["choices"] = [{"message": message, **ending}]
    whole = answer(body)
    # Compatible servers may omit either the finish_reason or [DONE].
    if whole.error or stop or (choices and any(event.data == "[DONE]" for event in events)):
        return whole
    return replace(whole, error="the stream ended with neither a finish_reason nor [DONE]")


def is_output(event: Event) -> bool:
    """Returns whether the event carries text or a tool call, as opposed to reasoning or metadata."""
    delta = fields(_first_choice(fields(event.data)).get("delta"))
    return bool(_text(delta) or delta.get("refusal") or _call_entries(delta))


def call(entry: Object) -> ToolCall:
    """Reads one entry of `tool_calls`, whether or not its name and arguments are nested."""
    function = fields(entry.get("function") or entry.get("custom")) or entry
    arguments = None
    for key in ("arguments", "input", "args"):
        if key in function:
            arguments = function[key]
            break
    return values.tool_call(function.get("name"), arguments, entry.get("id"))


def written_messages(task: Task) -> list[JsonValue]:
    """Writes a task's turns as Chat Completions messages."""
    return [_written_message(turn) for turn in task.turns]


def write(task: Task) -> Object:
    """Writes a task's conversation and tools as the fields of a request."""
    tools: JsonValue = [{"type": "function", "function": written_tool(tool)} for tool in task.tools]
    return {"messages": written_messages(task), "tools": tools}


def _first_choice(body: Object) -> Object:
    for choice in objects(body.get("choices")):
        if not choice.get("index"):
            return choice
    return {}


def _last_value(chunks: Sequence[Object], key: str) -> JsonValue:
    for chunk in reversed(chunks):
        if chunk.get(key):
            return chunk[key]
    return None


def _reasoning(message: Object) -> str:
    return string(message.get("reasoning_content") or message.get("reasoning"))


def _transcript(message: Object) -> str:
    return string(fields(message.get("audio")).get("transcript"))


def _text(delta: Object) -> str:
    text = delta.get("content")
    if not isinstance(text, str):
        text = values.content(text)
    return text or _transcript(delta)


def _call_entries(message: Object) -> list[dict[str, JsonValue]]:
    entries = objects(message.get("tool_calls"))
    legacy_call = message.get("function_call")
    if legacy_call and not entries:
        return [{"function": legacy_call}]
    return entries


def _calls(message: Object) -> tuple[ToolCall, ...]:
    """Reads a message's tool calls. It skips the blank entries that some servers send for no call."""
    tool_calls = map(call, _call_entries(message))
    return tuple(tool_call for tool_call in tool_calls if tool_call.name or tool_call.arguments)


def _assemble_calls(deltas: Sequence[Object]) -> JsonValue:
    """Joins a stream's fragments of tool calls into the entries of `tool_calls`."""
    calls: list[_PartialCall] = []
    at_index: dict[int | None, _PartialCall] = {}
    for entry in chain.from_iterable(map(_call_entries, deltas)):
        function = fields(entry.get("function") or entry.get("custom"))
        index = count(entry.get("index"))
        call_id, name = string(entry.get("id")), string(function.get("name"))
        arguments = function.get("arguments", function.get("input"))
        fragment = arguments if isinstance(arguments, str) else values.rendered(arguments)
        partial = at_index.get(index)
        if partial is None or partial.ends_before(call_id, name, fragment):
            partial = _PartialCall()
            calls.append(partial)
        # A fragment without an index continues the latest call.
        at_index[index] = at_index[None] = partial
        partial.id, partial.name = partial.id or call_id, partial.name or name
        if fragment:
            partial.fragments.append(fragment)
    return [
        {"id": partial.id, "name": partial.name, "arguments": "".join(partial.fragments)} for partial in calls
    ]


def _written_message(turn: Turn) -> dict[str, JsonValue]:
    message: dict[str, JsonValue] = {"role": turn.role, "content": turn.text}
    if turn.tool_calls:
        message["tool_calls"] = list(map(_written_call, turn.tool_calls))
    if turn.role == "tool":
        message["tool_call_id"] = turn.tool_call_id
    return message


def _written_call(tool_call: ToolCall) -> JsonValue:
    function: JsonValue = {"name": tool_call.name, "arguments": rendered(tool_call.arguments)}
    return {"id": tool_call.id, "type": "function", "function": function}
