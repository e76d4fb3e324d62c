"""`shadow baseline`"""

import getpass
from typing import Annotated

import typer
from rich.table import Table

from shadow.alerts.baselines import MetricBaseline
from shadow.cli.options import AsJson, ConfigPath, ask_server
from shadow.core.errors import UserError
from shadow.reports.console import out, print_json
from stats import scale_of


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
        for each in baselines.metrics:
            table.add_row(*_row(each, baselines.warm_up_units))
        out.print(table)
        out.print(f"\nThat allows {baselines.false_pages_per_month:g} false pages a month.")
    else:
        out.print(f"The warm-up has none of its {baselines.warm_up_units:,} units yet.")
    for line in baselines.record:
        who = f"{line.by} replaced the baseline" if line.by else "A warm-up began"
        out.print(f"{line.at:%Y-%m-%d %H:%M} UTC  {who}: {line.reason}")


def _row(each: MetricBaseline, needed: int) -> tuple[str, str, str, str]:
    from stats import counted, duration

    scale = scale_of(each.metric)
    standing = f"warming up: {each.units:,} of {needed:,}" if each.mean is None else scale.show(each.mean)
    delay = "never: too small a change" if each.pinned else "not known yet"
    if each.delay_units and each.delay_seconds:
        delay = f"{counted(each.delay_units, 'unit')}, or {duration(each.delay_seconds)}"
    return each.metric, standing, scale.show_change(scale.worsening * each.drop), delay
