"""Reads and writes the Anthropic Messages format."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from pydantic import JsonValue

from judges import Answer, Task, ToolCall, Turn, estimate_tokens
from shadow.formats import values
from shadow.formats.bodies import Event
from shadow.formats.conventions import Convention
from shadow.formats.finishes import Finish
from shadow.formats.usage import with_anthropic_usage
from shadow.formats.values import Object, count, fields, joined, objects, string, written_tool

ROUTE = "*/messages"
CONVERSATION: tuple[str, ...] = ("messages", "system")
VERSION_HEADER = ("anthropic-version", "2023-06-01")
_MAX_TOKENS = 4096


class _Convention(Convention):
    def key_header(self, path: str, key: str) -> tuple[str, str]:
        # At any other path the server is a gateway or an agent, and not Anthropic's API.
        return ("x-api-key", key) if path.endswith("/v1/messages") else super().key_header(path, key)


CONVENTION: Convention = _Convention()


def task(request: JsonValue) -> Task:
    """Reads a request's conversation, tools and model."""
    body = fields(request)
    return Task(tuple(_turns(body)), values.tools(body.get("tools")), string(body.get("model")) or None)


def answer(response: JsonValue) -> Answer:
    """Reads a response that was not streamed. A failure is reported in the answer's `error`."""
    body = fields(response)
    blocks, stop = objects(body.get("content")), body.get("stop_reason")
    calls, finish = _calls(blocks), Finish.of(stop)
    written = joined(block.get("text") for block in blocks if block.get("type") == "text")
    text, thinking = values.without_thinking(written)
    error = values.failure(response) or finish.error
    if not (error or stop or blocks):
        error = "the response has no message"
    without_usage = Answer(
        text=text,
        outcome=finish.outcome(calls),
        tool_calls=calls,
        error=error,
        model=string(body.get("model")) or None,
        response_id=string(body.get("id")) or None,
        estimated_reasoning_tokens=estimate_tokens(
            thinking + joined(block.get("thinking") for block in blocks)
        ),
    )
    return with_anthropic_usage(without_usage, fields(body.get("usage")))


def streamed(events: Sequence[Event]) -> Answer:
    """Assembles a stream's events into an answer, which has an error if the stream ended early."""
    message: dict[str, JsonValue] = {}
    usage: dict[str, JsonValue] = {}
    blocks: dict[int | None, tuple[Object, list[Object]]] = {}
    error, stopped = None, False
    for event in events:
        data = fields(event.data)
        index = count(data.get("index"))
        match data.get("type") or event.name:
            case "message_start" | "message_delta":
                message |= fields(data.get("message") or data.get("delta"))
                # Counts are cumulative, and null means unchanged.
                counts = fields(data.get("usage") or fields(data.get("message")).get("usage"))
                usage |= {key: value for key, value in counts.items() if value is not None}
            case "content_block_start":
                blocks[index] = fields(data.get("content_block")), []
            case "content_block_delta":
                blocks.setdefault(index, ({"type": "text"}, []))[1].append(fields(data.get("delta")))
            case "message_stop":
                stopped = True
            case "error":
                error = values.failure(event.data) or values.rendered(event.data) or "error"
    whole = answer({**message, "usage": usage, "content": [_block(*parts) for parts in blocks.values()]})
    if not (error or stopped):
        error = "the stream ended before message_stop"
    return replace(whole, error=error or whole.error)


def is_output(event: Event) -> bool:
    """Returns whether the event carries text or a tool call, as opposed to reasoning or metadata."""
    data = fields(event.data)
    part = fields(data.get("delta") or data.get("content_block"))
    return bool(part.get("text")) or part.get("type") == "tool_use"


def write(task: Task) -> Object:
    """Writes a task's conversation and tools as the fields of a request."""
    return {
        "max_tokens": _MAX_TOKENS,
        "system": "\n\n".join(turn.text for turn in task.turns if turn.role == "system"),
        "messages": [_written_message(turn) for turn in task.turns if turn.role != "system"],
        "tools": [written_tool(tool, "input_schema") for tool in task.tools],
    }


def _turns(body: Object) -> Iterator[Turn]:
    system = values.content(body.get("system"))
    if system:
        yield Turn("system", system)
    for message in objects(body.get("messages")):
        content = message.get("content")
        blocks = objects(content)
        results = [block for block in blocks if block.get("type") == "tool_result"]
        yield from map(_result_turn, results)
        if blocks:
            content = [block for block in blocks if not _is_tool_block(block)]
        if content or not results:
            yield Turn(values.role(message.get("role")), values.content(content), _calls(blocks))


def _result_turn(result: Object) -> Turn:
    text = values.content(result.get("content"))
    if result.get("is_error"):
        text = f"Error: {text}"
    return Turn("tool", text, tool_call_id=string(result.get("tool_use_id")))


def _is_tool_block(block: Object) -> bool:
    return string(block.get("type")).endswith(("tool_use", "tool_result"))


def _calls(blocks: Sequence[Object]) -> tuple[ToolCall, ...]:
    calls = []
    for block in blocks:
        if block.get("type") == "tool_use":
            calls.append(values.tool_call(block.get("name"), block.get("input"), block.get("id")))
    return tuple(calls)


def _block(start: Object, deltas: Sequence[Object]) -> JsonValue:
    """Merges a content block's deltas into the block that an unstreamed response would hold."""
    text = joined(part.get("text") for part in (start, *deltas))
    arguments = joined(delta.get("partial_json") for delta in deltas)
    thinking = joined(part.get("thinking") for part in (start, *deltas))
    return {**start, "text": text, "thinking": thinking, "input": arguments or start.get("input")}


def _written_message(turn: Turn) -> dict[str, JsonValue]:
    if turn.role == "tool":
        result: JsonValue = {"type": "tool_result", "tool_use_id": turn.tool_call_id, "content": turn.text}
        return {"role": "user", "content": [result]}
    blocks: list[JsonValue] = []
    if turn.text:
        blocks.append({"type": "text", "text": turn.text})
    for call in turn.tool_calls:
        blocks.append({"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments})
    return {"role": turn.role, "content": blocks}
