import asyncio
import time
from typing import TYPE_CHECKING, Annotated, Any

import typer

from shadow.cli.options import AsJson, ConfigPath
from shadow.core.errors import UserError
from shadow.reports.console import err, print_json

if TYPE_CHECKING:
    from shadow.config import Config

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
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Give the verdict. Exit 0 promote, 1 block, 3 undecided."""
    import getpass

    from pydantic import TypeAdapter

    from shadow.config import load
    from shadow.reports.terminal import exit_status, print_verdict
    from shadow.storage.step_tally import Steps
    from stats.verdict import Verdict

    if approve and restart:
        raise UserError("--approve and --restart: choose one.")
    if approve and not (by and reason):
        raise UserError("--approve goes on record. Add --by NAME and --reason TEXT.")
    settings, patience = load(config), _seconds(wait)
    if approve or restart:
        signature = {"by": by or getpass.getuser(), "reason": reason or "no reason given", "version": version}
        asyncio.run(_put_on_record(settings, name, "approve" if approve else "restart", signature))
    report = asyncio.run(_await_decision(settings, name, version, patience))
    verdict = TypeAdapter(Verdict).validate_python(report)
    if as_json:
        print_json(report)
    else:
        print_verdict(_title(report), verdict, Steps(**report["steps"]) if report.get("steps") else None)
    # A restart that worked is a success, though its verdict can only be `collecting`.
    raise typer.Exit(0 if restart and not wait else exit_status(verdict))


async def _put_on_record(config: "Config", name: str | None, action: str, signature: dict[str, Any]) -> None:
    from shadow.runtime.client import connect

    async with connect(config) as api:
        await api.post(dict[str, Any], f"{await api.candidate(name)}/{action}", **signature)


async def _await_decision(
    config: "Config", name: str | None, version: str | None, patience: float
) -> dict[str, Any]:
    from shadow.runtime.client import Unavailable, connect

    deadline = time.monotonic() + patience
    with err.status("Asking for the verdict") as progress:
        while True:
            left = deadline - time.monotonic()
            try:
                async with connect(config) as api:
                    report = await api.get(
                        dict[str, Any], f"{await api.candidate(name)}/gate", version=version
                    )
                if report["verdict"] != "collecting" or left <= 0:
                    return report
                progress.update(f"Collecting: {report['pairs']:,} pairs, {left:,.0f} s left")
            except Unavailable:
                if left <= 0:
                    raise
            await asyncio.sleep(min(_POLL_SECONDS, left))


def _seconds(duration: str | None) -> float:
    from pydantic import TypeAdapter

    from sampler.settings import Seconds

    try:
        return TypeAdapter(Seconds).validate_python(duration) if duration else 0
    except ValueError:
        raise UserError(f"--wait: {duration!r} is not a duration. Write it like 90s, 30m or 2h.") from None


def _title(report: dict[str, Any]) -> str:
    name, version, production = str(report["candidate"]), report["version"], report["production_version"]
    return (
        name
        + (f" ({version})" if version not in (None, name) else "")
        + (f" against {production}" if production else "")
    )
