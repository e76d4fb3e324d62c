"""Prints a verdict on the terminal, and turns it into an exit status."""

from collections.abc import Iterable

from rich import box
from rich.table import Table
from rich.text import Text

from shadow.reports.console import out
from shadow.reports.escaping import one_line
from shadow.reports.verdict_view import VerdictView
from shadow.storage.step_tally import Steps
from stats import Decision, Finding, Verdict, counted, duration, moment, words

_GOOD, _BAD = ("promote", "passed", "better"), ("block", "blocked", "worse")
_SLICE_ROWS = 12


def exit_status(verdict: Verdict) -> int:
    """Returns 0 for a promote, 1 for a block, and 3 for any other verdict."""
    return {Decision.PROMOTE: 0, Decision.BLOCK: 1}.get(verdict.verdict, 3)


def print_verdict(name: str, verdict: Verdict, steps: Steps | None = None) -> None:
    """Prints a verdict with its reasons, its tables of metrics and slices, and its notes."""
    title = f"{name} (control): " if verdict.control else f"{name}: "
    out.print(Text.assemble(title, _coloured(verdict.verdict), style="bold"))
    span = verdict.span
    covered = f" over {duration(span.end - span.start)} to {moment(span.end)}" if span else ""
    out.print(f"{counted(verdict.pairs, 'pair')}, {counted(verdict.units, 'unit')}{covered}")
    view = VerdictView(verdict)
    _print_list("-", map(str, view.reasons))
    _print_list("!", verdict.warnings)
    for table in (_metrics(verdict), _slices(verdict)):
        if table.row_count:
            out.print()
            out.print(table)
    out.print()
    if steps:
        out.print(
            f"Tool calls: {steps.reused:,} reused, {steps.rerun:,} rerun, {steps.diverged:,} diverged "
            f"({counted(steps.stand_ins, 'stand-in')})."
        )
    if verdict.win_rate is not None:
        out.print(f"Win rate against production: {verdict.win_rate:.0%}.", style="dim")
    for note in view.small_print:
        out.print(note, style="dim")


def _coloured(word: str) -> Text:
    if word in _GOOD:
        return Text(word, "green")
    if word in _BAD:
        return Text(word, "red")
    return Text(word, "yellow")


def _print_list(bullet: str, sentences: Iterable[str]) -> None:
    grid = Table.grid(padding=(0, 1))
    grid.add_column()
    grid.add_column(overflow="fold")
    for sentence in sentences:
        grid.add_row(bullet, Text(one_line(sentence)))
    if grid.row_count:
        out.print()
        out.print(grid)


def _table(*headers: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=0)
    for header in headers:
        table.add_column(
            header, justify="left" if header in ("slice", "metric", "") else "right", overflow="fold"
        )
    return table


def _metrics(verdict: Verdict) -> Table:
    table = _table("metric", "production", "candidate", "change", "interval", "margin", "")
    for name, metric in verdict.metrics.items():
        unit = metric.measured_in or name
        table.add_row(
            Text(unit),
            words.figure(metric.production, unit),
            words.figure(metric.candidate, unit),
            words.change(metric.difference, name),
            " to ".join(words.change(end, name) for end in metric.interval),
            "" if metric.limit is None else words.change(metric.limit, name),
            _coloured(metric.state) if metric.gated else "",
        )
    for name, labelled in verdict.people.metrics.items() if verdict.people else ():
        table.add_row(
            Text(f"{name} (people)"),
            "",
            "",
            "" if labelled.difference is None else words.change(labelled.difference),
            " to ".join(map(words.change, labelled.interval)),
            words.change(-labelled.margin),
            _coloured(labelled.state),
        )
    return table


def _slices(verdict: Verdict) -> Table:
    """Tabulates every clear finding, and the leading metric of each slice if there are few slices."""
    table = _table("slice", "pairs", "metric", "production", "candidate", "change", "")
    for part in verdict.slices:
        for position, (name, metric) in enumerate(part.metrics.items()):
            clear, unit = metric.finding is not Finding.UNCLEAR, verdict.metrics[name].measured_in or name
            if clear or (position == 0 and len(verdict.slices) <= _SLICE_ROWS):
                table.add_row(
                    Text(one_line(part.value if part.name == "slice" else f"{part.name}={part.value}")),
                    f"{part.pairs:,}",
                    Text(name),
                    words.figure(metric.production, unit),
                    words.figure(metric.candidate, unit),
                    words.change(metric.difference, name),
                    _coloured(metric.finding) if clear else "",
                )
    return table
