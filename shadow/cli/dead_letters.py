"""`shadow dead-letters`: list and resend the messages that the evaluator set aside."""

from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer
from rich.table import Table

from sampler.queue import DeadLetter, Queue, QueueUnavailable, open_queue
from shadow.cli.options import AsJson, ConfigPath
from shadow.core.errors import UserError
from shadow.reports.console import out, print_json
from shadow.reports.escaping import one_line

app = typer.Typer(help="List and resend messages that the evaluator set aside.", no_args_is_help=True)


@app.command("list")
def list_letters(config: ConfigPath = None, as_json: AsJson = False) -> None:
    """Show each dead letter and why it was set aside."""
    letters = _ask_queue(config, lambda queue: queue.dead_letters())
    if as_json:
        print_json({"dead_letters": letters})
    elif not letters:
        out.print("No dead letters.")
    else:
        table = Table(box=None)
        table.add_column("id", no_wrap=True)
        for title in ("failed (UTC)", "sample", "reason"):
            table.add_column(title, overflow="fold")
        for letter in letters:
            failed = datetime.fromtimestamp(letter.failed_at, UTC).strftime("%Y-%m-%d %H:%M")
            reason = one_line(letter.reason)
            table.add_row(letter.id, failed, letter.sample_id or "", reason)
        out.print(table)


@app.command()
def resend(
    ids: Annotated[list[str] | None, typer.Argument(help="Which letters.", show_default="all")] = None,
    config: ConfigPath = None,
    as_json: AsJson = False,
) -> None:
    """Put dead letters back on the queue, once their cause is fixed."""

    async def move(queue: Queue) -> list[DeadLetter]:
        if ids:
            unknown = set(ids) - {letter.id for letter in await queue.dead_letters()}
            if unknown:
                raise UserError(
                    f"{min(unknown)}: no such dead letter. `shadow dead-letters list` shows the ids."
                )
        return await queue.resend(ids or None)

    letters = _ask_queue(config, move)
    if as_json:
        print_json({"resent": letters})
    else:
        out.print(f"Dead letters resent: {len(letters)}.")


def _ask_queue(
    path: Path | None, question: Callable[[Queue], Awaitable[list[DeadLetter]]]
) -> list[DeadLetter]:
    """Open the queue of the config at `path`, and call `question` on it. Raises UserError if it is away."""
    import asyncio

    from shadow.config import load

    async def ask() -> list[DeadLetter]:
        config = load(path)
        async with open_queue(config.queue, config.data_dir) as queue:
            return await question(queue)

    try:
        return asyncio.run(ask())
    except QueueUnavailable as error:
        raise UserError(str(error)) from None
