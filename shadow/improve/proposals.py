"""Words the request for a new prompt, from redacted text alone, and reads the reply."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from jinja2 import StrictUndefined, Template

from judges import excerpt
from shadow.improve.examples import Example
from shadow.improve.seed import variables_in
from shadow.storage.transcripts import Transcript

_TEMPLATE: Template = Template(
    (Path(__file__).parent / "proposer.md.j2").read_text(encoding="utf-8"),
    trim_blocks=True,
    undefined=StrictUndefined,
)
LONGEST_TRANSCRIPT, _LONGEST_FEEDBACK = 6000, 1000
# It reaches to the last fence of the same length, since a prompt may hold fenced blocks of its own.
_FENCED = re.compile(r"(`{3,})(?:[\w-]*[ \t]*\r?\n)?(.*)\1", re.DOTALL)


@dataclass(frozen=True, slots=True)
class Lesson:
    """One redacted answer, as the proposer is shown it."""

    merit: float
    transcript: str
    feedback: tuple[str, ...]

    @classmethod
    def of(cls, example: Example, attempt: Transcript, merit: float) -> "Lesson":
        lines = [*_feedback_on(attempt), *example.feedback.notes]
        feedback = [" ".join(line.split())[:_LONGEST_FEEDBACK].replace("</", "<\\/") for line in lines]
        return cls(merit, excerpt(attempt.task, attempt.answer, LONGEST_TRANSCRIPT).text, tuple(feedback))


def request_for(
    prompt: str, lessons: Sequence[Lesson], focus: str | None, max_length: int, rejection: str
) -> str:
    """Words the request. `rejection` says what was wrong with the last proposal, if anything was."""
    return _TEMPLATE.render(
        prompt=prompt,
        lessons=lessons,
        variables=sorted(variables_in(prompt)),
        focus=focus,
        max_length=max_length,
        rejection=rejection,
    )


def proposal_in(reply: str) -> str:
    """Returns the reply's fenced block, or all of it if it has none."""
    visible = reply.rpartition("</think>")[2].encode(errors="replace").decode()
    block = _FENCED.search(visible)
    return (block[2] if block else visible).strip()


def _feedback_on(attempt: Transcript) -> Iterator[str]:
    for grade in attempt.scorecard.grades:
        if grade.failed:
            yield f"The check {grade.grader} failed: {grade.detail}"
    for judgement in attempt.scorecard.judgements:
        if judgement.reasoning:
            yield f"A judge explains: {judgement.reasoning}"
        for issue in judgement.issues:
            yield f"A judge found an issue ({issue.category}): {issue.description}"
