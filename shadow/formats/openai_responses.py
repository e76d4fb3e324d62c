"""Reads and writes the OpenAI Responses format."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from pydantic import JsonValue

from judges import Answer, Task, ToolCall, Turn, estimate_tokens
from shadow.core.skips import Skip, SkipReason
from shadow.formats import values
from shadow.formats.bodies import Event
from shadow.formats.conventions import Convention
from shadow.formats.finishes import Finish
from shadow.formats.usage import with_openai_usage
from shadow.formats.values import Object, fields, joined, objects, rendered, string, written_tool

ROUTE = "*/responses"
CONVENTION = Convention()
CONVERSATION: tuple[str, ...] = ("input", "instructions")

_ADDS_TOOLS = ("additional_tools", "tool_search_output")
_ENDINGS = ("response.completed", "response.incomplete", "response.failed")


def task(request: JsonValue) -> Task:
    """Reads a request's conversation, tools and model."""
    body = fields(request)
    return Task(tuple(_turns(body)), values.tools(declared_tools(body)), string(body.get("model")) or None)


def declared_tools(body: Object) -> list[JsonValue]:
    """Returns the tools that the request lists, and those that items of its input add."""
    tools: list[JsonValue] = [*objects(body.get("tools"))]
    for item in objects(body.get("input")):
        if item.get("type") in _ADDS_TOOLS:
            tools += objects(item.get("tools"))
    return tools


def answer(response: JsonValue) -> Answer:
    """Reads a response that was not streamed.

    A failure is reported in the answer's `error`. Raises Skip for a background response that has not
    finished.
    """
    body = fields(response)
    status = body.get("status")
    if body.get("background") and status in ("queued", "in_progress"):
        raise Skip(SkipReason.SERVER_STATE, "a background response holds no answer yet.")
    output = objects(body.get("output"))
    parts = _final_parts(output)
    written = joined(part.get("text") for part in parts if part.get("type") == "output_text")
    text, thinking = values.without_thinking(written)
    refusal = joined(part.get("refusal") for part in parts)
    images = ["[image]" for item in output if item.get("type") == "image_generation_call"]
    calls = tuple(_call(item) for item in output if _is_call(item))
    finish = Finish.of(fields(body.get("incomplete_details")).get("reason"))
    finish = replace(finish, truncated=status == "incomplete" and not finish.refused)
    finished = status in ("completed", "incomplete") or (status is None and bool(output))
    error = values.failure(response) or finish.error
    if not (error or finished):
        error = "the response was not completed"
    without_usage = Answer(
        text="\n".join(filter(None, [text or refusal, *images])),
        outcome=finish.outcome(calls, refusal),
        tool_calls=calls,
        error=error,
        model=string(body.get("model")) or None,
        response_id=string(body.get("id")) or None,
        service_tier=string(body.get("service_tier")) or None,
        estimated_reasoning_tokens=estimate_tokens(thinking),
    )
    return with_openai_usage(without_usage, fields(body.get("usage")))


def streamed(events: Sequence[Event]) -> Answer:
    """Assembles a stream's events into an answer, which has an error if the stream ended early."""
    ending: Object = {}
    items: list[JsonValue] = []
    text: list[JsonValue] = []
    error = None
    for event in events:
        data, kind = fields(event.data), _kind(event)
        if kind in _ENDINGS:
            ending = {"status": kind.removeprefix("response."), **fields(data.get("response"))}
        elif kind == "response.output_item.done":
            items.append(data.get("item"))
        elif kind == "response.output_text.delta":
            text.append(data.get("delta"))
        elif kind == "error" or data.get("error"):
            error = values.failure(event.data) or values.rendered(data.get("message") or event.data) or kind
    if not ending:
        return Answer(text=joined(text), error=error or "the stream ended before response.completed")
    # Some servers leave the final object's output empty, having streamed every item.
    whole = answer({**ending, "output": ending.get("output") or items})
    return replace(whole, error=error or whole.error)


def output_items(events: Sequence[Event]) -> list[dict[str, JsonValue]]:
    """Returns a response's output, from its stream or from one event that holds all of it."""
    items: list[JsonValue] = []
    for event in events:
        data, kind = fields(event.data), _kind(event)
        if kind == "response.output_item.done":
            items.append(data.get("item"))
        elif output := (fields(data.get("response")) if kind in _ENDINGS else data).get("output"):
            return objects(output)
    return objects(items)


def is_output(event: Event) -> bool:
    """Returns whether the event carries text or a tool call, as opposed to reasoning or metadata."""
    data, kind = fields(event.data), _kind(event)
    if kind in ("response.output_text.delta", "response.refusal.delta"):
        return bool(data.get("delta"))
    return _is_call(fields(data.get("item")))


def write(task: Task) -> Object:
    """Writes a task's conversation and tools as the fields of a request."""
    return {
        "input": [item for turn in task.turns for item in _written_items(turn)],
        "tools": [{"type": "function", **written_tool(tool)} for tool in task.tools],
    }


def _turns(body: Object) -> Iterator[Turn]:
    instructions = values.content(body.get("instructions"))
    if instructions:
        yield Turn("system", instructions)
    if isinstance(body.get("input"), str):
        yield Turn("user", string(body["input"]))
    for item in objects(body.get("input")):
        if "role" in item and item.get("type") not in _ADDS_TOOLS:
            yield Turn(values.role(item["role"]), values.content(item.get("content")))
        elif _is_call(item):
            yield Turn("assistant", tool_calls=(_call(item),))
        elif string(item.get("type")).endswith("_call_output"):
            yield Turn("tool", values.content(item.get("output")), tool_call_id=string(item.get("call_id")))


def _is_call(item: Object) -> bool:
    """Returns whether the item is a call for the client to run. The provider's calls have no call_id."""
    is_for_client = bool(item.get("call_id")) and item.get("execution") != "server"
    return string(item.get("type")).endswith("_call") and is_for_client


def _call(item: Object) -> ToolCall:
    arguments = None
    for key in ("arguments", "input", "action", "actions", "operation"):
        if item.get(key) is not None:
            arguments = item[key]
            break
    name = item.get("name") or string(item["type"]).removesuffix("_call")
    return values.tool_call(name, arguments, item["call_id"])


def _kind(event: Event) -> str:
    return string(fields(event.data).get("type")) or event.name


def _written_items(turn: Turn) -> Iterator[JsonValue]:
    if turn.role == "tool":
        yield {"type": "function_call_output", "call_id": turn.tool_call_id, "output": turn.text}
    elif turn.text:
        yield {"role": turn.role, "content": turn.text}
    for call in turn.tool_calls:
        arguments = rendered(call.arguments)
        yield {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": arguments}


def _final_parts(output: Sequence[Object]) -> list[Object]:
    """Returns the parts of the messages marked as the final answer, or of all if none is marked."""
    messages = [item for item in output if item.get("type") == "message"]
    final_messages = [message for message in messages if message.get("phase") == "final_answer"]
    parts: list[Object] = []
    for message in final_messages or messages:
        parts += objects(message.get("content"))
    return parts
