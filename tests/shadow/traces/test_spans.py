"""OTLP's JSON, the older conventions, and spans that cannot be trusted. The spans are written here."""

import json

import pytest

from sampler import digest
from shadow.candidates.blame import production_skip
from shadow.core.errors import InvalidInput
from shadow.core.skips import Cause, cause_of
from shadow.formats.reader import Reader
from shadow.sources.traces import Span, read_spans, samples_of
from shadow.sources.traces.agent_runs import steps_of

TRACE = "ab" * 16
CALL = {"type": "tool_call", "id": "c", "name": "track", "arguments": {"order": 7}}


def said(role, part):
    return [{"role": role, "parts": [{"type": "text", "content": part} if isinstance(part, str) else part]}]


CHAT = {
    "gen_ai.operation.name": "chat",
    "gen_ai.input.messages": said("user", "When?"),
    "gen_ai.output.messages": said("assistant", "Friday."),
}
AGENT = CHAT | {"gen_ai.operation.name": "invoke_agent"}
OPENLLMETRY = {"gen_ai.prompt.0.content": "When?", "gen_ai.completion.0.content": "Friday."}
OPENINFERENCE = {
    "openinference.span.kind": "LLM",
    "llm.input_messages.0.message.content": "When?",
    "llm.output_messages.0.message.content": "Friday.",
}


def span(attributes, name="a", parent="", at=1, **fields):
    return Span(TRACE, name, parent, name, at, at + 1, attributes, **fields)


def event(name, body, at):
    return Span(TRACE, name, "a", name, at, at, is_event=True, body=body)


def export(**fields):
    sent = {"traceId": TRACE, "spanId": "CD" * 8, "endTimeUnixNano": "2000000000", "new": 1, **fields}
    return json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [sent]}]}]}).encode()


def test_json_has_hexadecimal_ids_and_integers_as_text():
    body = export(attributes=[{"key": "n", "value": {"arrayValue": {"values": [{"intValue": "7"}]}}}])
    (read,) = read_spans(body, "traces", is_json=True)
    assert (read.trace_id, read.span_id, read.ended_at, read.attributes) == (TRACE, "cd" * 8, 2, {"n": [7]})


@pytest.mark.parametrize("is_json", [True, False])
@pytest.mark.parametrize(
    "body", [b"\xff\xff", b"[" * 9999, export(traceId="é"), export(spanId=""), export(endTimeUnixNano="x")]
)
def test_a_bad_body_is_invalid_input(body, is_json):
    with pytest.raises(InvalidInput, match="OTLP"):
        read_spans(body, "traces", is_json=is_json)


@pytest.mark.parametrize(
    "spans",
    [
        [span(CHAT), span(CHAT)],
        [span(OPENLLMETRY)],
        [span(OPENINFERENCE)],
        [span(CHAT), span({"gen_ai.operation.name": "chat"}, "inner", "a")],
        [span(CHAT | {"gen_ai.response.id": "r"}), span(OPENLLMETRY | {"gen_ai.response.id": "r"}, "b")],
        [
            span({"gen_ai.operation.name": "chat"}),
            event("gen_ai.choice", {"index": 0, "message": {"content": "Friday."}}, 2),
            event("gen_ai.user.message", {"content": "When?"}, 1),
        ],
    ],
)
def test_one_call_is_one_sample_in_every_convention(spans):
    (sample,) = samples_of(spans)
    assert [turn.text for turn in Reader().task(sample.request).turns] == ["When?"]
    assert Reader().answer(sample.request, sample.response).text == "Friday."


@pytest.mark.parametrize(
    "untrusted",
    [
        span(CHAT, dropped=1),
        span(OPENLLMETRY | {"gen_ai.prompt.2.content": "And?"}),
        span(CHAT | {"gen_ai.input.messages": '[{"role": "us'}),
        span(OPENINFERENCE | {"llm.input_messages.0.message.content": "__REDACTED__"}),
        span(CHAT | {"gen_ai.system_instructions_ref": "s3://prompts/1"}),
        span(CHAT | {"gen_ai.output.messages": said("assistant", CALL)}),
        span(CHAT | {"gen_ai.output.type": "json"}),
        span(CHAT | {"gen_ai.request.stream": True}),
        span(CHAT | {"gen_ai.input.messages": said("tool", {"type": "tool_call_response", "id": "c"})}),
        span(CHAT | {"gen_ai.response.id": "resp_1", "gen_ai.usage.input_tokens": 5000}),
    ],
)
def test_a_call_that_is_not_whole_is_counted_as_never_compared(untrusted):
    (skip,) = samples_of([untrusted])
    assert cause_of(skip.reason) is Cause.REQUEST_KIND


@pytest.mark.parametrize(
    ("error", "counts"), [("Error code: 500", True), ("Error code: 429", False), ("CancelledError", False)]
)
def test_only_productions_own_failure_counts_against_it(error, counts):
    (sample,) = samples_of([span(CHAT, error=error)])
    assert Reader().answer(sample.request, sample.response).outcome.failed
    assert (production_skip(sample.response) is None) == counts


def test_the_outermost_agent_has_its_tools_as_steps_and_no_tokens():
    tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.call.result": "done"}
    outer = span(AGENT | {"gen_ai.conversation.id": "talk", "gen_ai.usage.input_tokens": 9})
    inner = [span(AGENT, "b", "a"), span(tool, "second", "a", 3), span(tool, "first", "b", 2)]
    call, run = samples_of([*inner, span(CHAT, "call", "b"), outer])
    assert (call.agent_run, run.agent_run) == (False, True)
    assert call.session == run.session == digest("talk")
    assert [step.call.name for step in steps_of(run)] == ["first", "second"]
    assert not Reader().answer(run.request, run.response).has_usage


def test_an_agent_without_content_is_no_hole():
    (skip,) = samples_of([span({"gen_ai.operation.name": "invoke_agent"})])
    assert cause_of(skip.reason) is Cause.FREE
    assert "SPAN_ONLY" in skip.message


def test_unrelated_calls_of_one_trace_are_one_unit():
    other = CHAT | {"gen_ai.input.messages": said("user", "Summarise it.")}
    first, second = samples_of([span(CHAT), span(other, "b", at=5)])
    assert first.session == second.session is not None


def test_a_deep_trace_is_read():
    chain = [span(CHAT, str(depth), str(depth - 1)) for depth in range(3000)]
    assert len(samples_of(chain)) == 1
