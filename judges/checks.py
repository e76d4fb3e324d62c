"""The checks behind the built-in types of grader. A check returns None where it does not apply."""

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
    """The result of a check. `credit` runs from 0 to 1, and is None if the check could not tell."""

    credit: float | None
    detail: str = ""


PASS = Finding(1.0)


def pattern(expression: re.Pattern[str], wanted: bool, answer: Answer) -> Finding | None:
    """Checks that a pattern is present in the answer, or absent if it is not `wanted`.

    A wanted pattern does not apply to an answer that ends in a tool call or an interrupt.
    """
    if wanted:
        if answer.outcome.paused:
            return None
        if expression.search(answer.text):
            return PASS
        return Finding(0.0, "the pattern is missing")
    # Text that the agent must not say must not be passed to a tool either.
    texts = [answer.text]
    for call in _calls(answer) + _requests(answer):
        texts += _strings(call.arguments)
    if any(map(expression.search, texts)):
        return Finding(0.0, "the pattern is present")
    return PASS


def json_schema(validator: Validator, answer: Answer) -> Finding | None:
    """Checks that the answer's text is JSON that fits a schema, unless the answer is not final."""
    if answer.outcome.paused:
        return None
    try:
        value = from_json(answer.text, allow_inf_nan=False)
    except ValueError as error:
        return Finding(0.0, f"the text is not JSON: {error}")
    problem = violation(validator, value)
    if problem:
        return Finding(0.0, problem)
    return PASS


def tool(settings: ToolGrader, answer: Answer) -> Finding:
    """Checks that a required tool was called, or that a forbidden one was not. The name may be a glob."""
    names = [call.name for call in _calls(answer) + _requests(answer)]
    called = [name for name in names if name == settings.tool or fnmatchcase(name, settings.tool)]
    if settings.expect == "forbidden" and called:
        return Finding(0.0, f"it called {called[0]}")
    if settings.expect == "required" and not called:
        return Finding(0.0, f"it did not call {settings.tool}")
    return PASS


def tool_arguments(task: Task, answer: Answer) -> Finding:
    """Gives as credit the share of calls that name a tool on offer and fit its schema.

    A call that the agent runs itself, now or once a person agrees, counts only if the request has its schema.
    """
    schemas = {offered.name: offered.parameters for offered in task.tools}
    calls = [step.call for step in answer.steps if step.call.name in schemas]
    is_agents_own = answer.outcome is Outcome.INTERRUPTED
    calls += [call for call in answer.tool_calls if call.name in schemas or not is_agents_own]
    problems = []
    for call in calls:
        schema = schemas.get(call.name)
        if call.name not in schemas:
            problems.append(f"{call.name} is not on offer")
        elif isinstance(schema, dict):
            problem = violation(compile_untrusted(schema), call.arguments)
            if problem:
                problems.append(f"{call.name} {problem}")
    if not problems:
        return PASS
    return Finding(1 - len(problems) / len(calls), "; ".join(problems[:3]))


def agreement(settings: AgreementGrader, answer: Answer, reference: Answer) -> Finding:
    """Gives as credit the calls that both sides made, in any order, as a share of the longer list."""
    if reference.outcome.failed:
        return Finding(None, "production gave no answer to agree with")
    if Outcome.INTERRUPTED in (answer.outcome, reference.outcome) and answer.outcome is not reference.outcome:
        return Finding(0.0, "differs on whether to ask a person first")
    answer_calls = _count_calls(settings, answer)
    reference_calls = _count_calls(settings, reference)
    if answer_calls == reference_calls:
        return PASS
    shared = answer_calls & reference_calls
    unshared = (answer_calls - shared) + (reference_calls - shared)
    names = sorted({name for name, _ in unshared})
    credit = shared.total() / max(answer_calls.total(), reference_calls.total())
    return Finding(credit, f"differs on {', '.join(names)}")


def limit(settings: LimitGrader, answer: Answer) -> Finding:
    """Checks steps and tokens against their limits. An exceeded limit outranks an unreported count."""
    tokens = None
    if answer.input_tokens is not None and answer.output_tokens is not None:
        tokens = answer.input_tokens + answer.output_tokens
    measures = [
        ("steps", len(_calls(answer)), settings.max_steps),
        ("tokens", tokens, settings.max_tokens),
        ("output tokens", answer.output_tokens, settings.max_output_tokens),
    ]
    finding = PASS
    for name, used, allowed in measures:
        if allowed is None:
            continue
        if used is None:
            finding = Finding(None, f"{name} were not reported")
        elif used > allowed:
            return Finding(0.0, f"{used} {name}, over the limit of {allowed}")
    return finding


def _calls(answer: Answer) -> list[ToolCall]:
    """Lists the calls that the agent ran itself, then those that its reply asks for."""
    return [step.call for step in answer.steps] + list(answer.tool_calls)


def _requests(answer: Answer) -> list[ToolCall]:
    return [step.via for step in answer.steps if step.via]


def _count_calls(settings: AgreementGrader, answer: Answer) -> Counter[tuple[str, str]]:
    """Counts an answer's calls by tool name and, if the grader compares them, by arguments."""
    counts: Counter[tuple[str, str]] = Counter()
    for call in _calls(answer):
        arguments = ""
        if settings.arguments:
            arguments = json.dumps(_canonical(call.arguments, settings.ignore))
        counts[call.name, arguments] += 1
    return counts


def _strings(value: JsonValue) -> list[str]:
    """Lists every scalar inside a JSON value, as text. Object keys are left out."""
    if isinstance(value, dict):
        value = list(value.values())
    if not isinstance(value, list):
        return [str(value)]
    texts = []
    for item in value:
        texts += _strings(item)
    return texts


def _canonical(value: JsonValue, ignore: Collection[str]) -> JsonValue:
    """Normalises a JSON value for comparison: sorts keys, drops those in `ignore`, and writes 1.0 as 1."""
    if isinstance(value, dict):
        return {name: _canonical(value[name], ignore) for name in sorted(value) if name not in ignore}
    if isinstance(value, list):
        return [_canonical(item, ignore) for item in value]
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value
