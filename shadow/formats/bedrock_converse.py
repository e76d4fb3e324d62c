"""Reads and writes the Converse format of Amazon Bedrock."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from urllib.parse import quote, unquote

from pydantic import JsonValue

from judges import Answer, Task, Tool, ToolCall, Turn, estimate_tokens
from shadow.formats import values
from shadow.formats.bodies import Event
from shadow.formats.conventions import Convention
from shadow.formats.finishes import Finish
from shadow.formats.usage import with_anthropic_usage
from shadow.formats.values import Object, count, fields, joined, objects, string

ROUTE = "*/model/*/converse*"
CONVERSATION: tuple[str, ...] = ("messages", "system")

_MODEL_PATH = re.compile(r"(?P<before>.*?/model/)(?P<model>.+)(?P<after>/converse(-stream)?/?)")
_MEDIA = ("image", "document", "video", "audio")
# Bedrock rejects a text block that is blank.
_BLANK = "[empty]"


class _Convention(Convention):
    def model_in(self, path: str) -> str | None:
        found = _MODEL_PATH.match(path)
        return unquote(found["model"]) if found else None

    def with_model(self, path: str, model: str) -> str:
        found = _MODEL_PATH.match(path)
        assert found
        return found["before"] + quote(model, safe="") + found["after"]


CONVENTION: Convention = _Convention()


def task(request: JsonValue) -> Task:
    """Reads a request's conversation and tools. Its model is usually in the path alone."""
    body = fields(request)
    return Task(tuple(_turns(body)), tuple(_tools(body)), string(body.get("modelId")) or None)


def answer(response: JsonValue) -> Answer:
    """Reads a whole response, or a logged array of the events that an SDK decoded from a stream."""
    if isinstance(response, list):
        return streamed([Event(name, data, 0) for item in objects(response) for name, data in item.items()])
    body = fields(response)
    blocks = objects(fields(fields(body.get("output")).get("message")).get("content"))
    stop = body.get("stopReason")
    calls, finish = _calls(blocks), Finish.of(stop)
    text, thinking = values.without_thinking(joined(map(_text, blocks)))
    for block in blocks:
        thinking += string(fields(fields(block.get("reasoningContent")).get("reasoningText")).get("text"))
    error = values.failure(response) or finish.error
    if not (error or stop or blocks):
        error = "the response has no message"
    routed_model = fields(fields(body.get("trace")).get("promptRouter")).get("invokedModelId")
    without_usage = Answer(
        text=text,
        outcome=finish.outcome(calls),
        tool_calls=calls,
        error=error,
        model=string(routed_model) or None,
        service_tier=string(fields(body.get("serviceTier")).get("type")) or None,
        estimated_reasoning_tokens=estimate_tokens(thinking),
    )
    return with_anthropic_usage(without_usage, _anthropic_usage(fields(body.get("usage"))))


def streamed(events: Sequence[Event]) -> Answer:
    """Assembles a stream's events into an answer, which has an error if the stream ended early."""
    response: dict[str, JsonValue] = {}
    pieces_by_block: dict[int | None, list[Object]] = {}
    error = None
    for event in events:
        data = fields(event.data)
        if event.name in ("contentBlockStart", "contentBlockDelta"):
            pieces = pieces_by_block.setdefault(count(data.get("contentBlockIndex")), [])
            pieces.append(fields(data.get("start") or data.get("delta")))
        elif event.name in ("messageStop", "metadata"):
            response |= data
        elif event.name == "error" or event.name.endswith("Exception"):
            error = f"{string(event.name)}: {values.rendered(data.get('message') or event.data)}"
    content = [_block(pieces) for pieces in pieces_by_block.values()]
    whole = answer({**response, "output": {"message": {"content": content}}})
    if not (error or response.get("stopReason")):
        error = "the stream ended before messageStop"
    return replace(whole, error=error or whole.error)


def is_output(event: Event) -> bool:
    """Returns whether the event carries text or a tool call, as opposed to reasoning or metadata."""
    data = fields(event.data)
    return bool(fields(data.get("delta")).get("text") or _calls([fields(data.get("start"))]))


def write(task: Task) -> Object:
    """Writes a task's conversation and tools as the fields of a request."""
    spoken = [turn for turn in task.turns if turn.role != "system"]
    messages: list[JsonValue] = []
    # Bedrock demands that the roles alternate, and a tool's result is the user's.
    for is_assistant, turns in groupby(spoken, key=lambda turn: turn.role == "assistant"):
        content = [block for turn in turns for block in _written_blocks(turn)]
        messages.append({"role": "assistant" if is_assistant else "user", "content": content})
    return {
        "system": [{"text": turn.text} for turn in task.turns if turn.role == "system" and turn.text],
        "messages": messages,
        "toolConfig": {"tools": [_written_tool(tool) for tool in task.tools]} if task.tools else None,
    }


