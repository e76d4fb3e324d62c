"""What A2A, ADK, AG-UI and the Vercel AI SDK may send beyond their recordings."""

import pytest

from judges import Outcome
from shadow.core.skips import Skip, SkipReason
from shadow.formats.reader import Reader
from tests.shadow.formats.agents.exchanges import post, read, steps
from tests.shadow.formats.wire import sse

MESSAGE = {"role": "user", "parts": [{"kind": "text", "text": "When?"}]}
ADK = post("/run_sse", {"app_name": "a", "user_id": "u", "session_id": "s", "new_message": MESSAGE})
REFUND = [("refund", {"order": 9}, "done")]


def rpc(method, **params):
    return post("/", {"jsonrpc": "2.0", "id": 1, "method": method, "params": {"message": MESSAGE, **params}})


def status(state, text=None):
    message = text and {"role": "agent", "parts": [{"kind": "text", "text": text}]}
    return {"result": {"kind": "status-update", "status": {"state": state, "message": message}}}


def artifact(name, text, append=False):
    piece = {"artifactId": name, "parts": [{"kind": "text", "text": text}]}
    return {"result": {"kind": "artifact-update", "artifact": piece, "append": append}}


@pytest.mark.parametrize(
    ("events", "outcome", "text"),
    [
        (
            [artifact("a", "draft"), artifact("b", "Bye"), artifact("a", "Fri"), artifact("a", "day", True)],
            Outcome.ERROR,
            "Friday\n\nBye",
        ),
        (
            [status("working", "Wait"), artifact("a", "Friday"), status("completed")],
            Outcome.ANSWERED,
            "Friday",
        ),
        ([status("working", "Friday"), status("completed")], Outcome.ANSWERED, "Friday"),
        ([{"result": {**MESSAGE, "kind": "message", "role": "agent"}}], Outcome.ANSWERED, "When?"),
        ([status("auth-required", "Sign in")], Outcome.INTERRUPTED, "Sign in"),
        ([status("rejected", "No")], Outcome.REFUSED, "No"),
        ([status("canceled")], Outcome.ERROR, ""),
        ([{"error": {"code": -32603, "message": "Internal"}}], Outcome.ERROR, ""),
    ],
)
def test_a2a_03_streams(events, outcome, text):
    answer = read(rpc("message/stream"), sse(*events))
    assert (answer.outcome, answer.text) == (outcome, text)


@pytest.mark.parametrize(
    ("route", "parts"), [("/v1/message:send", "content"), ("/tenant/message:send", "parts")]
)
def test_a2a_over_rest_in_both_versions(route, parts):
    sent = [{"text": "When?"}, {"data": {"order": 7}}, {"raw": "AAAA", "mediaType": "image/png"}]
    request = post(route, {"message": {"role": "ROLE_USER", parts: sent}})
    assert Reader().task(request).turns[0].text == 'When?\n{"order": 7}\n[image]'
    answer = read(request, {"message": {"role": "ROLE_AGENT", parts: [{"text": "Friday"}]}})
    assert (answer.outcome, answer.text) == (Outcome.ANSWERED, "Friday")


@pytest.mark.parametrize(
    ("request_", "reason"),
    [
        (rpc("SendMessage", configuration={"returnImmediately": True}), SkipReason.SERVER_STATE),
        (rpc("message/send", configuration={"blocking": False}), SkipReason.SERVER_STATE),
        (rpc("tasks/resubscribe"), SkipReason.OTHER_CALL),
        (rpc("CancelTask"), SkipReason.OTHER_CALL),
        (rpc("ListTasks"), SkipReason.OTHER_CALL),
        (post("/v1/tasks/7:cancel", {}), SkipReason.OTHER_CALL),
        (post("/api/chat/7/stream", b""), SkipReason.OTHER_CALL),
        (rpc("tools/call"), SkipReason.UNKNOWN_FORMAT),
        (post("/tasks", {"question": "When?"}), SkipReason.UNKNOWN_FORMAT),
        (post("/run", {"question": "When?"}), SkipReason.UNKNOWN_FORMAT),
    ],
)
def test_requests_with_no_answer_to_compare(request_, reason):
    with pytest.raises(Skip) as skip:
        Reader().task(request_)
    assert skip.value.reason is reason


def event(*parts, **more):
    return {"content": {"parts": list(parts)}, **more}


def test_adk_leaves_out_thoughts_and_matches_calls_that_have_no_id():
    call = {"functionCall": {"name": "refund", "args": {"order": 9}}}
    result = {"functionResponse": {"name": "refund", "response": "done"}}
    usage = {
        "promptTokenCount": 20,
        "candidatesTokenCount": 5,
        "thoughtsTokenCount": 7,
        "totalTokenCount": 32,
    }
    answer = read(
        ADK,
        sse(
            event({"text": "One moment."}, call, call, usageMetadata=usage),
            event(result, result),
            event({"text": "Do"}, partial=True, usageMetadata=usage),
            event({"text": "hm", "thought": True}, {"text": "Done"}, usageMetadata=usage),
        ),
    )
    assert (answer.outcome, answer.text, steps(answer)) == (Outcome.ANSWERED, "Done", REFUND * 2)
    assert (answer.input_tokens, answer.output_tokens) == (40, 24)


