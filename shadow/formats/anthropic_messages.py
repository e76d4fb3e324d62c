"""Anthropic Messages."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from pydantic import JsonValue

from judges import Answer, Task, ToolCall, Turn, estimate_tokens
from shadow.formats import values
from shadow.formats.bodies import Event
from shadow.formats.finishes import Finish
from shadow.formats.usage import charge
from shadow.formats.values import Object, count, fields, joined, objects, string, written_tool

ROUTE = "*/messages"
CONVERSATION: tuple[str, ...] = ("messages", "system")
VERSION_HEADER = ("anthropic-version", "2023-06-01")
_MAX_TOKENS = 4096


def task(request: JsonValue) -> Task:
    body = fields(request)
    return Task(tuple(_turns(body)), values.tools(body.get("tools")), string(body.get("model")) or None)


def _turns(body: Object) -> Iterator[Turn]:
    if system := values.content(body.get("system")):
        yield Turn("system", system)
    for message in objects(body.get("messages")):
        said = message.get("content")
        blocks = objects(said)
        results = [block for block in blocks if block.get("type") == "tool_result"]
        for result in results:
            text = ("Error: " if result.get("is_error") else "") + values.content(result.get("content"))
            yield Turn("tool", text, tool_call_id=string(result.get("tool_use_id")))
        if blocks:
            said = [b for b in blocks if not string(b.get("type")).endswith(("tool_use", "tool_result"))]
        if said or not results:
            yield Turn(values.role(message.get("role")), values.content(said), _calls(blocks))


def _calls(blocks: Sequence[Object]) -> tuple[ToolCall, ...]:
    used = (block for block in blocks if block.get("type") == "tool_use")
    return tuple(values.tool_call(block.get("name"), block.get("input"), block.get("id")) for block in used)


def answer(response: JsonValue) -> Answer:
    body = fields(response)
    blocks, stop = objects(body.get("content")), body.get("stop_reason")
    calls, finish = _calls(blocks), Finish.of(stop)
    written = joined(block.get("text") for block in blocks if block.get("type") == "text")
    text, thinking = values.without_thinking(written)
    said = Answer(
        text=text,
        outcome=finish.outcome(calls),
        tool_calls=calls,
        error=values.failure(response)
        or finish.error
        or (None if stop or blocks else "the response has no message"),
        model=string(body.get("model")) or None,
        response_id=string(body.get("id")) or None,
        estimated_reasoning_tokens=estimate_tokens(
            thinking + joined(block.get("thinking") for block in blocks)
        ),
    )
    return _with_usage(said, fields(body.get("usage")))


def _with_usage(answer: Answer, usage: Object) -> Answer:
    """Usage that is all zeros was not measured, so it stays unknown."""
    fresh, output = count(usage.get("input_tokens")), count(usage.get("output_tokens"))
    read, written = (count(usage.get(f"cache_{use}_input_tokens")) for use in ("read", "creation"))
    if not (fresh or output or read or written):
        return answer
    return replace(
        answer,
        input_tokens=fresh,
        output_tokens=output,
        cache_read_tokens=read,
        # Prices tell from this count that input_tokens leaves the cached ones out.
        cache_write_tokens=written if read is None else written or 0,
        cache_write_hour_tokens=count(fields(usage.get("cache_creation")).get("ephemeral_1h_input_tokens"))
        or None,
        cost=charge(usage),
    )


def streamed(events: Sequence[Event]) -> Answer:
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
    return replace(whole, error=error or (whole.error if stopped else "the stream ended before message_stop"))


def _block(start: Object, deltas: Sequence[Object]) -> JsonValue:
    text = joined(part.get("text") for part in (start, *deltas))
    arguments = joined(delta.get("partial_json") for delta in deltas)
    thinking = joined(part.get("thinking") for part in (start, *deltas))
    return {**start, "text": text, "thinking": thinking, "input": arguments or start.get("input")}


def is_output(event: Event) -> bool:
    data = fields(event.data)
    part = fields(data.get("delta") or data.get("content_block"))
    return bool(part.get("text")) or part.get("type") == "tool_use"


def _written_message(turn: Turn) -> dict[str, JsonValue]:
    if turn.role == "tool":
        result: JsonValue = {"type": "tool_result", "tool_use_id": turn.tool_call_id, "content": turn.text}
        return {"role": "user", "content": [result]}
    blocks: list[JsonValue] = [{"type": "text", "text": turn.text}] if turn.text else []
    blocks += [
        {"type": "tool_use", "id": c.id, "name": c.name, "input": c.arguments} for c in turn.tool_calls
    ]
    return {"role": turn.role, "content": blocks}


def write(task: Task) -> Object:
    return {
        "max_tokens": _MAX_TOKENS,
        "system": "\n\n".join(turn.text for turn in task.turns if turn.role == "system"),
        "messages": [_written_message(turn) for turn in task.turns if turn.role != "system"],
        "tools": [written_tool(each, "input_schema") for each in task.tools],
    }
