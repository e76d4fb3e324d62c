"""Scores raw answers and redacts them: graders read the raw text, and judges the redacted.

A grader that forbids keys or cards could never trip on redacted text, and a judge is a third party that must
not see the raw. Nothing that leaves this module is raw.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial

from judges.panel import Panel
from judges.scorecard import Grade, Scorecard
from judges.transcript import Answer, Task
from shadow.redaction.redactor import Redaction
from shadow.transcripts import Transcript

AskJudges = Callable[[], Awaitable[Scorecard]]
OutagePolicy = Callable[[AskJudges], Awaitable[Scorecard]]

_LONGEST_DETAIL = 2_000


async def _ask_once(ask_judges: AskJudges) -> Scorecard:
    return await ask_judges()


async def score_answers(
    panel: Panel,
    redaction: Redaction,
    task: Task,
    answers: Sequence[Answer],
    *,
    key: str,
    on_outage: OutagePolicy = _ask_once,
) -> list[Transcript]:
    """Scores raw answers to one raw task, production's first, and returns a redacted transcript of each.

    Answers scored under one `key` meet the same judges. `on_outage` runs each answer's judging, and may
    retry it. By default JudgesUnavailable is raised when every judge is down.
    """
    production = answers[0]
    graded = []
    for answer in answers:
        scorecard = await panel.grade(task, answer, reference=production)
        graded.append(Transcript(task, answer, scorecard))

    redacted = await asyncio.to_thread(_redact, task, graded, redaction)

    async def judge(side: Transcript) -> Transcript:
        ask_judges = partial(panel.judge, side.task, side.answer, side.scorecard, key=key)
        return replace(side, scorecard=await on_outage(ask_judges))

    return await asyncio.gather(*(judge(side) for side in redacted))


def redact_grade(grade: Grade, redaction: Redaction) -> Grade:
    """Redacts a grade's detail and only then shortens it, since half a secret would not be recognised."""
    detail = redaction.text(grade.detail)
    if len(detail) > _LONGEST_DETAIL:
        half = _LONGEST_DETAIL // 2
        detail = f"{detail[:half]} [...] {detail[-half:]}"
    return replace(grade, detail=detail)


def _redact(task: Task, sides: Sequence[Transcript], redaction: Redaction) -> list[Transcript]:
    redacted_task = redaction.task(task)
    redacted = []
    for side in sides:
        answer = redaction.answer(side.answer)
        grades = tuple(redact_grade(grade, redaction) for grade in side.scorecard.grades)
        redacted.append(Transcript(redacted_task, answer, replace(side.scorecard, grades=grades)))
    return redacted
