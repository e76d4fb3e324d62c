"""Reads and writes the generateContent format of the Gemini API and of Vertex AI."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from urllib.parse import quote, unquote

from pydantic import JsonValue

from judges import Answer, Task, Tool, ToolCall, Turn, estimate_tokens
from shadow.core.skips import Skip, SkipReason
from shadow.formats import values
from shadow.formats.bodies import Event, parse
from shadow.formats.conventions import Convention
from shadow.formats.finishes import Finish
from shadow.formats.google_json import camel_fields, json_schema, repeated
from shadow.formats.values import Object, count, fields, joined, string, written_tool

ROUTE = "*:*[gG]enerateContent"
CONVERSATION: tuple[str, ...] = ("contents", "systemInstruction", "system_instruction")

_MODEL_PATH = re.compile(
    r"/(?P<collection>models|tunedModels|endpoints)/(?P<name>[^/]+)(?P<method>:(streamG|g)enerateContent/?)$"
)
# Gemini's own finish reasons, under the names that `Finish` knows.
_FINISHES = {
    **dict.fromkeys(("IMAGE_PROHIBITED_CONTENT", "IMAGE_RECITATION", "LANGUAGE"), "content_filter"),
    **dict.fromkeys(("MODEL_ARMOR", "ESCALATION"), "content_filter"),
    **{name: f"the error {name}" for name in ("OTHER", "IMAGE_OTHER", "NO_IMAGE", "PUP_LIMITED_DISABLED")},
    "CONTINUATION": "pause_turn",
    "FINISH_REASON_UNSPECIFIED": "",
}
# Gemini 3 rejects an unsigned call. Google provides this signature, here in base64, for calls that the model
# did not make itself.
_PLACEHOLDER_SIGNATURE = "c2tpcF90aG91Z2h0X3NpZ25hdHVyZV92YWxpZGF0b3I="


class _Convention(Convention):
    def key_header(self, path: str, key: str) -> tuple[str, str]:
        # A path under a Vertex AI project takes an OAuth access token.
        return super().key_header(path, key) if "/projects/" in path else ("x-goog-api-key", key)

    def model_in(self, path: str) -> str | None:
        found = _MODEL_PATH.search(path)
        if not found:
            return None
        name = unquote(found["name"])
        return name if found["collection"] == "models" else f"{found['collection']}/{name}"

    def with_model(self, path: str, model: str) -> str:
        found = _MODEL_PATH.search(path)
        assert found
        parent, resource = path[: found.start()], quote(model, safe="/@")
        if "/" not in model:
            resource = f"models/{resource}"
        if resource.startswith(("endpoints/", "publishers/")):
            parent = parent.partition("/publishers/")[0]
        elif found["collection"] == "endpoints":
            parent += "/publishers/google"
        return f"{parent}/{resource}{found['method']}"


CONVENTION: Convention = _Convention()


def task(request: JsonValue) -> Task:
    """Reads a request's conversation and tools. Its model is usually in the path alone."""
    body = camel_fields(request)
    return Task(tuple(_turns(body)), tuple(_tools(body)), string(body.get("model")) or None)


def answer(response: JsonValue) -> Answer:
    """Reads a whole response, or the array of chunks that a stream is without `alt=sse`."""
    if isinstance(response, list):
        return _merged(response, is_stream=True)
    return _merged([response], is_stream=False)


def streamed(events: Sequence[Event]) -> Answer:
    """Assembles a stream's events into an answer, which has an error if the stream ended early."""
    return _merged([event.data for event in events], is_stream=True)


def is_output(event: Event) -> bool:
    """Returns whether the event carries text or a tool call, as opposed to reasoning or metadata."""
    parts = parts_of(_first_candidate(camel_fields(event.data)).get("content"))
    return any(part.get("functionCall") or part_text(part) for part in parts)


def write(task: Task) -> Object:
    """Writes a task's conversation and tools as the fields of a request."""
    system = "\n\n".join(turn.text for turn in task.turns if turn.role == "system")
    declarations: list[JsonValue] = [written_tool(tool, "parametersJsonSchema") for tool in task.tools]
    return {
        "systemInstruction": {"parts": [{"text": system}]} if system else None,
        "contents": list(_written_contents([turn for turn in task.turns if turn.role != "system"])),
        "tools": [{"functionDeclarations": declarations}] if declarations else None,
    }


