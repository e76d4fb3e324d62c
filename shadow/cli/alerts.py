"""`shadow alerts`: list, acknowledge and silence incidents, and send a test page."""

import getpass
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.table import Table

from shadow.cli.options import AsJson, ConfigPath, ask_server
from shadow.config import load
from shadow.core.errors import UserError
from shadow.reports.console import out, print_json
from shadow.reports.escaping import one_line

if TYPE_CHECKING:
    from shadow.alerts.incident import LiveIncident
    from shadow.runtime.api import Api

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
    answer = ask_server(load(config), lambda api: api.incidents(only_open=only_open))
    if as_json:
        print_json(answer)
    elif not answer.incidents:
        out.print("No open incidents." if only_open else "No incidents.")
    else:
        table = Table(box=None)
        for title in ("id", "fired (UTC)", "severity", "state"):
            table.add_column(title, no_wrap=True)
        table.add_column("title", overflow="fold")
        for incident in answer.incidents:
            fired = f"{incident.fired_at:%Y-%m-%d %H:%M}"
            table.add_row(incident.id, fired, incident.severity, _state(incident), incident.title)
        out.print(table)


@app.command()
def show(incident: Id, as_json: AsJson = False, config: ConfigPath = None) -> None:
    """Show what moved, with links to the worst examples."""
    _show(lambda api: api.incident(_parse_id(incident)), as_json, config)


@app.command("ack")
def acknowledge(incident: Id, by: By = None, as_json: AsJson = False, config: ConfigPath = None) -> None:
    """Say that you are on it."""
    _show(lambda api: api.acknowledge(_parse_id(incident), by or getpass.getuser()), as_json, config)


@app.command()
def silence(
    incident: Id,
    duration: Annotated[str, typer.Option("--for", metavar="1h", help="How long, up to 30d.")] = "1h",
    by: By = None,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Page about neither an incident nor its return for a while."""
    _show(lambda api: api.silence(_parse_id(incident), by or getpass.getuser(), duration), as_json, config)


@app.command()
def unsilence(incident: Id, by: By = None, as_json: AsJson = False, config: ConfigPath = None) -> None:
    """Lift an incident's silence."""
    _show(lambda api: api.unsilence(_parse_id(incident), by or getpass.getuser()), as_json, config)


@app.command("test")
def send_test_page(
    severity: Annotated[str, typer.Option(help="warning, error or critical.")] = "critical",
    by: By = None,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Have the server send a test page. Exit 1 if a receiver does not take it."""
    answer = ask_server(load(config), lambda api: api.send_test_page(by or getpass.getuser(), severity))
    if as_json:
        print_json(answer)
    else:
        for receiver, failure in answer.failures.items():
            outcome = f"failed: {failure}" if failure else "delivered"
            out.print(f"{receiver}: {outcome}.")
    raise typer.Exit(1 if any(answer.failures.values()) else 0)


def _state(incident: "LiveIncident") -> str:
    notes = ["recovering"] * incident.recovering + ["not delivered"] * bool(incident.undelivered)
    return "\n".join([incident.state, *notes])


def _parse_id(incident: str) -> str:
    if not incident.strip().isalnum():
        raise UserError(f"{incident!r} is not an incident's id. `shadow alerts` lists them.")
    return incident.strip().lower()


def _show(call: "Callable[[Api], Awaitable[LiveIncident]]", as_json: bool, config: Path | None) -> None:
    """Make a call that returns an incident, and print the incident."""
    from shadow.alerts.payloads import Notification
    from stats import moment

    settings = load(config)
    incident = ask_server(settings, call)
    if as_json:
        print_json(incident)
        return
    page = Notification(incident, settings.server.url)
    lines = [page.headline, *page.text.split("\n")]
    acknowledged, silenced = incident.acknowledged, incident.silenced
    if acknowledged:
        lines.append(f"{acknowledged.by} acknowledged it at {moment(acknowledged.at.timestamp())}.")
    if silenced and silenced.lifted_by:
        lines.append(f"{silenced.lifted_by} lifted the silence at {moment(silenced.until.timestamp())}.")
    elif silenced:
        lines.append(f"{silenced.by} silenced it until {moment(silenced.until.timestamp())}.")
    lines += [*incident.recovery, *(failure.summary for failure in incident.undelivered)]
    for line in lines:
        # A line may hold a slice's name, which comes from a request and so must be escaped.
        out.print(one_line(line), soft_wrap=True)
