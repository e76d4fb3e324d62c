"""The Vercel AI SDK's UI message stream, which `useChat` reads."""

import re
from collections.abc import Iterator, Sequence

from pydantic import JsonValue

from judges import Answer, Task, ToolCall, Turn
from shadow.core.skips import Skip, SkipReason
from shadow.formats import values
from shadow.formats.agents.run import ENDED_EARLY, Calls, Run, Usage
from shadow.formats.bodies import Event
from shadow.formats.finishes import Finish
from shadow.formats.values import Object, fields, objects, string

NAME = "vercel"

_RECONNECT = re.compile(r"/chat/[^/]+/stream$")
_OLD_DATA_STREAM = re.compile(r'[0-9a-k]:["{\[]')
_DENIED = "[The user denied this call.]"


def is_run(path: str, request: JsonValue) -> bool:
    messages = _messages(request)
    return bool(messages) and all(_is_ui_message(message) for message in messages)


def is_other_call(path: str, request: JsonValue) -> bool:
    return not request and bool(_RECONNECT.search(path))


def why_no_answer(path: str, request: JsonValue) -> Skip | None:
    return None


def task(request: JsonValue) -> Task:
    return Task(tuple(turn for message in _messages(request) for turn in _turns(message)))


def answer(response: JsonValue, request: JsonValue) -> Answer:
    """Reads a response that has no events: an error, or the SDK's plain text stream."""
    if error := values.failure(response):
        return Answer(error=error)
    if isinstance(response, str) and _OLD_DATA_STREAM.match(response):
        problem = "the data stream of AI SDK 4 is not read. The UI message stream of version 5 and later is."
        raise Skip(SkipReason.UNKNOWN_FORMAT, problem)
    return Answer(values.rendered(response))


def streamed(events: Sequence[Event], request: JsonValue) -> Answer:
    run = Run(Calls(call for turn in task(request).turns for call in turn.tool_calls))
    texts: list[list[JsonValue]] = []
    # The ids of text parts begin again in each step.
    open_texts: dict[str, list[JsonValue]] = {}
    data_parts: dict[str, str] = {}
    has_ended = False
    for event in events:
        chunk = fields(event.data)
        kind, part_id = string(chunk.get("type")), string(chunk.get("id"))
        has_ended |= kind == "finish" or event.data == "[DONE]"
        if kind == "text-start" or (kind == "text-delta" and part_id not in open_texts):
            open_texts[part_id] = []
            texts.append(open_texts[part_id])
        if kind == "text-delta":
            open_texts[part_id].append(chunk.get("delta"))
        elif kind == "file":
            texts.append([_file(chunk)])
        elif kind.startswith("tool-"):
            _note_tool(kind, chunk, run)
        elif kind.startswith("data-") and not chunk.get("transient"):
            data_parts[part_id or str(len(data_parts))] = values.rendered(chunk.get("data"))
        else:
            _note_status(kind, chunk, run)
    run.texts = list(filter(None, map(values.joined, texts))) or list(data_parts.values())
    if not has_ended:
        run.error = run.error or ENDED_EARLY
    return run.answer()


def is_output(event: Event) -> bool:
    return fields(event.data).get("type") in ("text-delta", "tool-input-start", "tool-input-available")


def _note_tool(kind: str, chunk: Object, run: Run) -> None:
    call_id = string(chunk.get("toolCallId"))
    if kind in ("tool-input-start", "tool-input-available", "tool-input-error"):
        run.calls.begin(call_id, chunk.get("toolName"), chunk.get("input"))
    if kind == "tool-input-delta":
        run.calls.extend(call_id, chunk.get("inputTextDelta"))
    elif kind == "tool-output-available":
        run.calls.finish(call_id, values.rendered(chunk.get("output")))
    elif kind in ("tool-input-error", "tool-output-error"):
        run.calls.finish(call_id, string(chunk.get("errorText")))
    elif kind == "tool-output-denied":
        run.calls.finish(call_id, _DENIED)
    elif kind == "tool-approval-request":
        run.questions.append("")


def _note_status(kind: str, chunk: Object, run: Run) -> None:
    if kind == "error":
        run.error = run.error or string(chunk.get("errorText")) or "the run failed"
    elif kind == "abort":
        run.error = run.error or "the run was aborted"
    elif kind == "finish":
        run.finish = Finish.of(string(chunk.get("finishReason")).replace("-", "_"))
    # The stream has tokens only where the application puts the SDK's usage in the message's metadata.
    metadata = fields(chunk.get("messageMetadata"))
    usage = fields(metadata.get("totalUsage") or metadata.get("usage")) or metadata
    if "inputTokens" in usage:
        cache = fields(usage.get("inputTokenDetails"))
        cached = cache.get("cacheReadTokens", usage.get("cachedInputTokens"))
        counts = (usage["inputTokens"], usage.get("outputTokens"), cached, cache.get("cacheWriteTokens"))
        if kind == "finish" or "totalUsage" in metadata:
            run.usages.clear()
        run.usages.append(Usage.of(metadata.get("model"), *counts))


def _messages(request: JsonValue) -> list[dict[str, JsonValue]]:
    """Returns the conversation, or its last message alone where the server keeps the rest."""
    body = fields(request)
    return objects(body.get("messages") or [body.get("message")])


def _is_ui_message(message: Object) -> bool:
    parts = message.get("parts")
    return "role" in message and isinstance(parts, list) and all("type" in part for part in objects(parts))


def _turns(message: Object) -> Iterator[Turn]:
    """Reads a message. An assistant's holds all the steps of its run, with each tool's result in its call."""
    steps: list[list[dict[str, JsonValue]]] = [[]]
    for part in objects(message.get("parts")):
        if part.get("type") == "step-start":
            steps.append([])
        else:
            steps[-1].append(part)
    for parts in steps:
        tools = [part for part in parts if "toolCallId" in part]
        text = "\n".join(filter(None, map(_part_text, parts)))
        if text or tools:
            yield Turn(values.role(message.get("role")), text, tuple(map(_call, tools)))
        for part in tools:
            yield from _reply_to_call(part)


def _call(part: Object) -> ToolCall:
    name = part.get("toolName") or string(part.get("type")).removeprefix("tool-")
    return values.tool_call(name, part.get("input"), part.get("toolCallId"))


def _reply_to_call(part: Object) -> Iterator[Turn]:
    call_id, state = string(part.get("toolCallId")), part.get("state")
    if state == "approval-responded":
        approval = {key: value for key, value in fields(part.get("approval")).items() if key != "id"}
        yield Turn("user", values.rendered(approval))
    elif state == "output-denied":
        yield Turn("tool", _DENIED, (), call_id)
    elif state in ("output-available", "output-error"):
        yield Turn("tool", values.rendered(part.get("errorText") or part.get("output")), (), call_id)


def _part_text(part: Object) -> str:
    if part.get("type") == "file":
        return _file(part)
    return string(part.get("text")) if part.get("type") == "text" else ""


def _file(part: Object) -> str:
    return values.media_placeholder(string(part.get("mediaType"))) or "[file]"
