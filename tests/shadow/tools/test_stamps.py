"""Writes that differ only in their stamps are the same write, and no others are."""

from datetime import UTC, datetime

import pytest

from shadow.tools.stamps import Stamps

THEN, NOW = 1_800_000_007.25, 1_800_000_607.5
FIRST, SECOND, GIVEN = (f"{letter * 8}-1111-4222-8333-444444444444" for letter in "abc")


def iso(seconds):
    return datetime.fromtimestamp(seconds, UTC).replace(tzinfo=None).isoformat()


@pytest.mark.parametrize(
    ("production", "candidate", "are_same"),
    [
        ({"at": iso(THEN)}, {"at": iso(NOW - 2)}, True),
        ({"events": [{"local": iso(THEN - 7200)}]}, {"events": [{"local": iso(NOW - 7200)}]}, True),
        ({"ms": int(THEN * 1000), "s": str(int(THEN))}, {"ms": int(NOW * 1000), "s": str(int(NOW))}, True),
        ({"order": 1, "metadata[request_id]": FIRST}, {"order": 1, "metadata[request_id]": SECOND}, True),
        ({"at": iso(THEN), "amount": 5}, {"at": iso(NOW), "amount": 50}, False),
        ({"at": iso(THEN)}, {"at": iso(NOW), "force": True}, False),
        ({"expires": iso(THEN + 3600)}, {"expires": iso(NOW + 60)}, False),
        ({"starts": iso(1_800_000_000)}, {"starts": iso(1_800_000_600)}, False),
        ({"account": 1_500_000_001}, {"account": 1_500_000_601}, False),
        ({"amount": 5, "order_id": FIRST}, {"amount": 5, "order_id": SECOND}, False),
        ({"amount": 5, "request_id": GIVEN}, {"amount": 5, "request_id": SECOND}, False),
        ({"amount": 5, "trace_id": FIRST}, {"amount": 5, "trace_id": SECOND}, False),
        ({"request_id": FIRST}, {"request_id": SECOND}, False),
    ],
)
def test_only_stamps_may_differ(production, candidate, are_same):
    stamps = Stamps("POST /traces/{trace_id}", THEN, NOW, results=f"Request {GIVEN} is open.")
    assert stamps.are_all_that_differ(production, candidate) == are_same
