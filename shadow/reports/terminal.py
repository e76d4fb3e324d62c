"""Prints a verdict on the terminal, and turns it into an exit status."""

from collections.abc import Iterable

from rich import box
from rich.table import Table
from rich.text import Text

from shadow.gate.report import Report
from shadow.reports.charts import deciding
from shadow.reports.console import out
from shadow.reports.escaping import one_line
from shadow.reports.verdict_view import Reason, VerdictView, with_holds
from shadow.storage.step_tally import Steps
from stats import Decision, Finding, Verdict, counted, duration, moment, reasons, words

_GOOD, _BAD = ("promote", "passed", "better"), ("block", "blocked", "worse")
_SLICE_ROWS = 12


def exit_status(verdict: Verdict) -> int:
    """Returns 0 for a promote, 1 for a block, and 3 for any other verdict."""
    return {Decision.PROMOTE: 0, Decision.BLOCK: 1}.get(verdict.verdict, 3)


def print_verdict(name: str, verdict: Verdict, steps: Steps | None = None, *, details: bool = False) -> None:
    """Prints the decision, its main reason, its holds and its warnings. `details` adds all the rest."""
    title = f"{name} (control): " if verdict.control else f"{name}: "
    out.print(Text.assemble(title, _coloured(verdict.verdict), style="bold"))
    if details:
        _print_details(verdict, steps)
    else:
        _print_summary(verdict)


def _print_summary(verdict: Verdict) -> None:
    main, *others = _main_reasons(verdict)
    out.print(one_line(str(main)))
    warnings = _main_warnings(verdict)
    _print_list([*(("-", str(reason)) for reason in others), *(("!", warning) for warning in warnings)])
    left_out = len(verdict.warnings) - len(warnings)
    more = f" and {counted(left_out, 'more warning')}" if left_out else ""
    hint = f" --details shows every figure{more}." if verdict.metrics else ""
    out.print(f"{_extent(verdict)}.{hint}", style="dim")


def _main_reasons(verdict: Verdict) -> list[Reason]:
    """Lists the reason that decides the verdict, then every other hold and any approval."""
    view = VerdictView(verdict)
    approvals = [Reason(reasons.approved(approval)) for approval in verdict.approvals]
    if verdict.verdict is Decision.PROMOTE and approvals:
        return [*approvals, Reason("Every other gated metric is within its margin.")]
    if verdict.verdict is Decision.BLOCK:
        # The hold names every block, so the first one's figures are enough.
        return [view.reasons[0], *with_holds((), verdict.holds), *approvals]
    if verdict.holds and all(hold.code == "undecided" for hold in verdict.holds):
        awaited = deciding(verdict.metrics.values())
        for name, metric in verdict.metrics.items():
            if metric is awaited:
                return [Reason(reasons.standing(name, metric)), *view.brief_reasons]
    return view.brief_reasons


def _main_warnings(verdict: Verdict) -> list[str]:
    """Lists the warnings, less those on single metrics while the candidate cannot ship anyway."""
    if verdict.verdict is Decision.PROMOTE or verdict.control:
        return list(verdict.warnings)
    on_metrics = set(reasons.warnings(verdict.metrics, verdict.slices, verdict.control))
    return [warning for warning in verdict.warnings if warning not in on_metrics]


def _extent(verdict: Verdict) -> str:
    span = verdict.span
    covered = f" over {duration(span.end - span.start)} to {moment(span.end)}" if span else ""
    as_of = f", as of {moment(verdict.as_of)}" if isinstance(verdict, Report) and verdict.as_of else ""
    return f"{counted(verdict.pairs, 'pair')}, {counted(verdict.units, 'unit')}{covered}{as_of}"


def _print_details(verdict: Verdict, steps: Steps | None) -> None:
    view = VerdictView(verdict)
    out.print(_extent(verdict))
    for bullet, sentences in (("-", view.reasons), ("!", verdict.warnings)):
        if sentences:
            out.print()
            _print_list((bullet, str(sentence)) for sentence in sentences)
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
        out.print(f"Win rate against production: {words.percent(verdict.win_rate)}.", style="dim")
    for note in view.small_print:
        out.print(note, style="dim")


def _coloured(word: str) -> Text:
    if word in _GOOD:
        return Text(word, "green")
    if word in _BAD:
        return Text(word, "red")
    return Text(word, "yellow")


def _print_list(items: Iterable[tuple[str, str]]) -> None:
    """Prints each sentence behind its bullet."""
    grid = Table.grid(padding=(0, 1))
    grid.add_column()
    grid.add_column(overflow="fold")
    for bullet, sentence in items:
        grid.add_row(bullet, Text(one_line(sentence)))
    if grid.row_count:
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
            Text(words.name(unit)),
            words.figure(metric.production, unit),
            words.figure(metric.candidate, unit),
            words.change(metric.difference, name),
            " to ".join(words.change(end, name) for end in metric.interval),
            "" if metric.limit is None else words.change(metric.limit, name),
            _coloured(metric.state) if metric.gated else "",
        )
    for name, labelled in verdict.people.metrics.items() if verdict.people else ():
        table.add_row(
            Text(f"{words.name(name)} (people)"),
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
                    Text(words.name(unit)),
                    words.figure(metric.production, unit),
                    words.figure(metric.candidate, unit),
                    words.change(metric.difference, name),
                    _coloured(metric.finding) if clear else "",
                )
    return table
