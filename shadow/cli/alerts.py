"""`shadow alerts`"""

import asyncio
import getpass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import quote

import typer
from rich.table import Table

from shadow.cli.options import AsJson, ConfigPath
from shadow.core.errors import UserError
from shadow.reports.console import out, print_json

if TYPE_CHECKING:
    from shadow.alerts.incident import Incident

app = typer.Typer(help="List, acknowledge and silence incidents, and send a test page.")

Id = Annotated[str, typer.Argument(metavar="ID", help="The incident.")]
By = Annotated[str | None, typer.Option(metavar="NAME", help="Who you are.", show_default="your login")]
OnlyOpen = Annotated[bool, typer.Option("--open", help="Leave out what is resolved.")]


@app.callback(invoke_without_command=True)
def alerts(
    context: typer.Context, only_open: OnlyOpen = False, as_json: AsJson = False, config: ConfigPath = None
) -> None:
    if context.invoked_subcommand is None:
        list_incidents(only_open, as_json, config)
    else:
        # `shadow alerts --config FILE test` must not page the receivers of another config.
        context.default_map = {context.invoked_subcommand: {"config": config, "as_json": as_json}}


@app.command("list")
def list_incidents(only_open: OnlyOpen = False, as_json: AsJson = False, config: ConfigPath = None) -> None:
    """Show the latest incidents."""
    answer = _ask(config, f"/incidents?open={only_open}")
    if as_json:
        print_json(answer)
    elif not answer["incidents"]:
        out.print("No open incidents." if only_open else "No incidents.")
    else:
        table = Table(box=None)
        for title in ("id", "fired (UTC)", "severity", "state"):
            table.add_column(title, no_wrap=True)
        table.add_column("title", overflow="fold")
        for each in map(_incident, answer["incidents"]):
            table.add_row(each.id, f"{each.fired_at:%Y-%m-%d %H:%M}", each.severity, each.state, each.title)
        out.print(table)


@app.command()
def show(incident: Id, as_json: AsJson = False, config: ConfigPath = None) -> None:
    """Show what moved, with links to the worst examples."""
    _report(_ask(config, _path(incident)), as_json, config)


@app.command("ack")
def acknowledge(incident: Id, by: By = None, as_json: AsJson = False, config: ConfigPath = None) -> None:
    """Say that you are on it."""
    _report(_ask(config, f"{_path(incident)}/acknowledge", by=by or getpass.getuser()), as_json, config)


@app.command()
def silence(
    incident: Id,
    duration: Annotated[str, typer.Option("--for", metavar="1h", help="How long, up to 30d.")] = "1h",
    by: By = None,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Page about neither an incident nor its return for a while."""
    answer = _ask(config, f"{_path(incident)}/silence", by=by or getpass.getuser(), seconds=duration)
    _report(answer, as_json, config)


@app.command("test")
def send_test_page(
    severity: Annotated[str, typer.Option(help="warning, error or critical.")] = "critical",
    by: By = None,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Have the server send a test page. Exit 1 if a receiver does not take it."""
    answer = _ask(config, "/alerts/test", by=by or getpass.getuser(), severity=severity)
    if as_json:
        print_json(answer)
    else:
        for receiver, failure in answer["failures"].items():
            out.print(f"{receiver}: {f'failed: {failure}' if failure else 'delivered'}.")
    raise typer.Exit(1 if any(answer["failures"].values()) else 0)


def _path(incident: str) -> str:
    if not incident.strip().isalnum():
        raise UserError(f"{incident!r} is not an incident's id. `shadow alerts` lists them.")
    return f"/incidents/{quote(incident.strip().lower())}"


def _ask(config: Path | None, path: str, **body: str) -> dict[str, Any]:
    from shadow.config import load
    from shadow.runtime.client import connect

    async def ask() -> dict[str, Any]:
        async with connect(load(config)) as api:
            return await (api.post if body else api.get)(dict[str, Any], path, **body)

    return asyncio.run(ask())


def _incident(answer: object) -> "Incident":
    from pydantic import TypeAdapter

    from shadow.alerts.incident import Incident

    return TypeAdapter(Incident).validate_python(answer)


def _report(answer: object, as_json: bool, config: Path | None) -> None:
    from shadow.alerts.payloads import Notification
    from shadow.config import load

    if as_json:
        print_json(answer)
        return
    incident = _incident(answer)
    page = Notification(incident, load(config).server.url)
    lines = [page.headline, *page.text.split("\n")]
    if acknowledged := incident.acknowledged:
        lines.append(f"{acknowledged.by} acknowledged it at {acknowledged.at:%Y-%m-%d %H:%M} UTC.")
    if silenced := incident.silenced:
        lines.append(f"{silenced.by} silenced it until {silenced.until:%Y-%m-%d %H:%M} UTC.")
    for line in lines:
        # A slice's name comes from a request.
        out.print("".join(filter(str.isprintable, line)), soft_wrap=True)
