"""`shadow dead-letters`: list and resend the messages that the evaluator set aside."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import AsyncExitStack
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer
from rich.table import Table

from sampler.queue import DeadLetter, Queue, QueueUnavailable, open_queue, open_tool_queue
from shadow.cli.options import AsJson, ConfigPath
from shadow.core.errors import UserError
from shadow.reports.console import out, print_json
from shadow.reports.escaping import one_line

app = typer.Typer(help="List and resend messages that the evaluator set aside.", no_args_is_help=True)

# By name: `samples`, and `tools` where the config has [[tools]].
_Queues = Mapping[str, Queue]


@dataclass(frozen=True, slots=True, kw_only=True)
class _Letter(DeadLetter):
    """A dead letter, with the name of its queue."""

    queue: str


@app.command("list")
def list_letters(config: ConfigPath = None, as_json: AsJson = False) -> None:
    """Show each dead letter and why it was set aside."""
    letters = _ask_queues(config, _dead_letters)
    if as_json:
        print_json({"dead_letters": letters})
    elif not letters:
        out.print("No dead letters.")
    else:
        table = Table(box=None)
        for title in ("id", "queue"):
            table.add_column(title, no_wrap=True)
        for title in ("failed (UTC)", "sample", "reason"):
            table.add_column(title, overflow="fold")
        for letter in letters:
            failed = datetime.fromtimestamp(letter.failed_at, UTC).strftime("%Y-%m-%d %H:%M")
            reason = one_line(letter.reason)
            table.add_row(letter.id, letter.queue, failed, letter.sample_id or "", reason)
        out.print(table)


@app.command()
def resend(
    ids: Annotated[list[str] | None, typer.Argument(help="Which letters.", show_default="all")] = None,
    config: ConfigPath = None,
    as_json: AsJson = False,
) -> None:
    """Put dead letters back on their queue, once their cause is fixed."""

    async def move(queues: _Queues) -> list[_Letter]:
        if ids:
            unknown = set(ids) - {letter.id for letter in await _dead_letters(queues)}
            if unknown:
                raise UserError(
                    f"{min(unknown)}: no such dead letter. `shadow dead-letters list` shows the ids."
                )
        return await _from_each(queues, lambda queue: queue.resend(ids or None))

    letters = _ask_queues(config, move)
    if as_json:
        print_json({"resent": letters})
    else:
        out.print(f"Dead letters resent: {len(letters)}.")


async def _dead_letters(queues: _Queues) -> list[_Letter]:
    return await _from_each(queues, lambda queue: queue.dead_letters())


async def _from_each(queues: _Queues, take: Callable[[Queue], Awaitable[list[DeadLetter]]]) -> list[_Letter]:
    letters = []
    for name, queue in queues.items():
        letters += [_Letter(**asdict(letter), queue=name) for letter in await take(queue)]
    return letters


def _ask_queues(path: Path | None, question: Callable[[_Queues], Awaitable[list[_Letter]]]) -> list[_Letter]:
    """Open the queues of the config at `path`, and call `question`. Raises UserError if one is away."""
    import asyncio

    from shadow.config import load

    async def ask() -> list[_Letter]:
        config = load(path)
        queues = {"samples": open_queue(config.queue, config.data_dir)}
        if config.tools:
            queues["tools"] = open_tool_queue(config.queue, config.data_dir)
        async with AsyncExitStack() as opened:
            for queue in queues.values():
                await opened.enter_async_context(queue)
            return await question(queues)

    try:
        return asyncio.run(ask())
    except QueueUnavailable as error:
        raise UserError(str(error)) from None
