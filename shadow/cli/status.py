"""`shadow status`: show how many samples have reached each stage."""

from dataclasses import asdict

from shadow.cli.options import AsJson, ConfigPath, ask_server
from shadow.reports.console import out, print_json


def status(as_json: AsJson = False, config: ConfigPath = None) -> None:
    """Show where every sample is, from seen to stored."""
    from rich.table import Table

    from shadow.config import load
    from shadow.reports.refused import refused_advice
    from shadow.reports.unsampled import unsampled_advice

    settings = load(config)
    ledger = ask_server(settings, lambda api: api.status())
    if as_json:
        print_json(ledger)
        return
    counts = {**asdict(ledger.stages), "on the way": ledger.on_the_way}
    for reason, count in ledger.dropped.items():
        counts[f"dropped: {reason}"] = count
    table = Table.grid(padding=(0, 2))
    table.add_column()
    table.add_column(justify="right")
    for label, count in counts.items():
        table.add_row(label, f"{count:,}")
    out.print(table)
    watermark = f"{ledger.watermark:%Y-%m-%d %H:%M:%S} UTC" if ledger.watermark else "none"
    out.print(f"\nWatermark: {watermark} ({ledger.watermark_held_by}).")
    counted = sum(spend.dollars for spend in ledger.spend_today)
    assumed = sum(spend.estimated_dollars for spend in ledger.spend_today)
    out.print(spent_today(counted, assumed, ledger.budget_used))
    if ledger.refused_routes:
        out.print(f"\n{refused_advice(ledger.refused_routes, settings)}", soft_wrap=True)
    if ledger.unsampled_routes:
        out.print(f"\nRoutes: {unsampled_advice(ledger.unsampled_routes, settings)}", soft_wrap=True)


def spent_today(counted: float, assumed: float, budget_used: float | None) -> str:
    """Says what is known to be spent, apart from what the budget assumes for models without a price."""
    line = f"Spent today: ${max(counted - assumed, 0):,.2f}"
    if assumed:
        line += f", and calls with no known price, which budget.unpriced counts as ${assumed:,.2f}"
    return line + ("." if budget_used is None else f". That is {budget_used:.0%} of the budget.")