@pytest.mark.parametrize(
    ("last", "outcome"),
    [
        (b'{"error": "no "key" given"}', Outcome.ERROR),
        ({"errorCode": "MAX_TOKENS"}, Outcome.TRUNCATED),
        ({"errorCode": "SAFETY"}, Outcome.REFUSED),
        (event({"functionCall": {"name": "adk_request_credential", "id": "1"}}), Outcome.INTERRUPTED),
        (event({"functionCall": {"name": "ask", "id": "1"}}, longRunningToolIds=["1"]), Outcome.INTERRUPTED),
    ],
)
def test_adk_endings(last, outcome):
    assert read(ADK, sse(event({"text": "Fri"}), last)).outcome is outcome


def ag_ui(*messages, **more):
    asked = {"id": "u", "role": "user", "content": "Refund 9"}
    return post("/agent", {"threadId": "t", "runId": "r", "messages": [asked, *messages], **more})


CALLED = {
    "id": "a",
    "role": "assistant",
    "toolCalls": [{"id": "c", "function": {"name": "refund", "arguments": '{"order": 9}'}}],
}
FINISHED = {"type": "RUN_FINISHED"}


def test_ag_ui_resume_finishes_the_call_of_the_run_before():
    request = ag_ui(
        CALLED, resume=[{"interruptId": "i", "status": "resolved", "payload": {"approved": True}}]
    )
    usage = [{"model": "small", "inputTokens": 1, "outputTokens": 1}, {"model": "big", "inputTokens": 30}]
    answer = read(
        request,
        sse(
            {"type": "TOOL_CALL_RESULT", "toolCallId": "c", "content": "done"},
            {"type": "REASONING_MESSAGE_CONTENT", "messageId": "r", "delta": "hm"},
            {"type": "TEXT_MESSAGE_CHUNK", "messageId": "s", "delta": "note", "subagentRunId": "1"},
            {"type": "TEXT_MESSAGE_CHUNK", "messageId": "m", "delta": "Do"},
            {"type": "TEXT_MESSAGE_CHUNK", "delta": "ne"},
            {**FINISHED, "usage": usage},
        ),
    )
    assert Reader().task(request).turns[-1].text == '{"approved": true}'
    assert (answer.text, steps(answer), answer.input_tokens, answer.model) == ("Done", REFUND, 31, "big")


@pytest.mark.parametrize("streams", [True, False])
def test_ag_ui_snapshot_repeats_nothing(streams):
    old = [
        {"id": "o", "role": "assistant", "content": "Hello"},
        {"id": "u", "role": "user", "content": "Refund"},
    ]
    new = [
        CALLED,
        {"role": "tool", "toolCallId": "c", "content": "done"},
        {"role": "assistant", "content": "Done"},
    ]
    streamed = [
        {"type": "TOOL_CALL_CHUNK", "toolCallId": "c", "toolCallName": "refund", "delta": '{"order"'},
        {"type": "TOOL_CALL_CHUNK", "delta": ": 9}"},
        {"type": "TEXT_MESSAGE_CONTENT", "messageId": "m", "delta": "Done"},
    ]
    answer = read(
        ag_ui(), sse(*streamed * streams, {"type": "MESSAGES_SNAPSHOT", "messages": old + new}, FINISHED)
    )
    assert (answer.outcome, answer.text, steps(answer)) == (Outcome.ANSWERED, "Done", REFUND)


def test_ag_ui_may_answer_in_its_state_or_call_a_tool_of_the_client():
    assert read(ag_ui(), sse({"type": "STATE_SNAPSHOT", "snapshot": {"a": 1}}, FINISHED)).text == '{"a": 1}'
    call = {"type": "TOOL_CALL_START", "toolCallId": "c", "toolCallName": "paint"}
    assert read(ag_ui(), sse(call, FINISHED)).outcome is Outcome.TOOL_CALL


def test_vercel_resumes_an_approved_call_and_reads_usage_from_metadata():
    looked_up = {"type": "tool-find", "toolCallId": "b", "state": "output-available", "output": "paid"}
    approved = {
        "type": "tool-refund",
        "toolCallId": "c",
        "state": "approval-responded",
        "input": {"order": 9},
    }
    messages = [
        {
            "role": "user",
            "parts": [{"type": "text", "text": "Refund"}, {"type": "file", "mediaType": "image/png"}],
        },
        {
            "role": "assistant",
            "parts": [
                looked_up,
                {"type": "step-start"},
                {**approved, "approval": {"id": "x", "approved": True}},
            ],
        },
    ]
    request = post("/api/chat", {"id": "chat", "messages": messages})
    assert [(turn.role, turn.text) for turn in Reader().task(request).turns] == [
        ("user", "Refund\n[image]"),
        ("assistant", ""),
        ("tool", "paid"),
        ("assistant", ""),
        ("user", '{"approved": true}'),
    ]
    text = [{"type": "text-start", "id": "0"}, {"type": "text-delta", "id": "0", "delta": "Done"}]
    finish = {"type": "finish", "messageMetadata": {"totalUsage": {"inputTokens": 40, "outputTokens": 20}}}
    output = {"type": "tool-output-available", "toolCallId": "c", "output": "done"}
    answer = read(
        request, sse({**output, "output": "busy", "preliminary": True}, output, *text, *text, finish)
    )
    assert (answer.text, steps(answer), answer.input_tokens) == ("Done\n\nDone", REFUND, 40)
