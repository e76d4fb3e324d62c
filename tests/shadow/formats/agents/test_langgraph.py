"""LangGraph runs that are less tidy than the recorded ones."""

import json

import pytest

from judges import Outcome
from shadow.core.skips import Skip, SkipReason
from shadow.formats.reader import Reader
from tests.shadow.formats.agents.exchanges import post, read, steps


def human(text, id=None):
    return {"type": "human", "content": text, "id": id}


def ai(content, id, *calls, **more):
    calls = [{"name": "lookup", "args": {"order": call}, "id": call} for call in calls]
    usage = {"input_tokens": 20, "output_tokens": 10}
    return {"type": "ai", "content": content, "id": id, "tool_calls": calls, "usage_metadata": usage, **more}


def result(call):
    return {"type": "tool", "content": "shipped", "id": f"r-{call}", "name": "lookup", "tool_call_id": call}


def stream(*events):
    return "".join(f"event: {name}\r\ndata: {json.dumps(data)}\r\n\r\n" for name, data in events).encode()


def run(route="stream", **body):
    return post(
        f"/threads/t/runs/{route}", {"assistant_id": "a", "input": {"messages": [human("again")]}} | body
    )


def state(*messages):
    return {"messages": list(messages)}


OLD = [
    message
    for turn in range(500)
    for message in (human("again", f"h{turn}"), ai("", f"a{turn}", f"c{turn}"), result(f"c{turn}"))
]
ASKED, CALL, RESULT, REPLY = human("again", "h"), ai("", "a", "7"), result("7"), ai("Friday", "b")
VALUES = [("values", state(*OLD, ASKED, *[CALL, RESULT, REPLY][:count])) for count in range(4)]
UPDATES = [("updates", {"node": state(message)}) for message in (CALL, RESULT, REPLY)]
TUPLES = [
    ("messages", [CALL, {}]),
    ("messages", [RESULT, {}]),
    ("messages", [{"type": "AIMessageChunk", "id": "b", "content": [{"type": "text", "text": "Fri"}]}, {}]),
    ("messages", [ai("day", "b", type="AIMessageChunk"), {}]),
]
CUMULATIVE = [
    ("messages/metadata", {"a": {"metadata": {}}}),
    ("messages/partial", [ai("", "a")]),
    ("messages/partial", [CALL]),
    ("messages/complete", [RESULT]),
    ("messages/partial", [ai("Fri", "b")]),
    ("messages/partial", [REPLY]),
]
STREAMS = {
    "values": VALUES,
    "updates": UPDATES,
    "messages-tuple": TUPLES,
    "messages": CUMULATIVE,
    "all at once": [VALUES[0], *TUPLES, *UPDATES, ("custom", {"messages": [ai("no", "x")]}), *VALUES[1:]],
    "a subgraph returns the thread": [("updates", {"team": VALUES[-1][1]})],
    "a subgraph streams too": [
        VALUES[0],
        *((f"{mode}|team:1", data) for mode, data in VALUES + UPDATES + TUPLES),
        VALUES[-1],
    ],
}


@pytest.mark.parametrize("mode", [*STREAMS, "wait"])
def test_every_mode_gives_the_same_answer_on_a_long_thread(mode):
    answer = read(run("wait"), VALUES[-1][1]) if mode == "wait" else read(run(), stream(*STREAMS[mode]))
    assert (answer.outcome, answer.text) == (Outcome.ANSWERED, "Friday")
    assert steps(answer) == [("lookup", {"order": "7"}, "shipped")]
    assert (answer.input_tokens, answer.output_tokens) == (40, 20)


def test_a_subagent_adds_steps_and_tokens_but_does_not_speak_for_the_graph():
    inner = [("updates|tools:1", {"node": state(message)}) for message in (CALL, RESULT, ai("note", "n"))]
    answer = read(run(), stream(("updates", {"model": state(REPLY)}), *inner))
    assert (answer.text, len(answer.steps), answer.input_tokens) == ("Friday", 1, 60)