def server_state(request: Object) -> Iterator[str]:
    """Names each reference to what production's project holds. A file at a public address is not one."""
    if "contents" not in request:
        return
    body = camel_fields(dict(request))
    yield from (name for name in ("cachedContent", "continuationToken") if body.get(name))
    for content in repeated(body.get("contents")) + repeated(body.get("systemInstruction")):
        for part in repeated(content.get("parts")):
            for holder in (part, *parts_of(part.get("functionResponse"))):
                address = string(camel_fields(holder.get("fileData")).get("fileUri"))
                if address and (not address.startswith("http") or re.search(r"/v1\w*/files/", address)):
                    yield "fileData"


def hosted_tools(request: Object) -> Iterator[str]:
    """Names each tool that Google would run."""
    if "contents" not in request:
        return
    for tool in repeated(request.get("tools")):
        for kind in tool:
            if kind not in ("functionDeclarations", "computerUse"):
                yield kind[:40]


def parts_of(content: JsonValue) -> list[Object]:
    return repeated(fields(content).get("parts"))


def part_text(part: Object) -> str:
    """Returns what a part says to the user, not yet cleaned, with a placeholder for a file."""
    if part.get("thought"):
        return ""
    media = camel_fields(part.get("inlineData") or part.get("fileData"))
    if media:
        return values.media_placeholder(string(media.get("mimeType"))) or "[file]"
    text = part.get("text")
    return text if isinstance(text, str) else ""


def _lines(parts: Sequence[Object]) -> str:
    return string("\n".join(filter(None, map(part_text, parts))))


def _members(parts: Sequence[Object], kind: str) -> list[tuple[str, Object]]:
    """Returns a message's calls or results, each with an id made of its name and its rank under that name.

    Gemini's own ids are optional, and clients add some when they resend a call. These are the same wherever
    the call appears.
    """
    ranks = Counter[str]()
    members = []
    for part in parts:
        member = camel_fields(part.get(kind))
        if member:
            name = string(member.get("name"))
            ranks[name] += 1
            members.append((f"{name}-{ranks[name]}", member))
    return members


def _calls(parts: Sequence[Object]) -> tuple[ToolCall, ...]:
    calls = _members(parts, "functionCall")
    return tuple(values.tool_call(call.get("name"), call.get("args"), call_id) for call_id, call in calls)


def _turns(body: Object) -> Iterator[Turn]:
    system = _lines(parts_of(body.get("systemInstruction")))
    if system:
        yield Turn("system", system)
    ids_by_given_id: dict[str, str] = {}
    for content in repeated(body.get("contents")):
        parts = repeated(content.get("parts"))
        for call_id, call in _members(parts, "functionCall"):
            if call.get("id"):
                ids_by_given_id[string(call["id"])] = call_id
        results = _members(parts, "functionResponse")
        for call_id, result in results:
            text = "\n".join(
                filter(None, [values.rendered(result.get("response")), _lines(repeated(result.get("parts")))])
            )
            yield Turn("tool", text, tool_call_id=ids_by_given_id.get(string(result.get("id")), call_id))
        text, calls = _lines(parts), _calls(parts)
        if text or calls or not results:
            yield Turn(values.role(content.get("role")), text, calls)


def _tools(body: Object) -> Iterator[Tool]:
    for tool in repeated(body.get("tools")):
        for kind, settings in tool.items():
            if kind != "functionDeclarations":
                yield Tool(string(kind))
                continue
            for function in repeated(settings):
                schema = values.storable(function.get("parametersJsonSchema"))
                schema = schema or json_schema(values.storable(function.get("parameters")))
                yield Tool(string(function.get("name")), string(function.get("description")), schema)


def _first_candidate(chunk: Object) -> Object:
    for candidate in repeated(chunk.get("candidates")):
        if not candidate.get("index"):
            return candidate
    return {}


