"""Steps and calls in configured formats, and how they join those of the tool gateway."""

import pytest

from judges import Answer, Origin, Outcome, Step, ToolCall
from sampler import Request, Response
from shadow.config.formats import FormatSettings
from shadow.formats.reader import Reader
from shadow.formats.steps import with_gateway_steps
from shadow.tools import recording
from tests.shadow.formats.agents.exchanges import steps
from tests.shadow.formats.wire import encoded, sse

CALL = {"name": "lookup", "arguments": {"order": 7}}
LOOKED_UP = [("lookup", {"order": 7}, "shipped")]


def read(body, **paths):
    reader = Reader([FormatSettings(route="/ask", task="q", **{"answer": "text || data.text", **paths})])
    return reader.answer(Request("POST", "/ask", (), b""), Response(200, (), encoded(body), 1.0))


@pytest.mark.parametrize("paths", [{}, {"tool_calls": "ran"}])
def test_a_finished_answer_that_used_tools_is_answered(paths):
    answer = read({"text": "Friday", "ran": [{**CALL, "output": "shipped"}]}, steps="ran", **paths)
    assert (answer.outcome, steps(answer)) == (Outcome.ANSWERED, LOOKED_UP)


def test_argument_deltas_are_joined_by_id_or_to_the_last_call():
    stream = sse(
        {"call": {"id": "a", "name": "lookup"}},
        {"call": {"id": "b", "name": "refund"}},
        {"piece": {"id": "a", "delta": '{"order"'}},
        {"piece": '{"order": 9}'},
        {"piece": {"id": "a", "delta": ": 7}"}},
        {"done": {"id": "a", "result": "shipped"}},
    )
    answer = read(stream, tool_calls="data.call", argument_deltas="data.piece", steps="data.done")
    assert (steps(answer), answer.tool_calls) == (LOOKED_UP, (ToolCall("refund", {"order": 9}, "b"),))


@pytest.mark.parametrize(
    ("last", "calls"), [({"text": "Friday"}, 0), ({"calls": []}, 0), ({"calls": [CALL]}, 1), ({"bye": 1}, 1)]
)
def test_replacing_events_keep_only_the_calls_that_still_stand(last, calls):
    answer = read(sse({"text": "", "calls": [CALL]}, last), tool_calls="data.calls", events="replace")
    assert len(answer.tool_calls) == calls


def test_a_boolean_error_is_an_error_with_words():
    assert read({"failed": True}, error="failed").error == "the response is marked as an error"
    assert read({"text": "Friday", "failed": False}, error="failed").outcome is Outcome.ANSWERED


def reported(name, result, **arguments):
    return Step(ToolCall(name, arguments), result, Origin.REPORTED)


def test_a_call_that_both_sources_know_is_one_step_and_no_other_is_lost():
    own = (
        reported("add", "3"),
        reported("search", "b", q="b"),
        reported("refund", '{"result": "{\\"ok\\": true}"}', order=9),
    )
    seen = (
        Step(ToolCall("search", {"q": "a"}), "a", Origin.DIVERGED),
        Step(ToolCall("search", {"q": "b"}), "b", Origin.REUSED),
        Step(ToolCall("POST /refunds", {"id": 9}), '{"ok":true}', Origin.DIVERGED, stand_in=True),
        Step(ToolCall("POST /audit", {}), "", Origin.REUSED),
    )
    joined = with_gateway_steps(Answer(steps=own), seen).steps
    refund = Step(own[2].call, seen[2].result, Origin.DIVERGED, stand_in=True, via=seen[2].call)
    assert joined == (own[0], seen[0], seen[1], refund, seen[3])
    assert [entry.call for entry in recording.from_steps(joined)] == [step.call for step in seen]
    assert with_gateway_steps(Answer(steps=own), ()).steps == own
