"""What each built-in type of grader checks."""

import json
import re
from collections import Counter
from collections.abc import Collection
from fnmatch import fnmatchcase
from typing import NamedTuple

from jsonschema.protocols import Validator
from pydantic import JsonValue
from pydantic_core import from_json

from judges.schemas import compile_untrusted, violation
from judges.settings import AgreementGrader, LimitGrader, ToolGrader
from judges.transcript import Answer, Outcome, Task, ToolCall


class Finding(NamedTuple):
    """A credit of None means that the check could not tell."""

    credit: float | None
    detail: str = ""


PASS = Finding(1.0)


def pattern(expression: re.Pattern[str], wanted: bool, answer: Answer) -> Finding | None:
    if wanted:
        if answer.outcome is Outcome.TOOL_CALL:
            return None
        return PASS if expression.search(answer.text) else Finding(0.0, "the pattern is missing")
    # What must not be said must not be handed to a tool either.
    texts = [answer.text, *(text for call in _calls(answer) for text in _strings(call.arguments))]
    return Finding(0.0, "the pattern is present") if any(map(expression.search, texts)) else PASS


def json_schema(validator: Validator, answer: Answer) -> Finding | None:
    if answer.outcome is Outcome.TOOL_CALL:
        return None
    try:
        value = from_json(answer.text, allow_inf_nan=False)
    except ValueError as error:
        return Finding(0.0, f"the text is not JSON: {error}")
    return Finding(0.0, problem) if (problem := violation(validator, value)) else PASS


def tool(settings: ToolGrader, answer: Answer) -> Finding:
    names = [call.name for call in _calls(answer)]
    called = [name for name in names if name == settings.tool or fnmatchcase(name, settings.tool)]
    if settings.expect == "forbidden":
        return Finding(0.0, f"it called {called[0]}") if called else PASS
    return PASS if called else Finding(0.0, f"it did not call {settings.tool}")


def tool_arguments(task: Task, answer: Answer) -> Finding:
    """The share of calls that are valid. Steps count only where the request has their schema."""
    schemas = {each.name: each.parameters for each in task.tools}
    calls = [*(step.call for step in answer.steps if step.call.name in schemas), *answer.tool_calls]
    problems = []
    for call in calls:
        schema = schemas.get(call.name)
        if call.name not in schemas:
            problems.append(f"{call.name} is not on offer")
        elif isinstance(schema, dict) and (problem := violation(compile_untrusted(schema), call.arguments)):
            problems.append(f"{call.name} {problem}")
    return Finding(1 - len(problems) / len(calls), "; ".join(problems[:3])) if problems else PASS


def agreement(settings: AgreementGrader, answer: Answer, reference: Answer) -> Finding:
    """The calls that both made, as a share of the longer list. Order does not matter."""
    if reference.outcome.failed:
        return Finding(None, "production gave no answer to agree with")

    def tally(side: Answer) -> Counter[tuple[str, str]]:
        return Counter(
            (call.name, json.dumps(_canonical(call.arguments, settings.ignore)) if settings.arguments else "")
            for call in _calls(side)
        )

    ours, theirs = tally(answer), tally(reference)
    if ours == theirs:
        return PASS
    names = sorted({name for name, _ in (ours - theirs) + (theirs - ours)})
    return Finding(
        (ours & theirs).total() / max(ours.total(), theirs.total()), f"differs on {', '.join(names)}"
    )


def limit(settings: LimitGrader, answer: Answer) -> Finding:
    read, written = answer.input_tokens, answer.output_tokens
    measures = [
        ("steps", len(_calls(answer)), settings.max_steps),
        ("tokens", None if read is None or written is None else read + written, settings.max_tokens),
        ("output tokens", written, settings.max_output_tokens),
    ]
    finding = PASS
    for name, used, most in measures:
        if most is not None and used is None:
            finding = Finding(None, f"{name} were not reported")
        elif most is not None and used is not None and used > most:
            return Finding(0.0, f"{used} {name}, over the limit of {most}")
    return finding


def _calls(answer: Answer) -> list[ToolCall]:
    return [*(step.call for step in answer.steps), *answer.tool_calls]


def _strings(value: JsonValue) -> list[str]:
    if isinstance(value, dict | list):
        return [
            text for each in (value.values() if isinstance(value, dict) else value) for text in _strings(each)
        ]
    return [str(value)]


def _canonical(value: JsonValue, ignore: Collection[str]) -> JsonValue:
    if isinstance(value, dict):
        return {name: _canonical(value[name], ignore) for name in sorted(value) if name not in ignore}
    if isinstance(value, list):
        return [_canonical(each, ignore) for each in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value
