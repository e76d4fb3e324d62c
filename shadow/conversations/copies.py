"""Works out what a candidate's server holds of a conversation, and what to send it next.

A *copy* is one conversation on that server. A turn cannot be taken back, so a copy that may or may not have
got one is abandoned, and another is made.
"""

import json
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field

from judges import Answer
from shadow.conversations.case import TurnCase
from shadow.conversations.dialects.dialect import Seed
from shadow.conversations.entries import Claim, Entry, Parting, ProductionTurn, Receipt
from shadow.conversations.history import is_same

# The most earlier turns that are sent to bring a copy up to date. Each is a whole run of the agent.
MAX_CATCH_UP = 100


@dataclass(slots=True)
class Copy:
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    # The turns that it has taken, by sample.
    receipts: dict[str, Receipt] = field(default_factory=dict)
    # The ids of the claims of which nothing more is known.
    open_claims: set[str] = field(default_factory=set)

    def answers(self) -> dict[str, Answer]:
        return {sample: receipt.answer for sample, receipt in self.receipts.items() if receipt.answer}


@dataclass(frozen=True, slots=True)
class Plan:
    """Send the turns from `start` on to this copy. A `seed` gives a new copy the history before them."""

    copy: Copy
    start: int
    seed: Seed | None = None


class Copies:
    """One candidate's copies of one conversation, as the journal has them."""

    def __init__(self, entries: Sequence[Entry], candidate: str) -> None:
        receipts = {entry.claim: entry for entry in entries if isinstance(entry, Receipt)}
        self.by_id: dict[str, Copy] = {}
        self.partings: set[str] = set()
        for entry in entries:
            if isinstance(entry, Parting) and entry.candidate == candidate:
                self.partings.add(entry.sample)
            elif isinstance(entry, Claim) and entry.candidate == candidate:
                if entry.copy not in self.by_id:
                    self.by_id[entry.copy] = Copy(entry.copy)
                copy, receipt = self.by_id[entry.copy], receipts.get(entry.id)
                if receipt is None:
                    copy.open_claims.add(entry.id)
                elif receipt.answer:
                    copy.receipts[entry.sample] = receipt

    def that_answered(self, sample: str) -> Copy | None:
        return next((copy for copy in self.by_id.values() if sample in copy.receipts), None)

    def answer_to(self, sample: str) -> Answer | None:
        copy = self.that_answered(sample)
        return copy.receipts[sample].answer if copy else None

    def abandoned(self) -> int:
        return sum(bool(copy.open_claims) for copy in self.by_id.values())

    def plan(self, case: TurnCase, *, may_seed: bool, carries_on: bool) -> Plan | None:
        """Finds the shortest way to the state in which the case's turn can be sent, or returns None.

        With `carries_on`, a copy that is ready is used even if it said something else than production.
        """
        turns = case.turns
        ready = self._ready_for(turns)
        for start in range(len(turns) - 1, max(len(turns) - 2 - MAX_CATCH_UP, -1), -1):
            turn = turns[start]
            if not turn.message:
                return None
            copy = None if turn.follows_gap else ready.get(start)
            if copy and (carries_on or not may_seed or _agrees(copy, turns[start - 1])):
                return Plan(copy, start)
            if turn.is_first:
                initial = Seed(json.loads(turn.initial), is_exact=False) if turn.initial else None
                return Plan(Copy(), start, initial)
            seed = case.dialect.seed(turns[: start + 1]) if may_seed and not turn.resumes else None
            # The user's turn answers what production said, so a copy that said something else is second best.
            if seed and (seed.is_exact or copy is None):
                return Plan(Copy(), start, seed)
            if copy:
                return Plan(copy, start)
            if turn.follows_gap:
                return None
        return None

    def _ready_for(self, turns: Sequence[ProductionTurn]) -> dict[int, Copy]:
        """Returns the copies whose state is certain, each by the index of the turn that it is to get next."""
        index_of = {turn.sample: index for index, turn in enumerate(turns)}
        ready = {}
        for copy in self.by_id.values():
            if copy.receipts and not copy.open_claims:
                latest = max(copy.receipts.values(), key=lambda receipt: receipt.position)
                if latest.sample in index_of:
                    ready[index_of[latest.sample] + 1] = copy
        return ready


def _agrees(copy: Copy, turn: ProductionTurn) -> bool:
    answer = copy.receipts[turn.sample].answer
    return answer is not None and is_same(turn.answer, answer)
