"""What every command shares: its common options and where it prints."""

from pathlib import Path
from typing import Annotated

import typer
from pydantic_core import to_json
from rich.console import Console

ConfigPath = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", help="The config file.", show_default="shadow.toml")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Listen = Annotated[
    list[str] | None, typer.Option(metavar="TOOLS=HOST:PORT", help="In place of a replay_listen. Repeatable.")
]

# Users' text passes through these, so nothing in it may be read as markup.
out = Console(markup=False, highlight=False, emoji=False)
err = Console(markup=False, highlight=False, emoji=False, stderr=True)


def print_json(value: object) -> None:
    typer.echo(to_json(value, indent=2, inf_nan_mode="null"))
