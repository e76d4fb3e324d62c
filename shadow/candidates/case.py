"""What a candidate is asked, and what every kind of candidate can do."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Protocol

from judges import Answer, Task
from sampler import Request, Sample
from shadow.core.skips import Skip
from shadow.tools.recording import Recording


@dataclass(frozen=True, slots=True)
class Case:
    """A task with production's answer, from any source. Its text may be raw, but its labels are redacted."""

    id: str
    task: Task
    # A suite's tasks have none.
    production: Answer | None
    # A file of recorded pairs has none.
    request: Request | None = None
    captured_at: float = 0.0
    session: str = ""
    # Where it stands in a conversation that has no session key: an encoded `stats.Thread`.
    thread: str = ""
    slices: Mapping[str, str] = field(default_factory=dict)
    recording: Recording = ()
    # The exchange as the proxy captured it, for a case from live traffic.
    sample: Sample | None = None
    # Whether the candidate would remember a first sending, so that there must be no second.
    once: bool = False

    def labels(self) -> "Labels":
        return Labels(self.id, self.captured_at, self.session, self.thread, self.slices)


@dataclass(frozen=True, slots=True)
class Labels:
    """All of a case that is not text, and so may be kept once it has been scored."""

    id: str
    captured_at: float = 0.0
    session: str = ""
    thread: str = ""
    slices: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True, kw_only=True)
class AnswerInContext(Answer):
    """An answer from a conversation of the candidate's own, whose history is not production's."""

    task: Task

    @classmethod
    def of(cls, answer: Answer, task: Task) -> "AnswerInContext":
        return cls(**_parts(answer), task=task)

    def alone(self) -> Answer:
        return Answer(**_parts(self))


def _parts(answer: Answer) -> dict[str, Any]:
    return {part.name: getattr(answer, part.name) for part in fields(Answer)}


class Candidate(Protocol):
    async def answer(self, case: Case) -> Answer | Skip:
        """Returns the candidate's answer, which may be a failure, or the reason why there is none."""
