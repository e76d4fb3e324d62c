"""Prints what `shadow improve` found: the diff, the figures of its test, and what to do next."""

import json
from collections.abc import Iterator, Mapping
from difflib import unified_diff
from pathlib import Path

from rich import box
from rich.table import Table
from rich.text import Text

from shadow.config.candidates import CandidateSettings
from shadow.improve.trial import Trial
from shadow.reports.console import out
from shadow.reports.escaping import one_line, printable
from stats import Metric, PairedResult, State, words

_COLOURS = {"+": "green", "-": "red"}


def diff_of(seed: str, winner: str, seed_file: Path, winner_file: Path) -> str:
    names = str(seed_file), str(winner_file)
    return "\n".join(unified_diff(seed.splitlines(), winner.splitlines(), *names, lineterm=""))


def candidate_entry(agent: CandidateSettings, prompt_file: Path, *, is_passage: bool) -> str:
    """Writes the [[candidates]] entry that tries the new prompt on live traffic."""
    keys: Mapping[str, object] = {
        "name": agent.name,
        "model": agent.model,
        "api_base": agent.api_base,
        "strip_fields": agent.strip_fields,
        "system_prompt_file": str(prompt_file),
        "replaces_file": is_passage and str(agent.system_prompt_file),
    }
    lines = [f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in keys.items() if value]
    return "\n".join(["[[candidates]]", *lines])


def print_trial(trial: Trial, diff: str) -> None:
    for line in printable(diff).splitlines():
        out.print(Text(line, _COLOURS.get(line[:1], "")), soft_wrap=True)
    out.print()
    out.print(_table(trial))
    out.print()
    for sentence in (*_conclusion(trial), *trial.verdict.warnings):
        out.print(one_line(sentence), soft_wrap=True)


def _table(trial: Trial) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=0)
    table.add_column("metric", overflow="fold")
    for header in ("seed", "new", "change", "interval"):
        table.add_column(header, justify="right", overflow="fold")

    def add(name: str, result: Metric | PairedResult, scale: str) -> None:
        table.add_row(
            Text(one_line(name)),
            words.figure(result.production, scale),
            words.figure(result.candidate, scale),
            words.change(result.difference, scale),
            " to ".join(words.change(end, scale) for end in result.interval),
        )

    if trial.merit:
        add("merit", trial.merit, "credit")
    for name, metric in trial.verdict.metrics.items():
        add(metric.measured_in or name, metric, metric.measured_in or name)
    for category, share in trial.issues.items():
        add(f"issue: {category}", share, "hard_fail")
    return table


def _conclusion(trial: Trial) -> Iterator[str]:
    verdict = trial.verdict
    conversations = f"{words.counted(verdict.units, 'conversation')} that the search never saw"
    if trial.doubts:
        yield f"The new prompt is not shown to be better, on {conversations}."
        yield from (f"- {doubt}" for doubt in trial.doubts)
        return
    yield f"The new prompt is better, on {conversations}, at an error rate of {verdict.error_rate:.0%}."
    undecided = [
        words.title(name) for name, metric in verdict.metrics.items() if metric.state is State.UNDECIDED
    ]
    if undecided:
        yield f"These are too few for the gate to promote it. Still undecided: {', '.join(undecided)}."
    elif verdict.holds:
        yield from (f"The gate does not promote it yet. {hold.message}" for hold in verdict.holds)
