"""`shadow check`: test the config, the connections and the judges."""

import asyncio

import typer

from shadow.cli.options import AsJson, ConfigPath
from shadow.reports.console import err, out, print_json


def check(as_json: AsJson = False, config: ConfigPath = None) -> None:
    """Test the config, each connection and each judge. Exit 1 if any fails."""
    from rich.text import Text

    from shadow.config import load

    settings = load(config)
    with err.status("Checking"):
        from shadow.runtime.checks import check_all

        checks = asyncio.run(check_all(settings))
    if as_json:
        print_json(checks)
    else:
        for result in checks:
            mark = Text("ok    ", "green") if result.ok else Text("failed", "bold red")
            out.print(mark, f"{result.name}: {result.detail}", soft_wrap=True)
    raise typer.Exit(0 if all(result.ok for result in checks) else 1)
