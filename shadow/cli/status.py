import asyncio
from typing import Any

from shadow.cli.options import AsJson, ConfigPath
from shadow.reports.console import out, print_json


def status(as_json: AsJson = False, config: ConfigPath = None) -> None:
    """Show where every sample is, from seen to stored."""
    from rich.table import Table

    from shadow.config import load
    from shadow.runtime.client import connect

    async def fetch() -> dict[str, Any]:
        async with connect(load(config)) as api:
            return await api.get(dict[str, Any], "/status")

    ledger = asyncio.run(fetch())
    if as_json:
        print_json(ledger)
        return
    counts = {
        **ledger["stages"],
        "on the way": ledger["on_the_way"],
        **{f"dropped: {reason}": count for reason, count in ledger["dropped"].items()},
    }
    table = Table.grid(padding=(0, 2))
    table.add_column()
    table.add_column(justify="right")
    for label, count in counts.items():
        table.add_row(label, f"{count:,}")
    out.print(table)
    out.print(f"\nWatermark: {ledger['watermark'] or 'none'} ({ledger['watermark_held_by']}).")
    spent = sum(each["dollars"] for each in ledger["spend_today"])
    share = "" if ledger["budget_used"] is None else f", {ledger['budget_used']:.0%} of the budget"
    out.print(f"Spent today: ${spent:,.2f}{share}.")
