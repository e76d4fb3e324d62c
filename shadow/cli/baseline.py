"""`shadow baseline`: show or replace the baselines that drift is measured from."""

import getpass
from typing import Annotated

import typer
from rich.table import Table

from shadow.alerts.baselines import MetricBaseline
from shadow.cli.options import AsJson, ConfigPath, ask_server
from shadow.core.errors import UserError
from shadow.reports.console import out, print_json
from stats import scale_of, words


def baseline(
    drop: Annotated[
        float | None, typer.Option(help="Show the delay for this drop in a score, or in --metric.")
    ] = None,
    metric: Annotated[str | None, typer.Option(help="The metric that --drop is about.")] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Begin a new warm-up from now.")] = False,
    by: Annotated[str | None, typer.Option(metavar="NAME", help="Who replaces it.")] = None,
    reason: Annotated[str | None, typer.Option(help="Why, for the record.")] = None,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Show what production is held to and how soon a drop would page, or replace that."""
    from shadow.config import load

    if replace and not reason:
        raise UserError("--replace goes on record. Add --reason TEXT.")
    if (by or reason) and not replace:
        raise UserError("--by and --reason go with --replace. Add it, or leave them out.")

    if replace and reason:
        baselines = ask_server(
            load(config), lambda api: api.replace_baselines(by or getpass.getuser(), reason)
        )
    else:
        baselines = ask_server(load(config), lambda api: api.baselines(drop, metric))
    if as_json:
        print_json(baselines)
        return
    if baselines.metrics:
        table = Table("metric", "baseline", "a change of", "pages after about", box=None)
        for metric_baseline in baselines.metrics:
            table.add_row(*_row(metric_baseline, baselines.warm_up_units))
        out.print(table)
        out.print(f"\nThat allows {baselines.false_pages_per_month:g} false pages a month.")
    else:
        out.print(f"The warm-up has none of its {baselines.warm_up_units:,} units yet.")
    for entry in baselines.record:
        who = f"{entry.by} replaced the baseline" if entry.by else "A warm-up began"
        out.print(f"{entry.at:%Y-%m-%d %H:%M} UTC  {who}: {entry.reason}")


def _row(baseline: MetricBaseline, warm_up_units: int) -> tuple[str, str, str, str]:
    """Return a metric's cells: its name, its baseline, a change, and how soon that change would page."""
    scale = scale_of(baseline.metric)
    if baseline.mean is None:
        standing = f"warming up: {baseline.units:,} of {warm_up_units:,}"
    else:
        standing = words.figure(baseline.mean, baseline.metric)
    delay = "never: too small a change" if baseline.pinned else "not known yet"
    if baseline.delay_units and baseline.delay_seconds:
        delay = f"{words.counted(baseline.delay_units, 'unit')}, or {words.duration(baseline.delay_seconds)}"
    change = words.change(scale.worsening * baseline.drop, baseline.metric)
    return words.name(baseline.metric), standing, change, delay
