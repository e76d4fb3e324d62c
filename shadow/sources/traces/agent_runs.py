"""Makes a sample of an agent's span, with its tool spans as steps, and reads those steps back."""

from collections.abc import Sequence
from urllib.parse import quote

from pydantic import JsonValue

from judges import Step
from sampler import Sample
from shadow.formats import bodies, values
from shadow.formats.values import fields, objects
from shadow.sources.traces import chat, content
from shadow.sources.traces.chat import Chat
from shadow.sources.traces.exchange import Exchange, has_failed, sample_of
from shadow.sources.traces.spans import Span, no_content

_LONGEST_NAME = 80
_INPUTS = ("input.value", "traceloop.entity.input")
_OUTPUTS = ("output.value", "traceloop.entity.output")


def agent_run_sample(span: Span, events: Sequence[Span], tools: Sequence[Span]) -> Sample:
    """`tools` are the tool spans below it, in order. Raises Skip where content is missing."""
    content.check_whole(span, [*events, *tools])
    found = content.chat_of(span, events)
    if not found.messages:
        found = _from_input_and_output(span)
    said = [reply for reply in found.replies if reply["role"] == "assistant"]
    if not found.messages or not (said or has_failed(span)):
        raise no_content()
    request: dict[str, JsonValue] = {"messages": list(found.messages), "tools": list(found.tools)}
    # The steps travel in a body, so that credentials are removed from them as from any other.
    request["steps"] = [_step(tool) for tool in tools]
    # No usage is given, since the model calls below the agent have counted the same tokens.
    response: dict[str, JsonValue] = {"choices": [{"message": reply} for reply in said[-1:]]}
    name = span.text("gen_ai.agent.name", "agent.name", "traceloop.entity.name") or "agent"
    path = f"/agents/{quote(name[:_LONGEST_NAME], safe='', errors='replace')}/chat/completions"
    return sample_of(span, Exchange(path, request, response), agent_run=True)


def steps_of(sample: Sample) -> tuple[Step, ...]:
    """Returns the steps of a sample that is an agent's run."""
    steps = []
    for step in objects(fields(bodies.parse(bodies.decode(sample.request.body))).get("steps")):
        call = values.tool_call(step.get("name"), step.get("arguments"), step.get("id"))
        steps.append(Step(call, values.rendered(step.get("result"))))
    return tuple(steps)


def tool_name(span: Span) -> str:
    return span.text("gen_ai.tool.name", "tool.name", "traceloop.entity.name") or span.name


def _from_input_and_output(span: Span) -> Chat:
    asked, answered = span.first(*_INPUTS), span.first(*_OUTPUTS)
    if asked is None:
        return Chat()
    replies = [] if answered is None else [chat.message("assistant", chat.as_text(_parsed(answered)), [])]
    return Chat([chat.message("user", chat.as_text(_parsed(asked)), [])], replies)


def _step(span: Span) -> JsonValue:
    arguments = span.first("gen_ai.tool.call.arguments", *_INPUTS)
    result = span.first("gen_ai.tool.call.result", *_OUTPUTS)
    if has_failed(span):
        result = f"Error: {span.error or span.text('error.type')}"
    elif arguments is None and result is None:
        # Judges who saw no results would take a well-founded answer for an invented one.
        raise no_content()
    call_id = span.text("gen_ai.tool.call.id", "tool.id")
    return {
        "id": call_id,
        "name": tool_name(span),
        "arguments": _parsed(arguments),
        "result": _parsed(result),
    }


def _parsed(value: JsonValue) -> JsonValue:
    return bodies.parse(value) if isinstance(value, str) else value
