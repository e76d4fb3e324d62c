import json
from itertools import pairwise

from hypothesis import given, settings
from hypothesis import strategies as st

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
    sse,
    task,
)

# One body that every format finds something in.
PART = {
    "type": "tool_use",
    "id": "c",
    "name": "f",
    "input": {"n": 1},
    "text": "a",
    "source": {"type": "text"},
}
MESSAGE = {"role": "user", "content": [PART], "tool_calls": [{"index": 0, "function": {"arguments": "{}"}}]}
ITEMS = [{"type": "message", **MESSAGE}, {"type": "function_call", "call_id": "c", "arguments": "[1]"}]
USAGE = {"input_tokens": 1, "prompt_tokens": 1, "prompt_tokens_details": {}, "cache_read_input_tokens": 1}
EVERYTHING = {
    "messages": [MESSAGE],
    "input": ITEMS,
    "question": [MESSAGE],
    "tools": [{"parameters": {}}],
    "choices": [{"index": 0, "message": MESSAGE, "delta": MESSAGE, "finish_reason": "stop"}],
    "model": "m",
    "status": "completed",
    "output": ITEMS,
    "response": {"output": ITEMS},
    "usage": USAGE,
    "error": None,
    "content": [PART],
    "index": 0,
    "content_block": PART,
    "delta": PART,
    "reply": "a",
    "actions": [PART],
}
KINDS = ["response.completed", "message_start", "content_block_start", "content_block_delta", "error", []]
ODDITIES = [None, True, -1, 2**70, float("nan"), float("inf"), "", "\ud800", [], [[]], {}, {"\udfff": [None]}]


def mutated(value, random):
    if random.random() < 0.08:
        return random.choice(ODDITIES)
    if isinstance(value, dict):
        return {key: mutated(item, random) for key, item in value.items()}
    return [mutated(item, random) for item in value] if isinstance(value, list) else value


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.randoms(use_true_random=True), st.binary(max_size=40))
def test_readers_raise_nothing_but_unreadable_and_return_only_what_can_be_stored(random, noise):
    documents = [mutated({**EVERYTHING, "type": kind}, random) for kind in KINDS]
    for route in (CHAT, RESPONSES, MESSAGES, "/agents/1/run", "/tokens"):
        for read, body in [(task, documents[0]), (answer, documents[0]), (answer, sse(*documents, noise))]:
            try:
                record = read(route, body)
            except Skip:
                continue
            assert_storable(record)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.text(min_size=1), st.data())
def test_an_answer_does_not_depend_on_how_it_was_chunked(text, data):
    def cuts(length):
        return sorted(data.draw(st.sets(st.integers(0, length))) | {0, length})

    arguments = json.dumps({"text": text})
    words = [delta(content=text[a:b]) for a, b in pairwise(cuts(len(text)))]
    pieces = [{"name": "f"}] + [{"arguments": arguments[a:b]} for a, b in pairwise(cuts(len(arguments)))]
    body = sse(*words, *(delta(tool_calls=[{"index": 0, "function": p}]) for p in pieces), delta("stop"))
    streamed = answer(CHAT, body, STREAM, arrivals=tuple((size, 9.0) for size in cuts(len(body))))
    call = {"function": {"name": "f", "arguments": arguments}}
    assert streamed == answer(CHAT, completion(content=text, tool_calls=[call]))
