"""Runs, pass rates and audits on the terminal."""

import textwrap
from collections.abc import Iterable

from rich import box
from rich.table import Table
from rich.text import Text

from shadow.reports import suite_tables
from shadow.reports.console import out
from shadow.reports.escaping import printable
from shadow.suites.audit import Audit
from shadow.suites.runs import Run
from shadow.suites.summary import Summary
from stats import Decision, PassRates, counted

_COLOURS = {Decision.PROMOTE: "green", Decision.BLOCK: "red"}
_TASKS_SHOWN = 20


def print_run(run: Run, summary: Summary) -> None:
    title = printable(f"{run.header.suite} on {run.header.label}: ")
    out.print(Text.assemble(title, (summary.verdict, _COLOURS.get(summary.verdict, "yellow")), style="bold"))
    out.print(_size(summary))
    _print_list([*(f"- {each}" for each in summary.reasons), *(f"! {each}" for each in summary.warnings)])
    missed = [["task", "passed", "first fault"]]
    for name, trials in run.by_task().items():
        if faults := [fault for each in trials if not each.passed for fault in each.faults]:
            passed = f"{sum(each.passed is True for each in trials)} of {len(trials)}"
            missed.append([name, passed, textwrap.shorten(faults[0], 200)])
    for rows in (*suite_tables.of_run(summary), missed[: _TASKS_SHOWN + 1]):
        _print_table(rows)
    if missed[_TASKS_SHOWN + 1 :]:
        out.print(f"And {len(missed) - 1 - _TASKS_SHOWN:,} more. --markdown FILE has them all.")


def print_rates(rates: PassRates) -> None:
    out.print(_size(rates))
    _print_table(suite_tables.rates(rates))


def print_audit(audit: Audit) -> None:
    out.print(printable(f"{audit.suite}: {counted(audit.tasks, 'task')}, {counted(audit.runs, 'run')}"))
    mix = [["kind", "tasks", "share", "aim", ""]]
    for kind, each in audit.mix.items():
        aim = "{:.0%} to {:.0%}".format(*each.target)
        advice = "" if each.within else "too few" if each.share < each.target[0] else "too many"
        mix.append([kind, f"{each.tasks:,}", f"{each.share:.0%}", aim, advice])
    _print_table(mix)
    findings = ([each.check.replace("_", " "), each.subject, each.detail] for each in audit.findings)
    _print_table([["finding", "about", ""], *findings])


def _size(rates: PassRates) -> str:
    unknown = f", of which {rates.unknown:,} unknown and left out" if rates.unknown else ""
    return f"{counted(rates.tasks, 'task')}, {counted(rates.trials, 'trial')}{unknown}"


def _print_list(lines: Iterable[str]) -> None:
    out.print()
    for line in lines:
        out.print(printable(line))


def _print_table(rows: suite_tables.Rows) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for header in rows[0]:
        table.add_column(header, overflow="fold")
    for row in rows[1:]:
        table.add_row(*(Text(printable(cell)) for cell in row))
    if table.row_count:
        out.print()
        out.print(table)
