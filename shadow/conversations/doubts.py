"""Decides what counts of a conversation that may have begun before Shadow watched.

Leaving one out because its answer was bad would flatter a bad candidate. So whether it is replayed is decided
before its answer is known, and an answer that hidden history could explain becomes a loss: the worst result
for a promotion, and no evidence for a block.
"""

from collections import deque

from judges import Answer
from shadow.conversations.case import TurnCase, began_earlier
from shadow.conversations.copies import Copies
from shadow.conversations.entries import ProductionTurn
from shadow.conversations.history import is_same, since_last_start
from shadow.core.skips import Skip, SkipReason

# After this many losses, a candidate is sent no more doubtful conversations until the doubt has passed.
_MAX_LOSSES = 3


class Doubts:
    """One candidate's recent losses to doubt."""

    def __init__(self) -> None:
        # For each loss, the time until which new conversations were in doubt.
        self._losses: deque[float] = deque(maxlen=_MAX_LOSSES)

    def admit(self, case: TurnCase, copies: Copies) -> None:
        """Raises Skip if the turn is to be left out."""
        opening = since_last_start(case.turns)[0]
        if not opening.doubted_until:
            return
        if opening.sample == case.id:
            is_admitted = bool(copies.that_answered(case.id)) or self._losses_near(opening) < _MAX_LOSSES
        else:
            answer = copies.answer_to(opening.sample)
            is_admitted = answer is not None and _confirms(opening.answer, answer)
        if not is_admitted:
            raise began_earlier(is_certain=False)

    def check(self, case: TurnCase, copies: Copies, answer: Answer) -> None:
        """Raises Skip if history that Shadow never saw could explain the answer."""
        opening = since_last_start(case.turns)[0]
        if not opening.doubted_until:
            return
        if opening.sample == case.id:
            if _confirms(opening.answer, answer):
                return
            self._losses.append(opening.doubted_until)
        else:
            # Where older conversations are about, one may have opened with a turn that needed no history.
            first_answer = copies.answer_to(opening.sample)
            is_counted = first_answer is not None and _read_as_much(opening.answer, first_answer)
            if is_counted or not self._losses_near(opening) or is_same(case.turns[-1].answer, answer):
                return
        raise Skip(
            SkipReason.CANDIDATE_UNCONFIRMED,
            "its conversation may have begun before Shadow, which would explain why the candidate's answer "
            "is not production's. This ends once Shadow has watched for gate.session_idle.",
        )

    def _losses_near(self, opening: ProductionTurn) -> int:
        return sum(until >= opening.at for until in self._losses)


def _confirms(production: Answer, candidate: Answer) -> bool:
    """Returns whether the answers to a first turn show that production had no more history."""
    if production.input_tokens and candidate.input_tokens:
        return _read_as_much(production, candidate)
    return is_same(production, candidate)


def _read_as_much(production: Answer, candidate: Answer) -> bool:
    """Compares the input tokens, which each further step adds to as history does."""
    if not (production.input_tokens and candidate.input_tokens):
        return False
    return candidate.input_tokens >= production.input_tokens and len(candidate.steps) <= len(production.steps)
