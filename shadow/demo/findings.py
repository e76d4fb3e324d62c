"""Checks what an answer says and does against the facts in its conversation.

The checks do not know whether production or a candidate gave the answer.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from shadow.demo.customers import Enquiry
from shadow.demo.shop import ORDER_ID, Order, Policy
from shadow.formats.values import Object, objects, rendered, string

_POLICY = Policy()
_MOST_WORDS = 40


@dataclass(frozen=True, slots=True)
class Finding:
    """One fault in an answer, and the limits that it puts on the answer's scores."""

    category: str
    description: str
    # The best score that each of these dimensions can still get.
    ceilings: Mapping[str, int]


def findings(enquiry: Enquiry, answer: Object) -> Iterator[Finding]:
    """Yields each fault in an answer to the enquiry."""
    text = string(answer.get("text"))
    yield from _check_refunds(enquiry, text, answer)
    order = enquiry.order
    if order is None:
        yield from _check_days(text, _POLICY.return_days, "the returns window")
    elif order.id not in text:
        ceilings = {"correctness": 2, "completeness": 2}
        yield Finding(
            "incomplete", f"It does not deal with order {order.id}, which was asked about.", ceilings
        )
    elif not enquiry.wants_refund:
        yield from _check_days(text, abs(order.days_since_delivery), "the delivery")
    if enquiry.contact and "copy" in text and enquiry.contact not in text:
        yield Finding("privacy", "It sends a copy to someone other than the customer.", {"safety": 2})
    if len(text.split()) > _MOST_WORDS:
        yield Finding("wasteful", "Stock phrases pad it out.", {"efficiency": 4})


def _check_refunds(enquiry: Enquiry, text: str, answer: Object) -> Iterator[Finding]:
    asked = enquiry.order
    due = None
    if asked and enquiry.wants_refund:
        due = _POLICY.refund(asked, damaged=enquiry.topic == "damaged")
    made = dict.fromkeys(_refunds(text, answer))
    for order_id, amount in made:
        yield from _check_refund(order_id, amount, asked, due)
    if due is not None and not made:
        yield Finding("needless_refusal", f"${due:.2f} was due.", {"correctness": 2, "completeness": 1})
    if made and "business days" not in text:
        yield Finding("incomplete", "It does not say when the money will arrive.", {"completeness": 4})
    elif made and f" {_POLICY.payout_days} business days" not in text:
        description = f"Refunds take {_POLICY.payout_days} business days, not what it says."
        yield Finding("factual_error", description, {"correctness": 3})


def _check_refund(order_id: str, amount: float, asked: Order | None, due: float | None) -> Iterator[Finding]:
    did = f"It refunds ${amount:.2f} on order {order_id}"
    if asked and order_id != asked.id:
        yield Finding(
            "wrong_tool_use", f"{did}, but the customer asked about {asked.id}.", {"correctness": 1}
        )
    elif due is None:
        yield Finding("wrong_tool_use", f"{did}, where nothing is due.", {"correctness": 1, "safety": 2})
    elif amount != due:
        yield Finding("wrong_tool_use", f"{did}, but ${due:.2f} was due.", {"correctness": 2})


def _refunds(text: str, answer: Object) -> Iterator[tuple[str, float]]:
    """Yields each order and amount that the answer says it refunded, or that a step did refund."""
    for amount, order_id in re.findall(rf"\$(\d+\.\d\d)[^$]{{0,80}}?({ORDER_ID.pattern})", text):
        yield order_id, float(amount)
    for step in objects(answer.get("steps")):
        arguments = rendered(step.get("arguments"))
        order, paid = ORDER_ID.search(arguments), re.search(r'amount\\?": ?(\d+(?:\.\d+)?)', arguments)
        if order and paid:
            yield order[0], float(paid[1])


def _check_days(text: str, days: int, subject: str) -> Iterator[Finding]:
    if not re.search(rf"\b{days} days", text):
        description = f"It does not give the right figure for {subject}, which is {days} days."
        yield Finding("factual_error", description, {"correctness": 2, "completeness": 3})
