"""The ways in which real providers depart from the formats that they imitate."""

import base64
import random

import pytest

from judges.prices import Price
from judges.transcript import Task
from sampler.messages import Request, Response
from shadow.formats.prices import Prices
from shadow.formats.reader import Reader
from tests.shadow.formats.wire import CHAT, MESSAGES, RESPONSES, STREAM, answer, delta, encoded, sse, task

PRICES = Prices({"m": Price(input=1, output=10, cache_read=0.1, cache_write=1.25)})
TRACK = {"type": "function", "name": "track", "parameters": {"type": "object"}}


def chat(message=None, usage=None, model="m", **choice):
    said = {"role": "assistant", "content": "Friday.", **(message or {})}
    return {"model": model, "choices": [{"message": said, "finish_reason": "stop", **choice}], "usage": usage}


def responses(*output):
    return {"status": "completed", "output": list(output)}


@pytest.mark.parametrize(
    ("reason", "outcome"),
    [
        ("abort", "error"),
        ("insufficient_system_resource", "error"),
        ("network_error", "error"),
        ("MALFORMED_FUNCTION_CALL", "error"),
        ("MAX_TOKENS", "truncated"),
        ("model_length", "truncated"),
        ("sensitive", "refused"),
        ("SAFETY", "refused"),
        ("eos_token", "answered"),
        ("STOP", "answered"),
    ],
)
@pytest.mark.parametrize("field", ["finish_reason", "native_finish_reason"])
def test_finish_reasons(field, reason, outcome):
    assert answer(CHAT, chat(**{field: reason})).outcome == outcome
    ending = {"choices": [{"delta": {}, "finish_reason": "stop", field: reason}]}
    assert answer(CHAT, sse(delta(content="It ships"), ending), STREAM).outcome == outcome


@pytest.mark.parametrize("reason", ["schema_enforcement_failed", "server_timeout"])
def test_anthropics_failures(reason):
    assert (
        answer(MESSAGES, {"content": [{"type": "text", "text": "{"}], "stop_reason": reason}).outcome
        == "error"
    )


@pytest.mark.parametrize(
    ("status", "error", "outcome"),
    [
        (400, {"code": "content_filter", "message": "Stopped."}, "refused"),
        (
            400,
            {"code": "invalid_prompt", "message": "It was flagged as violating our usage policy."},
            "refused",
        ),
        (400, {"message": "Output blocked by content filtering policy"}, "refused"),
        (400, {"code": "data_inspection_failed", "message": "No."}, "refused"),
        (400, {"message": "Unknown parameter."}, "error"),
        (500, {"message": "The content filter is down."}, "error"),
    ],
)
def test_a_filters_error_is_a_refusal(status, error, outcome):
    response = Response(status, (), encoded({"error": error}), 0.1)
    assert Reader().answer(Request("POST", CHAT, (), b""), response).outcome == outcome


@pytest.mark.parametrize("ending", [b"", b"\n"])
def test_a_whole_last_event_needs_no_blank_line(ending):
    said = {"type": "message", "content": [{"type": "output_text", "text": "Friday."}]}
    last = b"data: " + encoded({"type": "response.completed", "response": responses(said)})
    assert answer(RESPONSES, last + ending, STREAM).outcome == "answered"
    assert answer(RESPONSES, last[:-2] + ending, STREAM).outcome == "error"


@pytest.mark.parametrize(
    ("content", "text"),
    [
        ("<think>\nMonday? No.\n</think>\n\nFriday.", "Friday."),
        ("Monday? No.\n</think>\n\nFriday.", "Friday."),
        ("<think>Monday? No", ""),
        ("Wrap it in <think> and </think> tags.", "Wrap it in <think> and </think> tags."),
    ],
)
def test_inline_reasoning_is_left_out(content, text):
    assert answer(CHAT, chat({"content": content})).text == text


def test_a_blank_or_server_run_call_is_no_call():
    assert answer(CHAT, chat({"function_call": {"name": "", "arguments": ""}})).outcome == "answered"
    search = {"type": "tool_search_call", "call_id": None, "execution": "server", "arguments": {}}
    assert answer(RESPONSES, responses(search)).tool_calls == ()


def test_a_computer_call_keeps_its_actions():
    clicks = [{"type": "click", "x": 1, "y": 2}]
    call = {"type": "computer_call", "call_id": "c", "action": None, "actions": clicks}
    assert answer(RESPONSES, responses(call)).tool_calls[0].arguments == clicks


@pytest.mark.parametrize(
    ("tools", "item"),
    [
        ([{"type": "namespace", "name": "shop", "tools": [TRACK]}], {}),
        ([], {"type": "additional_tools", "role": "developer", "tools": [TRACK]}),
        ([], {"type": "tool_search_output", "tools": [{"type": "namespace", "tools": [TRACK]}]}),
    ],
)
def test_tools_are_on_offer_wherever_they_are_declared(tools, item):
    asked = task(RESPONSES, {"input": [{"role": "user", "content": "When?"}, item], "tools": tools})
    assert ([tool.name for tool in asked.tools], len(asked.turns)) == (["track"], 1)


def test_bare_base64_becomes_a_placeholder_and_a_dna_sequence_does_not():
    picture, genes = base64.b64encode(random.Random(0).randbytes(30_000)).decode(), "GATTACA" * 500
    messages = [{"role": "tool", "content": f'{{"data": "{picture}"}}'}, {"role": "user", "content": genes}]
    texts = [turn.text for turn in task(CHAT, {"messages": messages}).turns]
    assert texts == ['{"data": "[binary: 30000 bytes]"}', genes]


def counts(prompt, completion, **more):
    return {"prompt_tokens": prompt, "completion_tokens": completion, **more}


@pytest.mark.parametrize(
    ("model", "usage", "cost"),
    [
        ("m", counts(100, 50, total_tokens=1100), 0.0101),
        (
            "m",
            counts(100, 1000, total_tokens=1100, completion_tokens_details={"reasoning_tokens": 950}),
            0.0101,
        ),
        ("m", counts(1000, 10, prompt_cache_hit_tokens=900), 0.00029),
        (
            "m",
            counts(1000, 10, prompt_tokens_details={"cached_tokens": 0, "cache_write_tokens": 1000}),
            0.00135,
        ),
        ("m", counts(0, 0, total_tokens=0), None),
        ("acme/helper-9b", counts(20, 10, cost=0.004), 0.004),
        ("acme/helper-9b", counts(20, 10), None),
    ],
)
def test_cost(model, usage, cost):
    assert PRICES.priced(answer(CHAT, chat(usage=usage, model=model)), Task(())).cost == pytest.approx(cost)


def test_a_model_that_litellm_lists_under_its_makers_prefix_has_a_price():
    said = answer(CHAT, chat(usage=counts(20, 10), model="mistral-large-latest"))
    assert PRICES.priced(said, Task(())).cost > 0


def test_groqs_usage_in_a_stream():
    ending = {"choices": [{"delta": {}, "finish_reason": "stop"}], "x_groq": {"usage": counts(20, 10)}}
    said = answer(CHAT, sse(delta(content="Friday."), ending), STREAM)
    assert (said.input_tokens, said.output_tokens) == (20, 10)
