"""Asks candidates and scores their answers, alike for live traffic, `compare`, `replay` and suites.

Graders read the raw text, since one that forbids keys or cards could never trip on redacted text. Judges are
a third party, and read only the redacted. Nothing that leaves this module is raw.
"""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Protocol, TypeVar

from judges import Answer, Grade, Panel, Preference, Reuse, Task, Usage, add_up
from shadow.candidates.case import AnswerInContext, Candidate, Case
from shadow.core.skips import Skip, SkipReason
from shadow.evaluation.judging import first_alike, is_same_answer, judge_distinct
from shadow.evaluation.prober import Prober
from shadow.evaluation.results import Evaluation, ScoredPair
from shadow.formats.redaction.redactor import Redaction, Redactor
from shadow.storage.transcripts import Transcript

T = TypeVar("T")

# By candidate's name.
Answers = Mapping[str, Answer | Skip]

_LONGEST_DETAIL = 2_000


class OutagePolicy(Protocol):
    """Runs a call to the judges, and decides what happens while they are all down."""

    def __call__(self, ask_judges: Callable[[], Awaitable[T]], /) -> Awaitable[T]: ...


class AskControl(Protocol):
    """Gives the answer of the control that stands beside this candidate, or None if there is none."""

    def __call__(self, case: Case, candidate: str, /) -> Awaitable[Answer | None]: ...


def _fail(ask_judges: Callable[[], Awaitable[T]], /) -> Awaitable[T]:
    return ask_judges()


