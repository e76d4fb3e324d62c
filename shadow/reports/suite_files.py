"""Writes a run as JUnit XML and as Markdown. Every failure comes with its transcript."""

import json
import re
from collections.abc import Iterable, Iterator
from xml.etree import ElementTree

from judges import ToolCall
from shadow.reports import suite_tables
from shadow.reports.escaping import markdown_text, printable
from shadow.reports.verdict_view import probe_notes, with_holds
from shadow.suites.conversation import SAY
from shadow.suites.runs import Run, Trial
from shadow.suites.summary import Summary
from stats import Decision

_LONGEST_ENTRY = 10_000


def junit(run: Run, summary: Summary) -> str:
    """Writes one test case for each trial and one for the verdict. An unknown result is a skipped case."""
    header = run.header
    suite = ElementTree.Element("testsuite", name=header.suite, timestamp=header.started_at.isoformat())
    properties = ElementTree.SubElement(suite, "properties")
    for name, value in {"run": header.id, **header.settings, **header.environment}.items():
        ElementTree.SubElement(properties, "property", name=name, value=value)

    def add_case(name: str, passed: bool | None, seconds: float, message: str, text: Iterable[str]) -> None:
        case = ElementTree.SubElement(
            suite, "testcase", classname=header.suite, name=name, time=f"{seconds:.3f}"
        )
        if not passed:
            problem = ElementTree.SubElement(
                case, "skipped" if passed is None else "failure", message=message
            )
            problem.text = "\n".join([*text, "", *_circumstances(summary)])

    for trial in _in_order(run):
        seconds = trial.transcript.answer.latency or 0
        add_case(_name(trial), trial.passed, seconds, "; ".join(trial.faults), transcript(trial))
    decided = {Decision.PROMOTE: True, Decision.BLOCK: False}.get(summary.verdict)
    add_case("verdict", decided, 0, " ".join(summary.reasons), summary.warnings)
    for name, path in (("tests", "testcase"), ("failures", "*/failure"), ("skipped", "*/skipped")):
        suite.set(name, str(len(suite.findall(path))))
    root = ElementTree.Element("testsuites")
    root.append(suite)
    ElementTree.indent(root)
    return printable(f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, "unicode")}\n')


def markdown(run: Run, summary: Summary) -> str:
    """Writes the verdict, the run's tables, each trial that did not pass, and the settings."""
    header = run.header
    blocks = [f"# {markdown_text(f'{header.suite} on {header.label}')}: {summary.verdict}"]
    sentences = [
        *map(str, with_holds(summary.reasons, summary.holds)),
        *summary.warnings,
        *probe_notes(summary.probes),
    ]
    blocks.append("\n".join(f"- {markdown_text(sentence)}" for sentence in sentences))
    blocks += map(_table, suite_tables.of_run(summary))
    for trial in _in_order(run):
        if not trial.passed:
            result = "Unknown" if trial.passed is None else "Failed"
            title = f"## {result}: {markdown_text(_name(trial))}"
            blocks += [title, _fenced([*trial.faults, "", *transcript(trial)])]
    facts = {"run": header.id, **header.settings, **header.environment}
    blocks += ["## Settings and environment", _table([["name", "value"], *map(list, facts.items())])]
    return printable("\n\n".join(blocks) + "\n")


def transcript(trial: Trial) -> Iterator[str]:
    """Yields a trial's messages, tool calls and results, and cuts any that is too long."""
    for entry in _entries(trial):
        if len(entry) <= _LONGEST_ENTRY:
            yield entry
        else:
            yield f"{entry[:_LONGEST_ENTRY]} [... the run's file has the rest]"


def _entries(trial: Trial) -> Iterator[str]:
    answer = trial.transcript.answer
    for turn in trial.transcript.task.turns:
        yield f"{turn.role}: {turn.text}"
        yield from map(_call, turn.tool_calls)
    for step in answer.steps:
        if step.call.name == SAY and isinstance(step.call.arguments, dict):
            yield from (f"agent: {step.call.arguments.get('text')}", f"user: {step.result}")
        else:
            yield from (_call(step.call), f"result: {step.result}")
    yield f"agent: {answer.text}"
    yield from map(_call, answer.tool_calls)


def _call(call: ToolCall) -> str:
    return f"calls {call.name} {json.dumps(call.arguments, ensure_ascii=False)}"


def _circumstances(summary: Summary) -> Iterator[str]:
    if summary.baseline:
        for key, (then, now) in summary.baseline.changes.items():
            yield f"Changed since the baseline: {key}, from {then or 'nothing'} to {now or 'nothing'}"
    yield "Environment: " + ", ".join(f"{name} {value}" for name, value in summary.run.environment.items())


def _in_order(run: Run) -> Iterator[Trial]:
    for trials in run.by_task().values():
        yield from trials


def _name(trial: Trial) -> str:
    return f"{trial.task_id} [{trial.trial}]"


def _table(rows: suite_tables.Rows) -> str:
    header, *body = (f"| {' | '.join(map(markdown_text, row))} |" for row in rows)
    return "\n".join([header, "|---" * len(rows[0]) + "|", *body])


def _fenced(lines: Iterable[str]) -> str:
    """Puts lines in a code block whose fence is longer than any run of backticks in them."""
    text = "\n".join(lines)
    fence = "`" * max([3, *(len(backticks) + 1 for backticks in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}"
