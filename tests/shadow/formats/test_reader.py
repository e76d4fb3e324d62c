import gzip
import zlib
from itertools import accumulate

import brotli
import pytest
import zstandard
from pydantic import ValidationError

from judges.transcript import Outcome, ToolCall, Turn
from sampler.compression import MAX_DECOMPRESSED
from sampler.messages import Ending
from shadow.config.formats import FormatSettings
from shadow.formats.bodies import MAX_LINES
from shadow.formats.reader import Skip
from tests.shadow.formats.wire import (
    CHAT,
    MESSAGES,
    RESPONSES,
    STREAM,
    answer,
    assert_storable,
    completion,
    delta,
    encoded,
    sse,
    task,
)

COMPRESSORS = {"gzip": gzip.compress, "deflate": zlib.compress, "zstd": zstandard.compress}
COMPRESSORS["br"] = lambda body: brotli.compress(body, quality=1)


def test_the_three_formats_give_one_conversation_the_same_turns():
    picture = "data:image/png;base64," + "A" * 5000
    chat = [
        {"role": "developer", "content": "Be brief."},
        {
            "role": "user",
            "content": [{"type": "text", "text": "Where?"}, {"type": "image_url", "url": picture}],
        },
        {
            "role": "assistant",
            "tool_calls": [{"id": "c", "function": {"name": "find", "arguments": '{"n":1}'}}],
        },
        {"role": "tool", "tool_call_id": "c", "content": "Oslo"},
    ]
    responses = [
        {"role": "user", "content": [{"type": "input_text", "text": "Where?"}, {"type": "input_image"}]},
        {"type": "reasoning", "summary": []},
        {"type": "function_call", "call_id": "c", "name": "find", "arguments": '{"n":1}'},
        {"type": "function_call_output", "call_id": "c", "output": "Oslo"},
    ]
    used = {"type": "tool_use", "id": "c", "name": "find", "input": {"n": 1}}
    messages = [
        {"role": "user", "content": [{"type": "text", "text": "Where?"}, {"type": "image", "source": {}}]},
        {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm."}, used]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": "Oslo"}]},
    ]
    turns = (
        Turn("system", "Be brief."),
        Turn("user", "Where?\n[image]"),
        Turn("assistant", tool_calls=(ToolCall("find", {"n": 1}, "c"),)),
        Turn("tool", "Oslo", tool_call_id="c"),
    )
    assert task(CHAT, {"messages": chat}).turns == turns
    assert task("/support/", {"messages": chat}).turns == turns
    assert task(RESPONSES, {"instructions": "Be brief.", "input": responses}).turns == turns
    assert task(MESSAGES, {"system": "Be brief.", "messages": messages}).turns == turns


@pytest.mark.parametrize(
    "labels",
    [
        [{"index": 0, "id": "a"}, {"index": 0}, {"index": 1, "id": "b"}],
        [{"index": 0, "id": "a"}, {"index": 0}, {"index": 0, "id": "b"}],
        [{"id": "a"}, {"id": "a"}, {"id": "b"}],
        [{"id": ""}, {}, {"id": ""}],
    ],
)
def test_tool_calls_are_told_apart_however_careless_the_server_is_with_index(labels):
    functions = [
        {"name": "f", "arguments": '{"n":'},
        {"arguments": "1}"},
        {"name": "f", "arguments": '{"n":2}'},
    ]
    chunks = [
        delta(tool_calls=[{**label, "function": f}]) for label, f in zip(labels, functions, strict=True)
    ]
    read = answer(CHAT, sse(*chunks, delta("stop")), STREAM)
    assert read.outcome == Outcome.TOOL_CALL
    assert [call.arguments for call in read.tool_calls] == [{"n": 1}, {"n": 2}]


def test_a_final_answer_is_preferred_to_commentary():
    output = [
        {"type": "message", "phase": phase, "content": [{"type": "output_text", "text": phase}]}
        for phase in ("commentary", "final_answer")
    ]
    assert answer(RESPONSES, {"status": "completed", "output": output}).text == "final_answer"


@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"])
def test_events_follow_the_whatwg_rules(newline):
    lines = [
        b'\xef\xbb\xbfdata:{"choices":',
        b": a comment",
        'data: [{"delta": {"content": "a\u2028b"}, "finish_reason": "stop"}]}'.encode(),
        b"",
        b"data: " + encoded(delta(content="cut short"))[:-1],
        b"",
    ]
    assert answer(CHAT, newline.join(lines), STREAM).text == "a\u2028b"


@pytest.mark.parametrize("route", [CHAT, RESPONSES, MESSAGES])
@pytest.mark.parametrize("body", [b"", b"{}", b"<html>", {"error": {"message": "No."}}, sse(b"[DONE]")])
def test_a_200_without_an_answer_is_an_error(route, body):
    assert answer(route, body).outcome == Outcome.ERROR


@pytest.mark.parametrize(
    ("ending", "outcome"),
    [(Ending.CUT, Outcome.ERROR), (Ending.UNREACHABLE, Outcome.ERROR), (Ending.TIMEOUT, Outcome.TIMEOUT)],
)
def test_a_failure_on_the_wire_stands_whatever_the_body_says(ending, outcome):
    read = answer(CHAT, sse(delta("stop", content="Hi")), STREAM, ending=ending)
    assert (read.outcome, read.text, read.latency) == (outcome, "Hi", 9.0)


