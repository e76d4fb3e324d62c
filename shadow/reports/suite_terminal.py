"""Prints runs, pass rates and audits on the terminal."""

import textwrap
from collections.abc import Iterable

from rich import box
from rich.table import Table
from rich.text import Text

from shadow.reports import suite_tables
from shadow.reports.console import out
from shadow.reports.escaping import printable
from shadow.reports.verdict_view import probe_notes, with_holds
from shadow.suites.audit import Audit, Share
from shadow.suites.runs import Run
from shadow.suites.summary import Summary
from stats import Decision, PassRates, counted

_COLOURS = {Decision.PROMOTE: "green", Decision.BLOCK: "red"}
_TASKS_SHOWN = 20


def print_run(run: Run, summary: Summary) -> None:
    """Prints a run's verdict, its tables, and the first tasks that did not pass."""
    title = printable(f"{run.header.suite} on {run.header.label}: ")
    out.print(Text.assemble(title, (summary.verdict, _COLOURS.get(summary.verdict, "yellow")), style="bold"))
    out.print(_size(summary))
    out.print()
    _print_list("-", map(str, with_holds(summary.reasons, summary.holds)))
    _print_list("!", summary.warnings)
    for rows in suite_tables.of_run(summary):
        _print_table(rows)
    for note in probe_notes(summary.probes):
        out.print(printable(note), style="dim")
    failing = _failing_tasks(run)
    _print_table([["task", "passed", "first fault"], *failing[:_TASKS_SHOWN]])
    if len(failing) > _TASKS_SHOWN:
        out.print(f"And {len(failing) - _TASKS_SHOWN:,} more. --markdown FILE has them all.")


def print_rates(rates: PassRates) -> None:
    out.print(_size(rates))
    _print_table(suite_tables.rates(rates))


def print_audit(audit: Audit) -> None:
    out.print(printable(f"{audit.suite}: {counted(audit.tasks, 'task')}, {counted(audit.runs, 'run')}"))
    mix = [["kind", "tasks", "share", "aim", ""]]
    for kind, share in audit.mix.items():
        aim = "{:.0%} to {:.0%}".format(*share.target)
        mix.append([kind, f"{share.tasks:,}", f"{share.share:.0%}", aim, _advice(share)])
    _print_table(mix)
    findings = [["finding", "about", ""]]
    for finding in audit.findings:
        findings.append([finding.check.replace("_", " "), finding.subject, finding.detail])
    _print_table(findings)


def _failing_tasks(run: Run) -> suite_tables.Rows:
    """Returns a row for each task with a fault: its id, how many trials passed, and the first fault."""
    rows = []
    for name, trials in run.by_task().items():
        faults = []
        for trial in trials:
            if not trial.passed:
                faults += trial.faults
        if faults:
            passed = sum(trial.passed is True for trial in trials)
            rows.append([name, f"{passed} of {len(trials)}", textwrap.shorten(faults[0], 200)])
    return rows


def _advice(share: Share) -> str:
    if share.within:
        return ""
    return "too few" if share.share < share.target[0] else "too many"


def _size(rates: PassRates) -> str:
    unknown = f", of which {rates.unknown:,} unknown and left out" if rates.unknown else ""
    return f"{counted(rates.tasks, 'task')}, {counted(rates.trials, 'trial')}{unknown}"


def _print_list(bullet: str, sentences: Iterable[str]) -> None:
    for sentence in sentences:
        out.print(printable(f"{bullet} {sentence}"))


def _print_table(rows: suite_tables.Rows) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for header in rows[0]:
        table.add_column(header, overflow="fold")
    for row in rows[1:]:
        table.add_row(*(Text(printable(cell)) for cell in row))
    if table.row_count:
        out.print()
        out.print(table)
