"""The history that judges read."""

from judges import Answer, Outcome, Step, Task, ToolCall, Turn
from shadow.conversations.entries import ProductionTurn
from shadow.conversations.history import task_of


def test_a_call_that_waited_for_approval_is_in_the_history_once():
    call = ToolCall("refund", {"order": 7}, "call_1")
    answers = {
        "Refund it": Answer("Sure?", Outcome.INTERRUPTED, tool_calls=(call,)),
        "yes": Answer("Done.", steps=(Step(ToolCall("refund", {}, "call_1"), "refunded"),)),
        "Thanks": Answer("Bye."),
    }
    turns = [
        ProductionTurn(text, position, b"", (Turn("user", text),), answer)
        for position, (text, answer) in enumerate(answers.items())
    ]
    history = task_of(Task(()), turns, {}).turns
    assert [turn.text for turn in history] == ["Refund it", "Sure?", "yes", "refunded", "Done.", "Thanks"]
    assert [turn.tool_calls for turn in history if turn.tool_calls] == [(call,)]