def server_state(body: Object) -> Iterator[str]:
    """Names each reference to what production's account holds: a managed prompt, or a file in S3."""
    if body.get("promptVariables"):
        yield "promptVariables"
    for message in objects(body.get("messages")):
        for block in objects(message.get("content")):
            for holder in (block, *objects(fields(block.get("toolResult")).get("content"))):
                if any(fields(fields(holder.get(kind)).get("source")).get("s3Location") for kind in _MEDIA):
                    yield "s3Location"


def hosted_tools(body: Object) -> Iterator[str]:
    """Names each tool that Bedrock would run."""
    for tool in objects(fields(body.get("toolConfig")).get("tools")):
        if tool.get("systemTool"):
            yield string(fields(tool["systemTool"]).get("name"))[:40] or "systemTool"


def _text(block: Object) -> str:
    """Returns what a block says, not yet cleaned, with a placeholder for a file."""
    guarded = fields(block.get("guardContent"))
    for kind in _MEDIA:
        if kind in block or kind in guarded:
            return values.media_placeholder(kind)
    if "json" in block:
        return values.rendered(block["json"])
    passages = objects(fields(block.get("citationsContent") or block.get("searchResult")).get("content"))
    texts = [holder.get("text") for holder in (block, fields(guarded.get("text")), *passages)]
    return "".join(text for text in texts if isinstance(text, str))


def _lines(content: JsonValue) -> str:
    if isinstance(content, str):
        return string(content)
    return string("\n".join(filter(None, map(_text, objects(content)))))


def _calls(blocks: Sequence[Object]) -> tuple[ToolCall, ...]:
    calls = []
    for block in blocks:
        use = fields(block.get("toolUse"))
        if use and use.get("type") != "server_tool_use":
            calls.append(values.tool_call(use.get("name"), use.get("input"), use.get("toolUseId")))
    return tuple(calls)


def _turns(body: Object) -> Iterator[Turn]:
    system = _lines(body.get("system"))
    if system:
        yield Turn("system", system)
    for message in objects(body.get("messages")):
        role, blocks = values.role(message.get("role")), objects(message.get("content"))
        # A result in the assistant's own message comes from a tool that Bedrock ran.
        results = [block["toolResult"] for block in blocks if "toolResult" in block and role != "assistant"]
        yield from map(_result_turn, objects(results))
        text, calls = _lines(message.get("content")), _calls(blocks)
        if text or calls or not results:
            yield Turn(role, text, calls)


def _result_turn(result: Object) -> Turn:
    text = _lines(result.get("content"))
    if result.get("status") == "error":
        text = f"Error: {text}"
    return Turn("tool", text, tool_call_id=string(result.get("toolUseId")))


def _tools(body: Object) -> Iterator[Tool]:
    for entry in objects(fields(body.get("toolConfig")).get("tools")):
        tool = fields(entry.get("toolSpec") or entry.get("systemTool"))
        if tool:
            schema = values.storable(fields(tool.get("inputSchema")).get("json"))
            yield Tool(string(tool.get("name")), string(tool.get("description")), schema)
    yield from values.tools(fields(body.get("additionalModelRequestFields")).get("tools"))


def _anthropic_usage(usage: Object) -> Object:
    """Renames Bedrock's counts to Anthropic's, which have the same meaning."""
    hour_writes = [detail for detail in objects(usage.get("cacheDetails")) if detail.get("ttl") == "1h"]
    return {
        "input_tokens": usage.get("inputTokens"),
        "output_tokens": usage.get("outputTokens"),
        "cache_read_input_tokens": usage.get("cacheReadInputTokens"),
        "cache_creation_input_tokens": usage.get("cacheWriteInputTokens"),
        "cache_creation": {
            "ephemeral_1h_input_tokens": sum(count(detail.get("inputTokens")) or 0 for detail in hour_writes)
        },
    }


def _block(pieces: Sequence[Object]) -> JsonValue:
    """Merges a content block's start and deltas into the block that an unstreamed response would hold."""
    reasoning = joined(fields(piece.get("reasoningContent")).get("text") for piece in pieces)
    block: dict[str, JsonValue] = {
        "text": joined(piece.get("text") for piece in pieces),
        "reasoningContent": {"reasoningText": {"text": reasoning}},
    }
    uses = objects([piece.get("toolUse") for piece in pieces])
    if uses:
        block["toolUse"] = {**uses[0], "input": joined(use.get("input") for use in uses)}
    if "image" in pieces[0]:
        block["image"] = {}
    return block


def _written_blocks(turn: Turn) -> Iterator[JsonValue]:
    text: JsonValue = {"text": turn.text if turn.text.strip() else _BLANK}
    if turn.role == "tool":
        yield {"toolResult": {"toolUseId": turn.tool_call_id, "content": [text]}}
    elif turn.text.strip() or not turn.tool_calls:
        yield text
    for call in turn.tool_calls:
        yield {"toolUse": {"toolUseId": call.id, "name": call.name, "input": call.arguments}}


def _written_tool(tool: Tool) -> JsonValue:
    written = values.written_tool(tool, "json")
    spec: dict[str, JsonValue] = {"name": tool.name, "inputSchema": {"json": written["json"]}}
    if tool.description:
        spec["description"] = tool.description
    return {"toolSpec": spec}
