"""The `shadow` command. Each command's module loads only when it is named, so start-up stays quick."""

import io
import sys
from importlib import import_module
from importlib.metadata import version
from typing import Annotated

import typer

from judges import mark_own_process
from shadow.core import logs
from shadow.core.errors import UserError

# Each name is a module of this package, which holds a function of that name or a Typer `app`.
_COMMANDS = {
    "Start": ("demo", "init", "check", "run", "seal"),
    "Decide": ("gate", "status", "compare", "plan", "report", "export"),
    "Watch": ("alerts", "baseline", "calibrate"),
    "Test offline": ("replay", "suite", "improve"),
    "Operate": ("proxy", "ingest", "evaluate", "serve", "dead-letters", "forget"),
}


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"shadow {version('shadow-eval')}")
        raise typer.Exit


_Version = Annotated[
    bool,
    typer.Option("--version", help="Print the version and exit.", callback=_print_version, is_eager=True),
]


def build(only: str | None = None) -> typer.Typer:
    """Build the Typer application. If `only` names a command, no other command is imported."""
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

    @app.callback()
    def shadow(_: _Version = False) -> None:
        """Tell from live traffic whether a new version of an agent is safe to ship."""
        logs.configure()

    panels = {name: panel for panel, names in _COMMANDS.items() for name in names}
    wanted = [only] if only in panels else list(panels)
    for name in wanted:
        identifier = name.replace("-", "_")
        module = import_module(f"shadow.cli.{identifier}")
        if hasattr(module, "app"):
            app.add_typer(module.app, name=name, rich_help_panel=panels[name])
        else:
            app.command(name, rich_help_panel=panels[name])(getattr(module, identifier))
    return app


def main() -> None:
    """Run the command line. A UserError prints its message and exits with status 2."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    mark_own_process()
    try:
        build(only=sys.argv[1] if sys.argv[1:] else None)(prog_name="shadow")
    except UserError as error:
        typer.echo(f"shadow: {error}", err=True)
        sys.exit(2)