def test_first_output_is_the_first_word_and_not_the_first_byte_even_when_compressed():
    events = [delta(role="assistant"), delta(reasoning="Hm."), delta(content="Hi"), delta("stop")]
    packer = zlib.compressobj()
    chunks = [packer.compress(sse(event)) + packer.flush(zlib.Z_SYNC_FLUSH) for event in events]
    arrivals = tuple(zip(accumulate(map(len, chunks)), (1.0, 2.0, 3.0, 4.0), strict=True))
    headers = (*STREAM, ("Content-Encoding", "deflate"))
    assert answer(CHAT, b"".join(chunks), headers, arrivals=arrivals).first_output == 3.0
    assert answer(CHAT, b"".join(chunks), headers, arrivals=arrivals[:2]).first_output is None


@pytest.mark.parametrize("encoding", COMPRESSORS)
def test_compressed_bodies_are_read_and_bombs_refused(encoding):
    compress, headers = COMPRESSORS[encoding], (("content-encoding", encoding),)
    assert answer(CHAT, compress(encoded(completion(content="Hi"))), headers).text == "Hi"
    assert answer(CHAT, b"\xff not compressed", headers).outcome == Outcome.ERROR
    bomb = compress(bytes(MAX_DECOMPRESSED + 2**20))
    with pytest.raises(Skip) as refusal:
        answer(CHAT, bomb, headers)
    assert refusal.value.reason == "too_large"
    assert answer(CHAT, bomb, headers, status=500).error == "HTTP 500"


def test_a_compressed_stream_that_is_cut_keeps_all_that_arrived():
    text = "word " * 40_000
    body = sse(delta(content=text))
    br, zstd = brotli.Compressor(quality=5), zstandard.ZstdCompressor().compressobj()
    unfinished = {
        "br": br.process(body) + br.flush(),
        "zstd": zstd.compress(body) + zstd.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK),
    }
    for encoding, sent in unfinished.items():
        read = answer(CHAT, sent, (*STREAM, ("Content-Encoding", encoding)), ending=Ending.CUT)
        assert len(read.text) == len(text), encoding


def test_a_stream_without_end_is_still_the_sides_error():
    endless = b"\n" * (MAX_LINES + 1)
    assert answer(CHAT, endless, STREAM, ending=Ending.CUT).outcome == Outcome.ERROR


@pytest.mark.parametrize("depth", [64, 65, 700, 10_000])
def test_deep_json_gives_a_record_that_can_be_stored(depth):
    deep = "[" * depth + "]" * depth
    assert_storable(answer(CHAT, completion(tool_calls=[{"function": {"name": "f", "arguments": deep}}])))
    assert_storable(answer(MESSAGES, f'{{"content": [{{"type": "tool_use", "input": {deep}}}]}}'.encode()))
    request = f'{{"input": "Hi", "tools": [{{"name": "f", "parameters": {deep}}}]}}'.encode()
    if depth < 10_000:
        assert_storable(task(RESPONSES, request))
    else:
        with pytest.raises(Skip, match="not JSON"):
            task(RESPONSES, request)


def test_broken_text_is_mended():
    halves = sse(delta(content="\ud83d"), delta(content="\ude00 \ud800"), delta("stop", content="X"))
    assert answer(CHAT, halves.replace(b"X", b"\xff"), STREAM).text == "😀 \ufffd\ufffd"


def test_configured_paths_read_any_json_api():
    turns = task("/agents/7/run?x=1", {"persona": "Kind.", "question": "Why?"}).turns
    assert turns == (Turn("system", "Kind."), Turn("user", "Why?"))
    assert task("/tokens?q=a+b", b"").turns == (Turn("user", "a b"),)
    read = answer(
        "/agents/7/run", {"reply": {"n": 1}, "actions": [{"name": "f", "args": [2]}], "used": {"in": 3}}
    )
    assert (read.text, read.tool_calls) == ('{"n": 1}', (ToolCall("f", [2]),))
    assert (read.input_tokens, read.output_tokens) == (3, None)
    assert answer("/agents/7/run", {"problem": "Down."}).error == "Down."


def test_configured_paths_read_streams():
    tokens = b"".join(
        b"event: " + name + b"\n" + sse({"t": text})
        for name, text in [(b"token", "a"), (b"log", "?"), (b"token", "b")]
    )
    finished = answer("/tokens", tokens + b"event: end\ndata:\n\n", STREAM)
    assert (finished.text, finished.outcome) == ("ab", Outcome.ANSWERED)
    assert answer("/tokens", tokens, STREAM).outcome == Outcome.ERROR
    lines = b'{"text": "a"}\n{"text": "ab"}'
    assert answer("/snapshots", lines, (("Content-Type", "application/x-ndjson"),)).text == "ab"


@pytest.mark.parametrize(
    ("read", "reason", "words"),
    [
        (lambda: task("/search?key=secret", {}), "unknown_format", "/search: no format"),
        (lambda: task(CHAT, b"hello"), "unreadable_request", "not JSON"),
        (lambda: task("/agents/7/run", {"query": "Why?"}), "path_mismatch", "task = 'question'"),
        (lambda: answer("/agents/7/run", {"text": "So."}), "path_mismatch", "answer = 'reply'"),
        (lambda: answer(CHAT, b"x", (("Content-Encoding", "lzma"),)), "unknown_encoding", "gzip"),
        (lambda: answer(RESPONSES, {"background": True, "status": "queued"}), "server_state", "background"),
    ],
)
def test_what_is_not_the_sides_fault_is_named(read, reason, words):
    with pytest.raises(Skip, match=words) as refusal:
        read()
    assert refusal.value.reason == reason


@pytest.mark.parametrize(
    ("paths", "words"),
    [
        ({"task": "a"}, "needs the paths"),
        ({"task": "$.a", "answer": "b"}, "not JMESPath"),
        ({"builtin": "openai_chat", "answer": "b"}, "takes no paths"),
    ],
)
def test_a_format_that_cannot_work_is_refused_on_load(paths, words):
    with pytest.raises(ValidationError, match=words):
        FormatSettings(route="/run", **paths)
