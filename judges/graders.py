"""Builds graders, which are checks in code, from their settings, runs them, and adds up their grades."""

import ast
import asyncio
import importlib
import inspect
import json
import re
import runpy
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from pydantic import JsonValue

from judges import checks
from judges.checks import Finding
from judges.documents import read_document
from judges.schemas import compile_schema
from judges.scorecard import Grade, GraderKind, Scorecard
from judges.settings import GraderSettings, PythonGrader
from judges.transcript import Answer, Task

# A check takes the task, the answer and production's answer. It returns None where it does not apply.
_Check = Callable[[Task, Answer, Answer], Finding | None]


class Grader:
    """One check in code. Building it raises ValueError if its pattern, schema or function is unusable."""

    def __init__(self, settings: GraderSettings) -> None:
        self.settings = settings
        try:
            self._check, content = _build(settings)
        except (ValueError, re.error) as error:
            raise ValueError(f"grader {settings.name}: {str(error).rstrip('.')}.") from None
        # The identity enters the panel's fingerprint. It holds a file's content, and not the file's path.
        fields = settings.model_dump(mode="json", exclude={"timeout", "json_schema", "function"})
        self.identity = json.dumps([fields, content], sort_keys=True)

    async def grade(self, task: Task, answer: Answer, reference: Answer) -> Grade | None:
        """Grades one answer, or returns None if the check does not apply to it."""
        settings = self.settings
        if answer.outcome.failed:
            finding = await self._run_on_failure(task, answer, reference)
        else:
            finding = await self._run(task, answer, reference)
        if finding is None:
            return None
        return Grade(settings.name, settings.kind, finding.credit, finding.detail, settings.zero_tolerance)

    async def _run_on_failure(self, task: Task, answer: Answer, reference: Answer) -> Finding | None:
        """Grades an error or a timeout, which earns no credit from a required or partial grader."""
        if self.settings.kind is not GraderKind.HARD_FAIL:
            return Finding(0.0, "there is no answer")
        # Failing to answer is not a hard fail, but something forbidden that the agent did first is one.
        forbids = getattr(self.settings, "expect", None) in ("forbidden", "absent")
        if forbids:
            finding = await self._run(task, answer, reference)
            if finding and finding.credit == 0:
                return finding
        return None

    async def _run(self, task: Task, answer: Answer, reference: Answer) -> Finding | None:
        """Runs the check. One that raises or times out gives a finding of "could not tell"."""
        try:
            if not isinstance(self.settings, PythonGrader):
                return self._check(task, answer, reference)
            async with asyncio.timeout(self.settings.timeout):
                return await asyncio.to_thread(self._check, task, answer, reference)
        except Exception as error:  # a user's function or a caller's schema can fail in any way
            return Finding(None, f"{type(error).__name__}: {error}".rstrip(": "))


async def grade(graders: Sequence[Grader], task: Task, answer: Answer, reference: Answer | None) -> Scorecard:
    """Runs every grader on one answer. Without a `reference`, the answer is taken to be production's."""
    grades = []
    for grader in graders:
        result = await grader.grade(task, answer, reference or answer)
        if result is not None:
            grades.append(result)
    return add_up(grades)


def add_up(grades: Sequence[Grade]) -> Scorecard:
    """Combines grades into a scorecard that has no judges' scores yet."""

    def of_kind(kind: GraderKind) -> list[Grade]:
        return [grade for grade in grades if grade.kind is kind]

    hard_fail = None
    passed_hard_checks = all_pass(of_kind(GraderKind.HARD_FAIL))
    if passed_hard_checks is not None:
        hard_fail = not passed_hard_checks
    return Scorecard(
        grades=tuple(grades),
        success=all_pass(of_kind(GraderKind.REQUIRED)),
        hard_fail=hard_fail,
        credit=_mean_credit(of_kind(GraderKind.PARTIAL)),
    )


def all_pass(grades: Sequence[Grade]) -> bool | None:
    """Says whether every grade passed. One failure settles it. Short of that, one unknown makes it None."""
    if any(grade.failed for grade in grades):
        return False
    if not grades or any(grade.credit is None for grade in grades):
        return None
    return True


def _mean_credit(grades: Sequence[Grade]) -> float | None:
    """Averages the grades' credit, or returns None if there are no grades or one is unknown."""
    credits = [grade.credit for grade in grades if grade.credit is not None]
    if not grades or len(credits) < len(grades):
        return None
    return fmean(credits)


def _build(settings: GraderSettings) -> tuple[_Check, JsonValue]:
    """Builds a grader's check, and returns it with the schema or source code that it loaded, if any."""
    match settings.type:
        case "pattern":
            expression = re.compile(settings.pattern, re.IGNORECASE if settings.ignore_case else 0)
            wanted = settings.expect == "present"
            return lambda task, answer, _: checks.pattern(expression, wanted, answer), None
        case "json_schema":
            schema = settings.json_schema
            if isinstance(schema, Path):
                schema = read_document("schema", schema, dict[str, JsonValue])
            validator = compile_schema(schema)
            return lambda task, answer, _: checks.json_schema(validator, answer), schema
        case "tool":
            return lambda task, answer, _: checks.tool(settings, answer), None
        case "tool_arguments":
            return lambda task, answer, _: checks.tool_arguments(task, answer), None
        case "agreement":
            return lambda task, answer, reference: checks.agreement(settings, answer, reference), None
        case "limit":
            return lambda task, answer, _: checks.limit(settings, answer), None
        case "python":
            function, source = _load(settings.function)
            return lambda task, answer, _: _call(function, task, answer), source


def _load(target: str) -> tuple[Callable[[Task, Answer], object], str]:
    """Loads the function that `target` names. Raises ValueError if that fails.

    Also returns a text that identifies it: its name and its module's code, without comments or layout.
    """
    module, _, name = target.rpartition(":")
    if not module:
        raise ValueError(
            f"{target} names no function. Write it like checks.py:polite or package.module:polite"
        )
    try:
        namespace = _load_namespace(module)
        source = ast.unparse(ast.parse(Path(namespace["__file__"]).read_bytes()))
    except Exception as error:  # loading runs the user's code
        raise ValueError(f"{module} cannot be loaded ({type(error).__name__}: {error})") from None
    function = namespace.get(name)
    try:
        inspect.signature(function).bind("task", "answer")  # type: ignore[arg-type]
    except TypeError:
        raise ValueError(f"{module} has no function {name}(task, answer)") from None
    return namespace[name], f"{name}\n{source}"


def _load_namespace(module: str) -> dict[str, Any]:
    """Runs a Python file or imports a module, and returns its global names."""
    if module.endswith(".py"):
        return runpy.run_path(module)
    return vars(importlib.import_module(module))


def _call(function: Callable[[Task, Answer], object], task: Task, answer: Answer) -> Finding:
    """Calls a user's function, which may be async and returns a credit or a (credit, detail) pair."""
    result = function(task, answer)
    if inspect.iscoroutine(result):
        result = asyncio.run(result)
    credit, detail = result, ""
    if isinstance(result, tuple):
        credit, detail = result
    if credit is None:
        return Finding(None, str(detail))
    if not (isinstance(credit, int | float) and 0 <= credit <= 1):
        raise ValueError("the function must return True, False, None or a number from 0 to 1")
    return Finding(float(credit), str(detail))