def _merged(chunks: Sequence[JsonValue], *, is_stream: bool) -> Answer:
    """Merges chunks into one answer. Raises Skip if a call's arguments come in pieces."""
    latest: dict[str, JsonValue] = {}
    usage: dict[str, JsonValue] = {}
    parts: list[Object] = []
    reason, error = "", None
    for chunk in map(camel_fields, chunks):
        latest |= chunk
        usage |= camel_fields(chunk.get("usageMetadata"))
        candidate = _first_candidate(chunk)
        parts += parts_of(candidate.get("content"))
        given_reason = string(candidate.get("finishReason"))
        reason = _FINISHES.get(given_reason, given_reason) or reason
        error = error or values.failure({**chunk})
        if camel_fields(chunk.get("promptFeedback")).get("blockReason"):
            # The reader turns a filter's error into a refusal.
            error = "the content filter blocked the prompt"
    if any(
        call.get("willContinue") or call.get("partialArgs") for _, call in _members(parts, "functionCall")
    ):
        raise Skip(
            SkipReason.UNKNOWN_FORMAT,
            "a call's arguments were streamed in pieces. Turn off streamFunctionCallArguments.",
        )
    finish, calls = Finish.of(reason), _calls(parts)
    error = error or finish.error
    if not (error or reason) and is_stream:
        error = "the stream ended before a finishReason"
    if not (error or reason or parts):
        error = "the response has no candidate"
    text, thinking = values.without_thinking(joined(map(part_text, parts)))
    thinking += joined(part.get("text") for part in parts if part.get("thought"))
    without_usage = Answer(
        text=text,
        outcome=finish.outcome(calls),
        tool_calls=calls,
        error=error,
        model=string(latest.get("modelVersion")).removeprefix("models/") or None,
        response_id=string(latest.get("responseId")) or None,
        estimated_reasoning_tokens=estimate_tokens(thinking),
    )
    return _with_usage(without_usage, usage)


def _with_usage(answer: Answer, usage: Object) -> Answer:
    """Adds the reported token counts. Gemini leaves out a count of zero, and counts thoughts apart."""

    def total(*names: str) -> int:
        return sum(count(usage.get(name)) or 0 for name in names)

    input_tokens = total("promptTokenCount", "toolUsePromptTokenCount")
    output_tokens = total("candidatesTokenCount", "thoughtsTokenCount")
    if not (input_tokens or output_tokens):
        return answer
    tier = string(usage.get("serviceTier") or usage.get("trafficType")).lower().removeprefix("on_demand_")
    return replace(
        answer,
        input_tokens=input_tokens,
        output_tokens=output_tokens,
        cache_read_tokens=count(usage.get("cachedContentTokenCount")),
        service_tier=tier if tier in ("flex", "priority") else None,
    )


def _written_contents(turns: Sequence[Turn]) -> Iterator[JsonValue]:
    calls: tuple[ToolCall, ...] = ()
    for is_result, group in groupby(turns, key=lambda turn: turn.role == "tool"):
        if is_result:
            yield {"role": "user", "parts": _written_results(list(group), calls)}
            calls = ()
            continue
        for turn in group:
            calls += turn.tool_calls
            parts: list[JsonValue] = [{"text": turn.text}] if turn.text or not turn.tool_calls else []
            for call in turn.tool_calls:
                written: JsonValue = {"name": call.name, "args": call.arguments}
                parts.append({"functionCall": written, "thoughtSignature": _PLACEHOLDER_SIGNATURE})
            yield {"role": "model" if turn.role == "assistant" else "user", "parts": parts}


def _written_results(results: Sequence[Turn], calls: Sequence[ToolCall]) -> list[JsonValue]:
    """Writes results in the order of the calls, by which Gemini matches them."""
    positions = {call.id: position for position, call in enumerate(calls)}
    names = {call.id: call.name for call in calls}
    parts: list[JsonValue] = []
    for result in sorted(results, key=lambda turn: positions.get(turn.tool_call_id, len(calls))):
        response = values.storable(parse(result.text))
        if not isinstance(response, dict):
            response = {"output": result.text}
        name = names.get(result.tool_call_id, result.tool_call_id)
        parts.append({"functionResponse": {"name": name, "response": response}})
    return parts
