"""`shadow check`: test the config, the connections and the judges."""

import asyncio
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from shadow.cli.options import AsJson, ConfigPath
from shadow.reports.console import err, out, print_json

if TYPE_CHECKING:
    from shadow.config import Config


def check(
    exchange: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Only show what the formats read in this one captured exchange."),
    ] = None,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Test the config, each connection and each judge. Exit 1 if any fails."""
    from rich.text import Text

    from shadow.config import load

    settings = load(config)
    if exchange:
        _show_reading(exchange, settings, as_json)
        return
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


def _show_reading(path: Path, settings: "Config", as_json: bool) -> None:
    from shadow.reports.reading import reading_text
    from shadow.sources.exchange_file import read_exchange_file

    reading = read_exchange_file(path, settings)
    if as_json:
        print_json(reading)
    else:
        out.print(reading_text(reading), soft_wrap=True)
    raise typer.Exit(1 if reading.problem else 0)
