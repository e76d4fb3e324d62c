"""What the scripted customers say, and how the scripted model replies, free of wire format.

The model is a function of the history that reaches it. So an answer shows whether that history was whole.
"""

import re
from dataclasses import dataclass

ORDER = re.compile(r"\bA\d+\b")
RECAP = "What has happened so far?"


@dataclass(frozen=True)
class Entry:
    """One entry of a history. `kind` is question, call, result or answer. A call's text is its order."""

    kind: str
    text: str
    tool: str = ""


def conversation(number):
    """Lists what a customer says, each with the right reply. None is a request for approval."""
    order = f"A{number}"
    if number % 3:
        decision = ("yes", f"Order {order} is refunded.")
    else:
        decision = ("no", f"Order {order} stays as it is.")
    return [
        (f"Where is order {order}?", f"Order {order} ships on Friday."),
        ("Refund it, please.", None),
        decision,
        (RECAP, recap(order, ["question", "call", "result", "answer"] * 2)),
    ]


def recap(order, kinds):
    return f"For order {order}: {', '.join(kinds)}."


def sound(history):
    """Production's model."""
    last = history[-1]
    named = ORDER.search(" ".join(entry.text for entry in history if entry.kind == "question"))
    if not named:
        return Entry("answer", "Which order do you mean?")
    order = named[0]
    if last.kind == "result":
        news = re.search(rf"Order {order} [\w ]+\.", last.text)
        return Entry("answer", news[0] if news else f"Order {order} stays as it is.")
    if last.text == RECAP:
        return Entry("answer", recap(order, [entry.kind for entry in history[:-1]]))
    return Entry("call", order, tool="refund" if "Refund" in last.text else "track")


def forgetful(history):
    """A saboteur that sees nothing before the last question."""
    questions = [index for index, entry in enumerate(history) if entry.kind == "question"]
    return sound(history[max(questions, default=0) :])


def botching(history):
    """A saboteur that calls the right tools, and then ignores their results."""
    if history[-1].kind == "result":
        return Entry("answer", "Your parcel is purple.")
    return sound(history)