class Evaluator:
    """Asking and scoring are two calls, because only the asking must keep a session's order."""

    def __init__(
        self, panel: Panel, redactor: Redactor, on_outage: OutagePolicy = _fail, prober: Prober | None = None
    ) -> None:
        self.panel = panel
        self.redactor = redactor
        self.prober = prober or Prober(panel)
        self._on_outage = on_outage

    async def ask(self, case: Case, candidates: Mapping[str, Candidate]) -> Answers:
        if case.sample and case.sample.agent_run:
            # A trace holds neither the agent's own request, nor results that could answer its tool calls.
            return dict.fromkeys(candidates, Skip(SkipReason.AGENT_RUN))
        answers = await asyncio.gather(*(candidate.answer(case) for candidate in candidates.values()))
        return dict(zip(candidates, answers, strict=True))

    async def score(
        self,
        case: Case,
        answers: Answers,
        extra: Sequence[Grade] = (),
        *,
        redaction: Redaction | None = None,
        scored_production: Transcript | None = None,
        ask_control: AskControl | None = None,
        unjudged: Collection[str] = (),
        judge_production: bool = True,
    ) -> Evaluation:
        """Grades, redacts and judges production's answer and the candidates'.

        `extra` are grades that the caller gave the candidates' answers. For an answer that comes late, pass
        the `redaction` and the `scored_production` of the first time. The `unjudged` candidates are only
        graded. By default this raises JudgesUnavailable while every judge is down.
        """
        answered = {name: answer for name, answer in answers.items() if isinstance(answer, Answer)}
        controls = await _ask_controls(case, list(answered), ask_control) if ask_control else {}
        sides = [await self._grade(case, case.production, ())] if case.production else []
        for answer in (*answered.values(), *controls.values()):
            sides.append(await self._grade(case, answer, extra))
        sides = await asyncio.to_thread(_redact, case.task, sides, redaction or self.redactor.begin())
        known = [scored_production] if scored_production else []
        is_wanted = [judge_production] if case.production and not known else []
        is_wanted += [name not in unjudged for name in (*answered, *controls)]
        sides = known + await self._judge_wanted(case, known, sides[len(known) :], is_wanted)

        production = sides.pop(0) if case.production else None
        if production and not scored_production:
            await self.prober.offer(production, case.id)
        candidates = dict(zip(answered, sides, strict=False))
        scored_controls = dict(zip(controls, sides[len(answered) :], strict=True))
        rivals = {name: side for name, side in candidates.items() if name not in unjudged}
        wins, comparing = await self._wins(case, production, rivals)
        pairs = {}
        for name, candidate in candidates.items():
            pairs[name] = ScoredPair(
                production,
                candidate,
                identical=case.production is not None and is_same_answer(case.production, answered[name]),
                win=wins.get(name),
                rebuilt=case.sample is not None and case.sample.rebuilt,
                control=scored_controls.get(name),
                comparing=comparing if name in rivals else Usage(),
            )
        skips = {name: skip for name, skip in answers.items() if isinstance(skip, Skip)}
        return Evaluation(case.labels(), production, pairs, skips, frozenset(unjudged))

    async def _grade(self, case: Case, answer: Answer, extra: Sequence[Grade]) -> Transcript:
        task = case.task
        if isinstance(answer, AnswerInContext):
            task, answer = answer.task, answer.alone()
        graded = await self.panel.grade(task, answer, reference=case.production)
        return Transcript(task, answer, add_up([*extra, *graded.grades]), has_own_task=task is not case.task)

    async def _judge_wanted(
        self, case: Case, known: Sequence[Transcript], sides: Sequence[Transcript], is_wanted: Sequence[bool]
    ) -> list[Transcript]:
        """Returns the sides, with scores for those that are wanted. `known` were judged earlier."""
        wanted, judge = list(compress(sides, is_wanted)), partial(self._judge, case)
        judged = iter(await judge_distinct(known, wanted, judge, has_later_turns=bool(case.session)))
        return [next(judged) if wants else side for side, wants in zip(sides, is_wanted, strict=True)]

    async def _judge(self, case: Case, side: Transcript, reuse: Reuse) -> Transcript:
        # Answers that are judged under one key meet the same judges.
        ask = partial(self.panel.judge, side.task, side.answer, side.scorecard, key=case.id, reuse=reuse)
        return replace(side, scorecard=await self._on_outage(ask))

    async def _wins(
        self, case: Case, production: Transcript | None, candidates: Mapping[str, Transcript]
    ) -> tuple[dict[str, float | None], Usage]:
        """Returns each candidate's win against production, and what finding them all took."""
        if not (production and self.panel.compares):
            return {}, Usage()
        sides = [production, *(replace(side, task=production.task) for side in candidates.values())]
        sources = first_alike(sides)
        distinct = sorted(set(sources))
        answers = [sides[position].answer for position in distinct]
        preference = await self._on_outage(partial(self.panel.compare, production.task, answers, key=case.id))
        preference = preference or Preference(())
        # Production's own answer ties with it.
        wins = dict(zip(distinct, (0.5, *preference.wins), strict=True))
        by_name = {name: wins[source] for name, source in zip(candidates, sources[1:], strict=True)}
        return by_name, sum(preference.usage, Usage())


async def _ask_controls(case: Case, candidates: Sequence[str], ask_control: AskControl) -> dict[str, Answer]:
    answers = await asyncio.gather(*(ask_control(case, name) for name in candidates))
    return {name: answer for name, answer in zip(candidates, answers, strict=True) if answer}


def _redact(task: Task, sides: Sequence[Transcript], redaction: Redaction) -> list[Transcript]:
    redacted_task = redaction.task(task)
    redacted = []
    for side in sides:
        answer = redaction.answer(side.answer)
        grades = tuple(redact_grade(grade, redaction) for grade in side.scorecard.grades)
        sides_task = redaction.task(side.task) if side.has_own_task else redacted_task
        scorecard = replace(side.scorecard, grades=grades)
        redacted.append(replace(side, task=sides_task, answer=answer, scorecard=scorecard))
    return redacted


def redact_grade(grade: Grade, redaction: Redaction) -> Grade:
    """Redacts a grade's detail and only then shortens it, since half a secret would not be recognised."""
    detail = redaction.text(grade.detail)
    if len(detail) > _LONGEST_DETAIL:
        half = _LONGEST_DETAIL // 2
        detail = f"{detail[:half]} [...] {detail[-half:]}"
    return replace(grade, detail=detail)
