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
        for each in checks:
            mark = Text("ok    ", "green") if each.ok else Text("failed", "bold red")
            out.print(mark, f"{each.name}: {each.detail}", soft_wrap=True)
    raise typer.Exit(0 if all(each.ok for each in checks) else 1)
