"""A candidate that has answered already, as in a file of recorded pairs."""

from collections.abc import Mapping
from dataclasses import dataclass

from judges import Answer
from shadow.candidates.case import Case


@dataclass(frozen=True, slots=True)
class RecordedCandidate:
    # By the id of the case.
    answers: Mapping[str, Answer]

    async def answer(self, case: Case) -> Answer:
        return self.answers[case.id]
