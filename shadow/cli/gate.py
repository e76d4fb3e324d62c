"""`shadow gate`: give, await or approve a verdict, or restart a comparison."""

import asyncio
import time
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from shadow.cli.options import AsJson, ConfigPath, Details, ask_server
from shadow.core.errors import UserError
from shadow.reports.console import err, print_json

if TYPE_CHECKING:
    from shadow.config import Config
    from shadow.gate.report import Report

_POLL_SECONDS = 2


def gate(
    name: Annotated[str | None, typer.Argument(help="The candidate, if there are several.")] = None,
    version: Annotated[
        str | None, typer.Option(help="Answer only for this version of the candidate.")
    ] = None,
    wait: Annotated[str | None, typer.Option(metavar="30m", help="Wait this long for a decision.")] = None,
    approve: Annotated[bool, typer.Option("--approve", help="Accept a block on quality or cost.")] = False,
    restart: Annotated[bool, typer.Option("--restart", help="Begin the comparison again.")] = False,
    by: Annotated[str | None, typer.Option(metavar="NAME", help="Who approves or restarts.")] = None,
    reason: Annotated[str | None, typer.Option(help="Why, for the record.")] = None,
    details: Details = False,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Give the verdict. Exit 0 promote, 1 block, 3 undecided."""
    import getpass

    from shadow.config import load
    from shadow.reports.terminal import exit_status, print_verdict

    if approve and restart:
        raise UserError("--approve and --restart: choose one.")
    if approve and not (by and reason):
        raise UserError("--approve goes on record. Add --by NAME and --reason TEXT.")
    settings, wait_seconds = load(config), _seconds(wait)
    if approve or restart:
        action: Literal["approve", "restart"] = "approve" if approve else "restart"
        who, why = by or getpass.getuser(), reason or "no reason given"
        ask_server(settings, lambda api: api.put_on_record(name, action, version, who, why))
    report = asyncio.run(_await_decision(settings, name, version, wait_seconds))
    if as_json:
        print_json(report)
    else:
        print_verdict(report.title, report, report.steps, details=details)
    # A restart that worked is a success, though its verdict can only be `collecting`.
    raise typer.Exit(0 if restart and not wait else exit_status(report))


async def _await_decision(
    config: "Config", name: str | None, version: str | None, wait_seconds: float
) -> "Report":
    """Poll until the verdict is no longer `collecting` or the time is up, and return the last report.

    Raises Unavailable only if the server is still away when the time is up.
    """
    from shadow.core.errors import Unavailable
    from shadow.runtime.client import connect

    deadline = time.monotonic() + wait_seconds
    with err.status("Asking for the verdict") as progress:
        while True:
            seconds_left = deadline - time.monotonic()
            try:
                async with connect(config) as api:
                    report = await api.verdict(name, version)
                if report.verdict != "collecting" or seconds_left <= 0:
                    return report
                progress.update(f"Collecting: {report.pairs:,} pairs, {seconds_left:,.0f} s left")
            except Unavailable:
                if seconds_left <= 0:
                    raise
            await asyncio.sleep(min(_POLL_SECONDS, seconds_left))


def _seconds(duration: str | None) -> float:
    from pydantic import TypeAdapter

    from sampler import Seconds

    try:
        return TypeAdapter(Seconds).validate_python(duration) if duration else 0
    except ValueError:
        raise UserError(f"--wait: {duration!r} is not a duration. Write it like 90s, 30m or 2h.") from None
