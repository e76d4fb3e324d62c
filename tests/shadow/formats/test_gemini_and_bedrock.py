"""The corners of Gemini's and Bedrock's formats, on scripted bodies."""

import base64

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shadow.core.skips import Skip
from shadow.formats.routes import key_header, model_in_path, with_model_in_path
from shadow.formats.server_side import hosted_tools, server_state
from shadow.sources.exchanges import read_exchange
from tests.shadow.formats.scripted_clouds import (
    BEDROCK,
    BEDROCK_STREAM,
    FRAMES,
    GEMINI,
    GEMINI_STREAM,
    bedrock_reply,
    frame,
    gemini_chunk,
)
from tests.shadow.formats.wire import READER, STREAM, answer, assert_storable, sse, task

VERTEX = "/v1/projects/p/locations/l"
HELLO = {"text": "Hello."}


@pytest.mark.parametrize(
    ("route", "body", "outcome"),
    [
        (GEMINI, gemini_chunk(HELLO, finish="STOP"), "answered"),
        (GEMINI, gemini_chunk(finish="MAX_TOKENS"), "truncated"),
        (GEMINI, gemini_chunk(finish="SAFETY"), "refused"),
        (GEMINI, gemini_chunk(finish="MODEL_ARMOR"), "refused"),
        (GEMINI, {"promptFeedback": {"blockReason": "OTHER"}}, "refused"),
        (GEMINI, gemini_chunk(finish="MALFORMED_FUNCTION_CALL"), "error"),
        (GEMINI, gemini_chunk(HELLO, finish="OTHER"), "error"),
        (GEMINI, {}, "error"),
        (GEMINI_STREAM, [gemini_chunk(HELLO), gemini_chunk(finish="STOP")], "answered"),
        (GEMINI_STREAM, sse(gemini_chunk(HELLO)), "error"),
        (GEMINI_STREAM, sse(gemini_chunk(HELLO, finish="STOP"), {"error": {"message": "Oops."}}), "error"),
        (BEDROCK, {"stopReason": "guardrail_intervened"}, "refused"),
        (BEDROCK, {"stopReason": "max_tokens"}, "truncated"),
        (BEDROCK, {"stopReason": "malformed_tool_use"}, "error"),
        (BEDROCK, {}, "error"),
        (BEDROCK_STREAM, [{"messageStop": {"stopReason": "end_turn"}}], "answered"),
        (BEDROCK_STREAM, frame("modelStreamErrorException", {"message": "Oops."}, "exception"), "error"),
    ],
)
def test_each_ending_has_its_outcome(route, body, outcome):
    assert answer(route, body).outcome == outcome


def test_a_binary_stream_that_is_cut_anywhere_before_its_stop_is_an_error():
    whole = bedrock_reply("Hello.", is_stream=True)
    stop = frame("messageStop", {"stopReason": "tool_use"})
    for length in range(0, whole.index(stop) + len(stop), 7):
        assert answer(BEDROCK_STREAM, whole[:length], FRAMES).outcome == "error"


def test_a_binary_stream_that_was_changed_on_the_way_is_nobodys_error():
    whole = bedrock_reply("Hello.", is_stream=True)
    for changed in (whole.replace(b"Hell", b"[removed]"), whole.decode(errors="replace").encode()):
        with pytest.raises(Skip, match="damaged at byte"):
            answer(BEDROCK_STREAM, changed, FRAMES)


@pytest.mark.parametrize("is_stream", [False, True])
def test_a_logged_bedrock_exchange_is_read_by_its_path_and_never_taken_for_another_format(is_stream):
    request = {
        "headers": {"Authorization": "AWS4-HMAC-SHA256 Signature=1"},
        "body": {"messages": [{"content": [HELLO]}]},
    }
    response = {"body_base64": base64.b64encode(bedrock_reply("Hello.", is_stream=is_stream)).decode()}
    sample = read_exchange({"request": request | {"path": BEDROCK_STREAM}, "response": response})
    assert READER.answer(sample.request, sample.response).text == "Hello."
    assert "Signature" not in repr(sample)
    with pytest.raises(Skip, match="path is missing"):
        read_exchange({"request": request, "response": response})


def test_arguments_that_gemini_streams_in_pieces_are_not_read_as_empty():
    with pytest.raises(Skip, match="streamFunctionCallArguments"):
        answer(
            GEMINI_STREAM, sse(gemini_chunk({"functionCall": {"name": "f", "willContinue": True}})), STREAM
        )


