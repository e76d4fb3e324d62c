"""What the commands share: common options, and the way to the server."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from shadow.core.errors import UserError

if TYPE_CHECKING:
    from shadow.config import Config
    from shadow.runtime.api import Api

T = TypeVar("T")

ConfigPath = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", help="The config file.", show_default="shadow.toml")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Details = Annotated[bool, typer.Option("--details", help="Print every reason, metric and slice.")]
Judges = Annotated[
    list[str] | None, typer.Option(metavar="MODEL", help="Score the answers with this model. Repeatable.")
]
Listen = Annotated[
    list[str] | None, typer.Option(metavar="TOOLS=HOST:PORT", help="In place of a replay_listen. Repeatable.")
]


def ask_server(config: "Config", call: "Callable[[Api], Awaitable[T]]") -> T:
    """Makes one call to the running server, or to one of this command's own."""
    from shadow.runtime.client import connect

    async def ask() -> T:
        async with connect(config) as api:
            return await call(api)

    return asyncio.run(ask())


def with_judges(config: "Config", models: list[str] | None) -> "Config":
    """Puts the models of `--judge`, if it was given, in place of the config's judges."""
    from judges import JudgeSettings

    if not models:
        return config
    if not all(models):
        raise UserError("--judge: it is empty. Name a model, such as openai/gpt-6-sol.")
    return config.model_copy(update={"judges": tuple(JudgeSettings(model=model) for model in models)})
