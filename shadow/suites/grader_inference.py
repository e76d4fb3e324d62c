"""Finds a grader that a bad answer fails and that every sound answer to the same task passes."""

import re
from collections.abc import Iterator, Sequence

from judges import (
    AgreementGrader,
    Answer,
    Grader,
    GraderKind,
    GraderSettings,
    PatternGrader,
    Task,
    ToolGrader,
)
from shadow.storage.transcripts import Transcript
from shadow.suites.duplicates import without_hashes
from shadow.suites.suite import AssertionGrader

# Ids, amounts and dates stay the same in another wording of an answer, and words do not.
_FACT = re.compile(r"\w+(?:[.,:/-]\w+)*")
_MOST_FACTS = 50
_MOST_QUOTED = 1000


async def telling_grader(task: Task, bad: Answer, sound: Sequence[Answer]) -> GraderSettings | None:
    """The least strict check that does it, tried on the answers themselves."""
    for settings in _guesses(task, bad, sound) if sound else ():
        grader = Grader(settings)
        grades = [await grader.grade(task, _as_sent(each), _as_sent(sound[0])) for each in (bad, *sound)]
        bad_passes, *sound_pass = (grade is not None and grade.credit == 1 for grade in grades)
        if all(sound_pass) and not bad_passes:
            return settings
    return None


def assertion_against(bad: Transcript) -> AssertionGrader:
    """Where no check in code will do: what was found wrong, for a judge to look for again."""
    card = bad.scorecard
    faults = [issue.description for judgement in card.judgements for issue in judgement.issues]
    for grade in card.grades:
        if grade.failed and grade.kind is not GraderKind.PARTIAL:
            faults.append(f"{grade.grader}: {grade.detail}")
    that = "The answer does what the user asked"
    if faults:
        that += f", and has none of these faults: {' '.join(dict.fromkeys(faults))[:_MOST_QUOTED]}"
    elif bad.answer.text:
        that += f", and does it better than this answer, which fell short: {bad.answer.text[:_MOST_QUOTED]}"
    return AssertionGrader(type="assertion", name="fault is gone", that=that)


def _as_sent(answer: Answer) -> Answer:
    """An agent's own steps are not in its response, so a suite's graders may never see them."""
    return Answer(answer.text, answer.outcome, answer.tool_calls)


def _guesses(task: Task, bad: Answer, sound: Sequence[Answer]) -> Iterator[GraderSettings]:
    best = sound[0]
    for call in best.tool_calls:
        yield ToolGrader(name=f"calls {call.name}", tool=call.name or "*")
    for call in bad.tool_calls:
        yield ToolGrader(name=f"does not call {call.name}", tool=call.name or "*", expect="forbidden")
    if best.tool_calls:
        yield AgreementGrader(name="calls as the reference does")
    if bad.outcome.failed:
        yield PatternGrader(name="answers", pattern=r"\S")
    asked = _facts(next((turn.text for turn in reversed(task.turns) if turn.role == "user"), ""))
    known = _facts(" ".join([*(turn.text for turn in task.turns), *(step.result for step in best.steps)]))
    right, wrong = _facts(best.text), _facts(bad.text)
    for fact in sorted(right & known - wrong, key=lambda f: (f not in asked, -len(f), f))[:_MOST_FACTS]:
        yield PatternGrader(name=f"mentions {fact}", pattern=rf"\b{re.escape(fact)}\b")
    for fact in sorted(wrong - right - asked, key=lambda f: (-len(f), f))[:_MOST_FACTS]:
        yield PatternGrader(
            name=f"does not mention {fact}", pattern=rf"\b{re.escape(fact)}\b", expect="absent"
        )


def _facts(text: str) -> set[str]:
    return {word for word in _FACT.findall(without_hashes(text)) if len(word) > 1 and re.search(r"\d", word)}