def test_a_subgraph_keeps_the_messages_that_it_hands_to_one_of_its_own():
    outer = [("values|a", state(ASKED)), ("values|a", state(ASKED, CALL, RESULT))]
    inner = [("values|a|b", state(ASKED, CALL, RESULT)), ("values|a|b", state(ASKED, CALL, RESULT, REPLY))]
    answer = read(run(), stream(*outer, *inner, ("updates", {"a": state(REPLY)})))
    assert (len(answer.steps), answer.input_tokens) == (1, 40)


def test_an_agent_that_adds_nothing_is_not_credited_with_an_old_answer():
    answer = read(run("wait"), state(human("first"), REPLY, ASKED))
    assert (answer.text, answer.has_usage) == ("", False)


def test_a_critique_that_the_graph_writes_as_the_user_does_not_hide_earlier_steps():
    answer = read(run("wait"), state(ASKED, CALL, RESULT, human("Be brief."), REPLY))
    assert (len(answer.steps), answer.input_tokens) == (1, 40)


def test_content_blocks_give_their_text_without_reasoning_or_calls():
    blocks = [
        {"type": "thinking", "thinking": "hm"},
        {"type": "text", "text": "Friday"},
        {"type": "tool_use"},
    ]
    assert read(run("wait"), state(ASKED, ai(blocks, "b"))).text == "Friday"
    picture = [{"type": "text", "text": "this"}, {"type": "image_url", "image_url": {"url": "x"}}]
    task = Reader().task(run(input=state(["system", "Be kind"], "hi", human(picture))))
    assert [(turn.role, turn.text) for turn in task.turns] == [
        ("system", "Be kind"),
        ("user", "hi"),
        ("user", "this\n[image]"),
    ]


def test_a_graph_without_messages_answers_with_what_it_wrote():
    request = run("wait", input={"question": "When?"})
    assert Reader().task(request).turns[0].text == '{"question": "When?"}'
    assert read(request, {"question": "When?", "answer": "Friday"}).text == "Friday"


@pytest.mark.parametrize(
    ("options", "events", "question"),
    [
        ({}, [UPDATES[0], ("updates", {"__interrupt__": []})], ""),
        ({"interrupt_before": ["tools"]}, VALUES[:2], ""),
        ({}, [TUPLES[0], ("values", {"__interrupt__": [{"value": "Sure?", "id": "1"}]})], "Sure?"),
    ],
)
def test_a_pause_is_an_interrupt_however_it_is_reported(options, events, question):
    answer = read(run(**options), stream(*events))
    assert (answer.outcome, answer.text, len(answer.tool_calls)) == (Outcome.INTERRUPTED, question, 1)


def test_a_reply_by_interrupt_id_is_shown_without_the_id():
    task = Reader().task(run(input=None, command={"resume": {"ab" * 16: False}}))
    assert task.turns[0].text == "false"


def test_a_model_that_runs_out_of_tokens_truncates_the_run():
    cut = ai("Fri", "b", response_metadata={"finish_reason": "length"})
    assert read(run("wait"), state(ASKED, cut)).outcome is Outcome.TRUNCATED


@pytest.mark.parametrize(
    ("request_", "reason"),
    [
        (run(""), SkipReason.SERVER_STATE),
        (post("/threads/t/runs", {"assistant_id": "a", "command": {"resume": 1}}), SkipReason.SERVER_STATE),
        (run(stream_mode=["debug"]), SkipReason.UNKNOWN_FORMAT),
        (post("/threads/t/runs/r/cancel", b""), SkipReason.OTHER_CALL),
        (post("/threads/t/runs/r/stream", b""), SkipReason.OTHER_CALL),
        (post("/threads/t/messages-of-mine", {"question": "When?"}), SkipReason.UNKNOWN_FORMAT),
        (post("/assistants/support/ask", {"question": "When?"}), SkipReason.UNKNOWN_FORMAT),
    ],
)
def test_only_a_request_that_asks_nothing_is_skipped_for_free(request_, reason):
    with pytest.raises(Skip) as skip:
        Reader().task(request_)
    assert skip.value.reason is reason
