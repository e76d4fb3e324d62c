"""The consoles that commands print to."""

import typer
from pydantic_core import to_json
from rich.console import Console

# Users' text passes through these, so nothing in it may be read as markup.
out = Console(markup=False, highlight=False, emoji=False)
err = Console(markup=False, highlight=False, emoji=False, stderr=True)


def print_json(value: object) -> None:
    typer.echo(to_json(value, indent=2, inf_nan_mode="null"))
