"""A task's own graders and the config's panel, added up into one scorecard."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from judges import (
    Answer,
    Grade,
    Grader,
    GraderKind,
    GraderSettings,
    JsonSchemaGrader,
    PythonGrader,
    all_pass,
    excerpt,
)
from shadow.candidates.case import Case
from shadow.config import Config
from shadow.core.errors import UserError
from shadow.evaluation.evaluator import Evaluator
from shadow.formats.redaction.redactor import Redaction, Redactor
from shadow.storage.transcripts import Transcript
from shadow.suites import outcomes
from shadow.suites.assertions import Assertions
from shadow.suites.outcomes import Snapshot
from shadow.suites.suite import AssertionGrader, Kind, OutcomeGrader, SuiteTask, UntouchedGrader
from shadow.suites.workspace import Workspace

_AGENT = "agent"


class Grading:
    """Building one reads the graders' files, raising UserError for a bad one, and calls no model."""

    def __init__(self, config: Config, tasks: Sequence[SuiteTask], folder: Path) -> None:
        self.panel = config.build_panel()
        self.redactor = Redactor(config.redaction, config.candidate_secrets)
        self._evaluator = Evaluator(self.panel, self.redactor)
        self._limit = config.panel.transcript_limit
        self._assertions = Assertions(config.judges, self.panel.weights.overall(self.panel.dimensions))
        self._graders = {task.id: _in_code(task, folder) for task in tasks}

    async def before(self, task: SuiteTask, space: Workspace) -> dict[int, Snapshot]:
        """What must stay untouched, by the grader's place in the task."""
        found = {}
        for place, grader in enumerate(task.graders):
            if isinstance(grader, UntouchedGrader):
                found[place] = await asyncio.to_thread(outcomes.snapshot, grader, space.folder)
                if not found[place]:
                    raise UserError(
                        f"graders[{place}].paths: no file matches. Check them against the set-up."
                    )
        return found

    async def outcome(self, task: SuiteTask, space: Workspace, before: Mapping[int, Snapshot]) -> list[Grade]:
        """Commands go last, since they may change the folder."""
        graders = [
            (place, each) for place, each in enumerate(task.graders) if isinstance(each, OutcomeGrader)
        ]
        return [
            Grade(each.name, each.kind, *await outcomes.check(each, space, before.get(place, {})))
            for place, each in sorted(graders, key=lambda entry: entry[1].type == "command")
        ]

    async def own(self, task: SuiteTask, answer: Answer, redaction: Redaction) -> list[Grade]:
        """Checks in code read the answer as it is, and judges read it redacted."""
        grades = []
        reference = task.reference.answer if task.reference else answer
        for grader in self._graders[task.id]:
            settings = grader.settings
            if grade := await grader.grade(task.asked, answer, reference):
                grades.append(grade)
            elif not answer.outcome.failed and settings.kind is not GraderKind.HARD_FAIL:
                grades.append(
                    Grade(settings.name, settings.kind, 0.0, "it called a tool instead of answering")
                )
        assertions = [each for each in task.graders if isinstance(each, AssertionGrader)]
        if assertions and not answer.outcome.failed:
            shown = excerpt(redaction.task(task.asked), redaction.answer(answer), self._limit)
            for each in assertions:
                finding = await self._assertions.check(redaction.text(each.that), shown)
                grades.append(Grade(each.name, each.kind, *finding))
        return grades

    async def score(self, task: SuiteTask, answer: Answer, outcome: Sequence[Grade], key: str) -> Transcript:
        """Scores one trial, and returns it redacted. Raises JudgesUnavailable."""
        redaction = self.redactor.begin()
        own = [*outcome, *await self.own(task, answer, redaction)]
        case = Case(key, task.asked, production=None)
        evaluation = await self._evaluator.score(case, {_AGENT: answer}, own, redaction=redaction)
        scored = evaluation.pairs[_AGENT].candidate
        # In a suite, a hard fail also fails the trial.
        must_pass = [grade for grade in scored.scorecard.grades if grade.kind is not GraderKind.PARTIAL]
        review = scored.scorecard.review
        if task.kind is Kind.ADVERSARIAL:
            review += ("adversarial",)
        success = False if answer.outcome.failed else all_pass(must_pass)
        scorecard = replace(scored.scorecard, success=success, review=review)
        return replace(scored, scorecard=scorecard)


def _in_code(task: SuiteTask, folder: Path) -> list[Grader]:
    try:
        return [
            Grader(_beside(each, folder))
            for each in task.graders
            if not isinstance(each, OutcomeGrader | AssertionGrader)
        ]
    except ValueError as error:
        raise UserError(f"task {task.id}: {error}") from None


def _beside(grader: GraderSettings, folder: Path) -> GraderSettings:
    """A suite names its files from its own folder."""
    if isinstance(grader, JsonSchemaGrader) and isinstance(grader.json_schema, Path):
        return grader.model_copy(update={"json_schema": folder / grader.json_schema})
    if isinstance(grader, PythonGrader) and ".py:" in grader.function:
        return grader.model_copy(update={"function": str(folder / grader.function)})
    return grader
