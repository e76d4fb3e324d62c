"""Learns whether a LangGraph candidate's threads keep the messages that they are given.

A thread that begins with production's history holds all that the candidate would have dropped from its own.
So a candidate that can carry on in its own thread does, until it has shown that it drops nothing.
"""

import hashlib
from collections.abc import Sequence

from shadow.conversations.case import TurnCase
from shadow.conversations.copies import Copy
from shadow.conversations.dialects.dialect import Exchange
from shadow.conversations.dialects.langgraph import LangGraph, held_message_ids
from shadow.conversations.entries import Held
from shadow.formats.agents.langchain_messages import read_all
from shadow.formats.values import fields


class Retention:
    """What one evaluator has seen of one candidate."""

    def __init__(self) -> None:
        self._has_kept = self._has_dropped = False

    def is_in_doubt(self, case: TurnCase) -> bool:
        """Returns whether production's history could hide that the candidate forgets."""
        return isinstance(case.dialect, LangGraph) and (self._has_dropped or not self._has_kept)

    def observe(self, case: TurnCase, copy: Copy, exchange: Exchange) -> Held | None:
        """Notes the candidate's exchange, before the copy has its receipt. Returns what its thread holds."""
        ids = held_message_ids(exchange) if isinstance(case.dialect, LangGraph) else None
        if ids is None:
            return None
        given = read_all(fields(exchange.body.get("input")).get("messages"))
        latest = max(copy.receipts.values(), key=lambda receipt: receipt.position, default=None)
        before = latest.held if latest else None
        if len(ids) < len(given) or (before and _held(ids[: before.count]) != before):
            self._has_dropped = True
        elif before and given:
            # A resumed run has no input, and so cannot show that input is added to the thread.
            self._has_kept = True
        return _held(ids)


def _held(ids: Sequence[str]) -> Held:
    return Held(len(ids), hashlib.sha256(repr(list(ids)).encode()).hexdigest())
