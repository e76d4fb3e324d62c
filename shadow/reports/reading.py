"""Writes what the formats read in one exchange, for a terminal."""

import json
from collections.abc import Iterator

from judges import Answer, Task, ToolCall
from shadow.reports.escaping import one_line
from shadow.sources.exchange_file import Reading

_MAX_TEXT_LENGTH = 300


def reading_text(reading: Reading) -> str:
    """Returns one line for each thing that was read, with long texts shortened."""
    coverage = "is in sampling.routes" if reading.sampled else "is not in sampling.routes"
    rows = [("route", f"{reading.route} {coverage}")]
    if reading.task:
        rows += _task_rows(reading.task)
    if reading.answer:
        rows += _answer_rows(reading.answer)
    if reading.problem:
        rows.append(("failed", reading.problem))
    return "\n".join(one_line(f"{label:<9} {text}") for label, text in rows)


def _task_rows(task: Task) -> Iterator[tuple[str, str]]:
    for turn in task.turns:
        if turn.text or not turn.tool_calls:
            yield _shortened(turn.role), _shortened(turn.text)
        for call in turn.tool_calls:
            yield _shortened(turn.role), _call_text(call)
    if task.tools:
        yield "tools", _shortened(", ".join(tool.name for tool in task.tools))


def _answer_rows(answer: Answer) -> Iterator[tuple[str, str]]:
    for step in answer.steps:
        yield "step", _call_text(step.call)
        yield "result", _shortened(step.result)
    if answer.text:
        yield "answer", _shortened(answer.text)
    for call in answer.tool_calls:
        yield "answer", _call_text(call)
    yield "outcome", answer.outcome
    if answer.model:
        yield "model", _shortened(answer.model)
    if answer.has_usage:
        yield "tokens", f"{answer.input_tokens:,} in, {answer.output_tokens:,} out"
    else:
        yield "tokens", "none read, so they are estimated"


def _call_text(call: ToolCall) -> str:
    return _shortened(f"calls {call.name} with {json.dumps(call.arguments, ensure_ascii=False)}")


def _shortened(text: str) -> str:
    if len(text) <= _MAX_TEXT_LENGTH:
        return text
    return f"{text[:_MAX_TEXT_LENGTH]}… ({len(text):,} characters)"
