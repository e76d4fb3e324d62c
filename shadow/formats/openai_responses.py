"""OpenAI Responses."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from pydantic import JsonValue

from judges import Answer, Task, ToolCall, Turn, estimate_tokens
from shadow.core.skips import Skip, SkipReason
from shadow.formats import values
from shadow.formats.bodies import Event
from shadow.formats.finishes import Finish
from shadow.formats.usage import with_openai_usage
from shadow.formats.values import Object, fields, joined, objects, rendered, string, written_tool

ROUTE = "*/responses"
CONVERSATION: tuple[str, ...] = ("input", "instructions")

_ADDS_TOOLS = ("additional_tools", "tool_search_output")
_ENDINGS = ("response.completed", "response.incomplete", "response.failed")


def task(request: JsonValue) -> Task:
    body = fields(request)
    return Task(tuple(_turns(body)), values.tools(declared_tools(body)), string(body.get("model")) or None)


def declared_tools(body: Object) -> list[JsonValue]:
    """The request's own tools, and those that items of its input add."""
    holders = [body, *(item for item in objects(body.get("input")) if item.get("type") in _ADDS_TOOLS)]
    return [tool for holder in holders for tool in objects(holder.get("tools"))]


def _turns(body: Object) -> Iterator[Turn]:
    if instructions := values.content(body.get("instructions")):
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
    """Whether the client is to run it. The provider's own calls have no call_id."""
    is_for_client = bool(item.get("call_id")) and item.get("execution") != "server"
    return string(item.get("type")).endswith("_call") and is_for_client


def _call(item: Object) -> ToolCall:
    places = ("arguments", "input", "action", "actions", "operation")
    arguments = next((item[key] for key in places if item.get(key) is not None), None)
    name = item.get("name") or string(item["type"]).removesuffix("_call")
    return values.tool_call(name, arguments, item["call_id"])


def answer(response: JsonValue) -> Answer:
    body = fields(response)
    status = body.get("status")
    if body.get("background") and status in ("queued", "in_progress"):
        raise Skip(SkipReason.SERVER_STATE, "a background response holds no answer yet.")
    output = objects(body.get("output"))
    messages = [item for item in output if item.get("type") == "message"]
    final = [message for message in messages if message.get("phase") == "final_answer"] or messages
    parts = [part for message in final for part in objects(message.get("content"))]
    written = joined(part.get("text") for part in parts if part.get("type") == "output_text")
    text, thinking = values.without_thinking(written)
    refusal = joined(part.get("refusal") for part in parts)
    images = ["[image]" for item in output if item.get("type") == "image_generation_call"]
    calls = tuple(_call(item) for item in output if _is_call(item))
    finish = Finish.of(fields(body.get("incomplete_details")).get("reason"))
    finish = replace(finish, truncated=status == "incomplete" and not finish.refused)
    finished = status in ("completed", "incomplete") or (status is None and bool(output))
    said = Answer(
        text="\n".join(filter(None, [text or refusal, *images])),
        outcome=finish.outcome(calls, refusal),
        tool_calls=calls,
        error=values.failure(response)
        or finish.error
        or (None if finished else "the response was not completed"),
        model=string(body.get("model")) or None,
        response_id=string(body.get("id")) or None,
        service_tier=string(body.get("service_tier")) or None,
        estimated_reasoning_tokens=estimate_tokens(thinking),
    )
    return with_openai_usage(said, fields(body.get("usage")))


def streamed(events: Sequence[Event]) -> Answer:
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


def is_output(event: Event) -> bool:
    data, kind = fields(event.data), _kind(event)
    if kind in ("response.output_text.delta", "response.refusal.delta"):
        return bool(data.get("delta"))
    return _is_call(fields(data.get("item")))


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


def write(task: Task) -> Object:
    return {
        "input": [item for turn in task.turns for item in _written_items(turn)],
        "tools": [{"type": "function", **written_tool(each)} for each in task.tools],
    }
