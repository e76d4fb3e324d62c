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

# A fact is an id, an amount or a date. Unlike words, those stay the same when an answer is reworded.
_FACT = re.compile(r"\w+(?:[.,:/-]\w+)*")
_MOST_FACTS = 50
_MOST_QUOTED = 1000


async def distinguishing_grader(task: Task, bad: Answer, sound: Sequence[Answer]) -> GraderSettings | None:
    """Returns the least strict grader that fails `bad` and passes all of `sound`, or None.

    Each guess is tried on the answers themselves. The first of `sound` serves as the reference.
    """
    if not sound:
        return None
    reference = _as_sent(sound[0])
    for settings in _guesses(task, bad, sound):
        grader = Grader(settings)
        passes = []
        for answer in (bad, *sound):
            grade = await grader.grade(task, _as_sent(answer), reference)
            passes.append(grade is not None and grade.credit == 1)
        bad_passes, *sound_pass = passes
        if all(sound_pass) and not bad_passes:
            return settings
    return None


def assertion_against(bad: Transcript) -> AssertionGrader:
    """Makes an assertion that has a judge look for the same faults, for when no check in code will do."""
    card = bad.scorecard
    faults = []
    for judgement in card.judgements:
        faults += [issue.description for issue in judgement.issues]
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
    """Drops an agent's own steps. They are not in its response, so a suite's graders may never see them."""
    return Answer(answer.text, answer.outcome, answer.tool_calls)


def _guesses(task: Task, bad: Answer, sound: Sequence[Answer]) -> Iterator[GraderSettings]:
    """Yields graders that might separate the bad answer from the sound ones, the least strict first."""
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
    sources = [turn.text for turn in task.turns] + [step.result for step in best.steps]
    known = _facts(" ".join(sources))
    right, wrong = _facts(best.text), _facts(bad.text)
    omitted = sorted((right & known) - wrong, key=lambda fact: (fact not in asked, -len(fact), fact))
    for fact in omitted[:_MOST_FACTS]:
        yield PatternGrader(name=f"mentions {fact}", pattern=rf"\b{re.escape(fact)}\b")
    unwanted = sorted(wrong - right - asked, key=lambda fact: (-len(fact), fact))
    for fact in unwanted[:_MOST_FACTS]:
        yield PatternGrader(
            name=f"does not mention {fact}", pattern=rf"\b{re.escape(fact)}\b", expect="absent"
        )


def _facts(text: str) -> set[str]:
    return {word for word in _FACT.findall(without_hashes(text)) if len(word) > 1 and re.search(r"\d", word)}