def test_geminis_other_spellings_are_read():
    schema = {"type": "ARRAY", "min_items": "1", "items": {"type": "STRING", "nullable": True}}
    parameters = {"type": "OBJECT", "properties": {"order_ids": schema}}
    read = task(
        GEMINI,
        {
            "system_instruction": {"parts": {"text": "Be brief."}},
            "contents": {"parts": {"inline_data": {"mime_type": "application/pdf"}}},
            "tools": {"function_declarations": [{"name": "f", "parameters": parameters}]},
        },
    )
    assert [(turn.role, turn.text) for turn in read.turns] == [("system", "Be brief."), ("user", "[file]")]
    items = {"anyOf": [{"type": "string"}, {"type": "null"}]}
    assert read.tools[0].parameters["properties"] == {
        "order_ids": {"type": "array", "minItems": 1, "items": items}
    }


def test_geminis_results_find_their_calls_by_id_in_any_order():
    calls = [{"functionCall": {"name": "f", "id": given}} for given in "ab"]
    results = [{"functionResponse": {"name": "f", "id": given}} for given in "ba"]
    asked, *answered = task(
        GEMINI, {"contents": [{"role": "model", "parts": calls}, {"parts": results}]}
    ).turns
    assert [turn.tool_call_id for turn in answered] == [call.id for call in reversed(asked.tool_calls)]


@pytest.mark.parametrize(
    ("target", "model", "replaced"),
    [
        ("/v1/tunedModels/a:generateContent", "b", "/v1/models/b:generateContent"),
        ("/v1/models/a:generateContent?x=1", "models/b", "/v1/models/b:generateContent?x=1"),
        (
            f"{VERTEX}/endpoints/1:generateContent",
            "b",
            f"{VERTEX}/publishers/google/models/b:generateContent",
        ),
        (
            f"{VERTEX}/publishers/google/models/a:generateContent",
            "endpoints/1",
            f"{VERTEX}/endpoints/1:generateContent",
        ),
        ("/bedrock/model/arn:a/b/converse", "c:0", "/bedrock/model/c%3A0/converse"),
    ],
)
def test_the_model_is_replaced_in_the_path(target, model, replaced):
    assert with_model_in_path(target, model) == replaced
    assert model_in_path(replaced) == model.removeprefix("models/")


def test_a_vertex_project_takes_a_bearer_token():
    assert key_header(f"{VERTEX}/publishers/google/models/a:generateContent", "k") == {
        "authorization": "Bearer k"
    }


def with_file(address):
    return {"contents": [{"parts": [{"fileData": {"fileUri": address}}]}]}


@pytest.mark.parametrize(
    ("body", "found"),
    [
        ({"contents": [], "cached_content": "cachedContents/1"}, ["cachedContent"]),
        (with_file("https://generativelanguage.googleapis.com/v1beta/files/1"), ["fileData"]),
        (with_file("gs://bucket/1"), ["fileData"]),
        (with_file("https://example.com/1.pdf"), []),
        ({"contents": [], "tools": [{"functionDeclarations": []}, {"google_search": {}}]}, ["googleSearch"]),
        (
            {"messages": [{"content": [{"video": {"source": {"s3Location": {"uri": "s3://1"}}}}]}]},
            ["s3Location"],
        ),
        ({"promptVariables": {"a": {"text": "b"}}}, ["promptVariables"]),
        ({"toolConfig": {"tools": [{"toolSpec": {}}, {"systemTool": {"name": "search"}}]}}, ["search"]),
        ({"additionalModelRequestFields": {"tools": [{"type": "web_search"}]}}, ["web_search"]),
    ],
)
def test_what_a_request_leaves_to_its_provider_is_found(body, found):
    assert [*server_state(body), *hosted_tools(body)] == found


NAMES = st.sampled_from(
    "contents parts text thought functionCall functionResponse name args id response tools "  # noqa: SIM905
    "functionDeclarations parameters type properties candidates content finishReason usageMetadata "
    "messages toolUse toolResult input output message usage contentBlockDelta delta json".split()
)
LEAVES = st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["", "a", "\ud800"])
ANY_JSON = st.recursive(LEAVES, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner))


@settings(max_examples=60, deadline=None)
@given(ANY_JSON)
def test_any_json_in_any_place_is_read_as_something_storable(value):
    assert_storable(task(GEMINI, {"contents": [{"parts": [HELLO]}, {"parts": value}], "tools": value}))
    assert_storable(task(BEDROCK, {"messages": [{"content": [HELLO]}, {"content": value}], "system": value}))
    for body in (value, gemini_chunk(value), {"output": {"message": {"content": value}}}):
        assert_storable(answer(GEMINI, body))
        assert_storable(answer(BEDROCK, body))
    assert_storable(answer(BEDROCK_STREAM, frame("contentBlockDelta", {"delta": value})))
