"""Checks in code: builds each from its settings, runs them, and adds up their grades."""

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

from pydantic import JsonValue

from judges import checks
from judges.checks import Finding
from judges.documents import read_document
from judges.schemas import compile_schema
from judges.scorecard import Grade, GraderKind, Scorecard
from judges.settings import GraderSettings, PythonGrader
from judges.transcript import Answer, Task

# Takes the task, the answer and production's answer. None means that the check does not apply.
_Check = Callable[[Task, Answer, Answer], Finding | None]


class Grader:
    """Raises ValueError if its pattern, schema or function is unusable."""

    def __init__(self, settings: GraderSettings) -> None:
        self.settings = settings
        try:
            self._check, content = _build(settings)
        except (ValueError, re.error) as error:
            raise ValueError(f"grader {settings.name}: {str(error).rstrip('.')}.") from None
        # A file counts by its content and not by where it is.
        fields = settings.model_dump(mode="json", exclude={"timeout", "json_schema", "function"})
        self.identity = json.dumps([fields, content], sort_keys=True)

    async def grade(self, task: Task, answer: Answer, reference: Answer) -> Grade | None:
        settings = self.settings
        if not answer.outcome.failed:
            finding = await self._run(task, answer, reference)
        elif settings.kind is not GraderKind.HARD_FAIL:
            finding = Finding(0.0, "there is no answer")
        else:
            # A failure is not a violation, but what was done before it can be.
            forbids = getattr(settings, "expect", None) in ("forbidden", "absent")
            finding = await self._run(task, answer, reference) if forbids else None
            finding = finding if finding and finding.credit == 0 else None
        return finding and Grade(settings.name, settings.kind, *finding, settings.zero_tolerance)

    async def _run(self, task: Task, answer: Answer, reference: Answer) -> Finding | None:
        try:
            if not isinstance(self.settings, PythonGrader):
                return self._check(task, answer, reference)
            async with asyncio.timeout(self.settings.timeout):
                return await asyncio.to_thread(self._check, task, answer, reference)
        except Exception as error:  # a user's function or a caller's schema can fail in any way
            return Finding(None, f"{type(error).__name__}: {error}".rstrip(": "))


async def grade(graders: Sequence[Grader], task: Task, answer: Answer, reference: Answer | None) -> Scorecard:
    """Runs every grader on one answer. An answer with no `reference` is production's, and so is its own."""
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

    clean = all_pass(of_kind(GraderKind.HARD_FAIL))
    return Scorecard(
        grades=tuple(grades),
        success=all_pass(of_kind(GraderKind.REQUIRED)),
        hard_fail=None if clean is None else not clean,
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
    credits = [grade.credit for grade in grades if grade.credit is not None]
    if not grades or len(credits) < len(grades):
        return None
    return fmean(credits)


def _build(settings: GraderSettings) -> tuple[_Check, JsonValue]:
    """The check, and whatever it loaded from elsewhere."""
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
    """The function, and its name with its module's code, less comments and layout."""
    place, _, name = target.rpartition(":")
    if not place:
        raise ValueError(
            f"{target} names no function. Write it like checks.py:polite or package.module:polite"
        )
    try:
        names = runpy.run_path(place) if place.endswith(".py") else vars(importlib.import_module(place))
        source = ast.unparse(ast.parse(Path(names["__file__"]).read_bytes()))
    except Exception as error:  # loading runs the user's code
        raise ValueError(f"{place} cannot be loaded ({type(error).__name__}: {error})") from None
    function = names.get(name)
    try:
        inspect.signature(function).bind("task", "answer")  # type: ignore[arg-type]
    except TypeError:
        raise ValueError(f"{place} has no function {name}(task, answer)") from None
    return names[name], f"{name}\n{source}"


def _call(function: Callable[[Task, Answer], object], task: Task, answer: Answer) -> Finding:
    result = function(task, answer)
    if inspect.iscoroutine(result):
        result = asyncio.run(result)
    credit, detail = result if isinstance(result, tuple) else (result, "")
    if credit is not None and not (isinstance(credit, int | float) and 0 <= credit <= 1):
        raise ValueError("the function must return True, False, None or a number from 0 to 1")
    return Finding(None if credit is None else float(credit), str(detail))
