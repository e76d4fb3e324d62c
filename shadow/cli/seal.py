import asyncio
from pathlib import Path
from typing import Annotated

import typer

from shadow.cli.candidate_flags import variable_keys
from shadow.cli.options import ConfigPath
from shadow.core.errors import UserError


def seal(
    command: Annotated[list[str], typer.Argument(metavar="-- CMD...", help="The candidate's command.")],
    port: Annotated[
        int | None,
        typer.Option(min=1, max=65535, help="Where it listens.", show_default="the first port that it opens"),
    ] = None,
    listen: Annotated[
        int | None,
        typer.Option(
            metavar="PORT", min=1, max=65535, help="Its port outside the seal.", show_default="the same"
        ),
    ] = None,
    env: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME[=VALUE]", help="Give it a variable, such as its model's key. Repeatable."),
    ] = None,
    hide: Annotated[
        list[Path] | None, typer.Option(metavar="PATH", help="Hide a file or folder from it. Repeatable.")
    ] = None,
    config: ConfigPath = None,
) -> None:
    """Run a candidate so that it cannot act, for an evaluator on this machine to call by its URL."""
    from pydantic import ValidationError

    from judges import first_problem
    from shadow.config import load
    from shadow.config.candidates import CandidateSettings
    from shadow.seal.seals import terms_of
    from shadow.seal.server import SealServer
    from shadow.tools.sealed import SealedGateway

    settings = load(config)
    keys = {"name": "candidate", "command": command, "port": port, "hide": hide or (), **variable_keys(env)}
    try:
        candidate = CandidateSettings.model_validate(keys)
    except ValidationError as error:
        raise UserError(f"seal: {first_problem(error)}.") from None
    # Until an evaluator brings its own terms, the command trusts an authority that signs nothing.
    server = SealServer(candidate, settings, terms_of(SealedGateway(candidate, settings)))
    try:
        asyncio.run(server.run(listen or port))
    except UserError as error:
        raise UserError(f"candidate: {error}") from None
