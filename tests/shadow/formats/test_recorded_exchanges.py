"""Real providers' responses, against what their own SDKs made of them."""

import json

import pytest

from judges.transcript import Outcome
from sampler.messages import Request, Response
from shadow.formats.reader import Reader
from tests.absent import need_data

ROUTES = {
    "openai_chat": "/v1/chat/completions",
    "openai_responses": "/v1/responses",
    "anthropic_messages": "/v1/messages?beta=true",
}
# The SDK forgets this stream's usage when a later chunk has none.
FORGOTTEN_USAGE = {"openai_moderation_stream-0": (13, 11)}
CUT_OFF_CALL = "anthropic_sdk_incomplete_partial_json_response"


@pytest.fixture(scope="module")
def exchanges():
    lines = (need_data("wire") / "exchanges.jsonl").read_bytes().splitlines()
    assert len(lines) == 55
    return [json.loads(line) for line in lines]


def request_of(row):
    return Request("POST", ROUTES[row["format"]], (), json.dumps(row["request_body"]).encode())


def answer_of(row, body=None):
    headers = (("Content-Type", row["response_content_type"]),)
    body = row["response_body"].encode() if body is None else body
    return Reader().answer(request_of(row), Response(row["response_status"], headers, body, 1.0))


def expected_outcome(expected):
    if expected["stop"] in ("length", "max_tokens"):
        return Outcome.TRUNCATED
    if expected.get("refusal") or expected["stop"] == "refusal":
        return Outcome.REFUSED
    return Outcome.TOOL_CALL if expected["tool_calls"] else Outcome.ANSWERED


def test_answers_are_read_as_their_sdks_read_them(exchanges):
    for row in exchanges:
        if not (expected := row["expected"]):
            continue
        answer = answer_of(row)
        tokens = FORGOTTEN_USAGE.get(row["id"], (expected["input_tokens"], expected["output_tokens"]))
        tokens = (None, None) if tokens == (0, 0) else tokens
        assert answer.outcome == expected_outcome(expected), row["id"]
        assert answer.text == (expected["text"] or expected.get("refusal") or ""), row["id"]
        assert (answer.input_tokens, answer.output_tokens) == tokens, row["id"]
        calls = [{"id": c.id, "name": c.name, "arguments": c.arguments} for c in answer.tool_calls]
        if row["id"] == CUT_OFF_CALL:
            assert [call["name"] for call in calls] == [call["name"] for call in expected["tool_calls"]]
        else:
            assert calls == expected["tool_calls"], row["id"]
        if row["format"] == "anthropic_messages":
            assert answer.cache_read_tokens == expected["cache_read_input_tokens"], row["id"]
            assert answer.cache_write_tokens == expected["cache_creation_input_tokens"], row["id"]


def test_what_the_sdk_raised_is_an_error_in_the_providers_words(exchanges):
    failures = [row for row in exchanges if not row["expected"]]
    assert failures
    for row in failures:
        answer = answer_of(row)
        assert answer.outcome == Outcome.ERROR, row["id"]
        # The data set keeps only the start of a long message.
        said = answer.error.removeprefix(f"HTTP {row['response_status']}: ")[:200]
        assert said in row["sdk_error"]["message"], row["id"]


def test_every_request_becomes_a_task_with_its_model_and_tools(exchanges):
    for row in exchanges:
        if body := row["request_body"]:
            task = Reader().task(request_of(row))
            assert any(turn.role == "user" and turn.text for turn in task.turns), row["id"]
            assert task.model == body["model"]
            assert sum(bool(tool.name) for tool in task.tools) == len(body.get("tools", []))


def test_a_response_that_stops_halfway_is_never_an_answer(exchanges):
    for row in exchanges:
        body = row["response_body"].encode()
        assert answer_of(row, body[: len(body) // 4]).outcome == Outcome.ERROR, row["id"]
