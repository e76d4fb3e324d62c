"""`shadow demo`: run scripted agents through the whole pipeline."""

import asyncio
from typing import Annotated

import typer


def demo(
    judge: Annotated[
        list[str] | None,
        typer.Option(metavar="MODEL", help="A real judge in place of the scripted ones: about 2,000 calls."),
    ] = None,
    keep: Annotated[bool, typer.Option("--keep", help="Leave it running, with its dashboard.")] = False,
    config: Annotated[str | None, typer.Option(hidden=True)] = None,
) -> None:
    """Block one example agent and promote another. Needs no key, network or config."""
    from shadow.demo.run import run_demo

    try:
        asyncio.run(run_demo(judge or (), keep))
    except asyncio.CancelledError:
        raise typer.Abort from None
