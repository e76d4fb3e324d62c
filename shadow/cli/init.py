"""`shadow init`: write a starter config."""

from importlib.resources import files
from pathlib import Path

from shadow.cli.options import ConfigPath
from shadow.core.errors import UserError
from shadow.reports.console import out


def init(config: ConfigPath = None) -> None:
    """Write a short commented config."""
    path = config or Path("shadow.toml")
    try:
        with path.open("xb") as file:
            file.write(files("shadow.config").joinpath("starter.toml").read_bytes())
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}. Name another file with --config.") from None
    out.print(f"Wrote {path}. Fill in your addresses, then run `shadow check` and `shadow run`.")
