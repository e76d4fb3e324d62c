"""What every command shares: its common options and where it prints."""

from pathlib import Path
from typing import Annotated

import typer

ConfigPath = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", help="The config file.", show_default="shadow.toml")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Listen = Annotated[
    list[str] | None, typer.Option(metavar="TOOLS=HOST:PORT", help="In place of a replay_listen. Repeatable.")
]
