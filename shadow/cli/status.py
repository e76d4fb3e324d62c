"""`shadow status`: show how many samples have reached each stage."""

from shadow.cli.options import AsJson, ConfigPath, ask_server
from shadow.reports.console import out, print_json


def status(as_json: AsJson = False, config: ConfigPath = None) -> None:
    """Show where every sample is, from seen to stored."""
    from rich.table import Table

    from shadow.config import load
    from shadow.reports.escaping import one_line
    from shadow.reports.ledger import LAGGING_COUNTS, ledger_rows, spent_today
    from shadow.reports.refused import refused_advice
    from shadow.reports.unsampled import unsampled_advice
    from shadow.storage.spend import total

    settings = load(config)
    ledger = ask_server(settings, lambda api: api.status())
    if as_json:
        print_json(ledger)
        return
    for stall in ledger.stalls:
        out.print(
            one_line(f"Stuck at {stall.stage}: {stall.problem} {stall.fix}"), end="\n\n", soft_wrap=True
        )
    table = Table.grid(padding=(0, 2))
    table.add_column()
    table.add_column(justify="right")
    for row in ledger_rows(ledger):
        table.add_row(row.label, row.figure)
    out.print(table)
    if ledger.counts_lag:
        out.print(f"\n{LAGGING_COUNTS}", soft_wrap=True)
    watermark = f"{ledger.watermark:%Y-%m-%d %H:%M:%S} UTC" if ledger.watermark else "none"
    out.print(f"\nWatermark: {watermark} ({ledger.watermark_held_by}).")
    out.print(spent_today(total(ledger.spend_today), ledger.budget_used))
    if ledger.refused_routes:
        out.print(f"\n{refused_advice(ledger.refused_routes, settings)}", soft_wrap=True)
    if ledger.unsampled_routes:
        out.print(f"\nRoutes: {unsampled_advice(ledger.unsampled_routes, settings)}", soft_wrap=True)
