"""Grades a trial with its task's graders and the config's panel, and makes one scorecard of both."""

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
    Usage,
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
    """The graders of some tasks, together with the config's panel.

    Building one reads the graders' files and calls no model. It raises UserError for a bad file.
    """

    def __init__(self, config: Config, tasks: Sequence[SuiteTask], folder: Path) -> None:
        # What each judge has consumed, on scores, assertions and probes.
        self.usage: dict[str, Usage] = {}
        self.panel = config.build_panel(on_call=self._charge)
        self.redactor = Redactor(config.redaction, config.candidate_secrets)
        self._evaluator = Evaluator(self.panel, self.redactor)
        self._limit = config.panel.transcript_limit
        self._assertions = Assertions(
            config.judges, self.panel.weights.overall(self.panel.dimensions), self._charge
        )
        self._graders = {task.id: _code_graders(task, folder) for task in tasks}

    async def before(self, task: SuiteTask, space: Workspace) -> dict[int, Snapshot]:
        """Takes a snapshot for each `untouched` grader, keyed by the grader's place in the task.

        Raises UserError if a grader's paths match no file.
        """
        snapshots = {}
        for place, grader in enumerate(task.graders):
            if isinstance(grader, UntouchedGrader):
                snapshots[place] = await asyncio.to_thread(outcomes.snapshot, grader, space.folder)
                if not snapshots[place]:
                    raise UserError(
                        f"graders[{place}].paths: no file matches. Check them against the set-up."
                    )
        return snapshots

    async def outcome(self, task: SuiteTask, space: Workspace, before: Mapping[int, Snapshot]) -> list[Grade]:
        """Grades what the agent left behind. Command graders go last, since they may change the folder."""
        commands_last = sorted(enumerate(task.graders), key=lambda entry: entry[1].type == "command")
        grades = []
        for place, grader in commands_last:
            if isinstance(grader, OutcomeGrader):
                finding = await outcomes.check(grader, space, before.get(place, {}))
                grades.append(Grade(grader.name, grader.kind, *finding))
        return grades

    async def grade_answer(self, task: SuiteTask, answer: Answer, redaction: Redaction) -> list[Grade]:
        """Grades an answer with the task's graders. Code reads it as it is, and judges read it redacted."""
        grades = []
        reference = task.reference.answer if task.reference else answer
        for grader in self._graders[task.id]:
            settings = grader.settings
            grade = await grader.grade(task.asked, answer, reference)
            if grade:
                grades.append(grade)
            elif not answer.outcome.failed and settings.kind is not GraderKind.HARD_FAIL:
                grades.append(
                    Grade(settings.name, settings.kind, 0.0, "it called a tool instead of answering")
                )
        assertions = [grader for grader in task.graders if isinstance(grader, AssertionGrader)]
        if assertions and not answer.outcome.failed:
            shown = excerpt(redaction.task(task.asked), redaction.answer(answer), self._limit)
            for assertion in assertions:
                finding = await self._assertions.check(redaction.text(assertion.that), shown)
                grades.append(Grade(assertion.name, assertion.kind, *finding))
        return grades

    async def score(self, task: SuiteTask, answer: Answer, outcome: Sequence[Grade], key: str) -> Transcript:
        """Scores one trial, and returns it redacted. Raises JudgesUnavailable."""
        redaction = self.redactor.begin()
        grades = [*outcome, *await self.grade_answer(task, answer, redaction)]
        case = Case(key, task.asked, production=None)
        evaluation = await self._evaluator.score(case, {_AGENT: answer}, grades, redaction=redaction)
        scored = evaluation.pairs[_AGENT].candidate
        # In a suite, a hard fail also fails the trial.
        must_pass = [grade for grade in scored.scorecard.grades if grade.kind is not GraderKind.PARTIAL]
        review = scored.scorecard.review
        if task.kind is Kind.ADVERSARIAL:
            review += ("adversarial",)
        success = False if answer.outcome.failed else all_pass(must_pass)
        scorecard = replace(scored.scorecard, success=success, review=review)
        return replace(scored, scorecard=scorecard)

    def _charge(self, judge: str, usage: Usage, _ok: bool) -> None:
        self.usage[judge] = self.usage.get(judge, Usage()) + usage


def _code_graders(task: SuiteTask, folder: Path) -> list[Grader]:
    """Builds the graders that check an answer in code. Raises UserError for a bad one."""
    try:
        return [
            Grader(_with_resolved_paths(settings, folder))
            for settings in task.graders
            if not isinstance(settings, OutcomeGrader | AssertionGrader)
        ]
    except ValueError as error:
        raise UserError(f"task {task.id}: {error}") from None


def _with_resolved_paths(grader: GraderSettings, folder: Path) -> GraderSettings:
    """Resolves the file that a grader names against the suite's folder."""
    if isinstance(grader, JsonSchemaGrader) and isinstance(grader.json_schema, Path):
        return grader.model_copy(update={"json_schema": folder / grader.json_schema})
    if isinstance(grader, PythonGrader) and ".py:" in grader.function:
        return grader.model_copy(update={"function": str(folder / grader.function)})
    return grader
