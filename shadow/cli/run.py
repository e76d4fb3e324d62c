import asyncio
import json
import os
from typing import Annotated

import typer

from shadow.cli.candidate_flags import (
    CandidateApiBase,
    CandidateFlags,
    CandidateModel,
    CandidatePrompt,
    CandidateReplaces,
    CandidateVersion,
)
from shadow.cli.options import ConfigPath
from shadow.core.errors import UserError
from shadow.reports.console import err


def run(
    production: Annotated[
        str | None, typer.Option(metavar="URL", help="The agent that serves users.")
    ] = None,
    candidate: Annotated[
        list[str] | None, typer.Option(metavar="[NAME=]URL", help="A version to try. Repeat for several.")
    ] = None,
    candidate_model: CandidateModel = None,
    candidate_prompt: CandidatePrompt = None,
    candidate_replaces: CandidateReplaces = None,
    candidate_api_base: CandidateApiBase = None,
    candidate_version: CandidateVersion = None,
    judge: Annotated[
        list[str] | None, typer.Option(metavar="MODEL", help="A litellm model. Repeat for a panel.")
    ] = None,
    rate: Annotated[
        float | None, typer.Option(help="The share of requests to sample.", show_default="0.01")
    ] = None,
    listen: Annotated[str | None, typer.Option(metavar="HOST:PORT", help="The proxy's address.")] = None,
    proxy: Annotated[
        bool, typer.Option(help="Run the proxy too. Leave it out when it runs elsewhere.")
    ] = True,
    config: ConfigPath = None,
) -> None:
    """Run the proxy, the evaluator and the server on this machine."""
    from shadow.config import load
    from shadow.runtime.supervisor import Child, supervise

    flags = CandidateFlags(
        model=candidate_model,
        prompt=candidate_prompt,
        replaces=candidate_replaces,
        api_base=candidate_api_base,
        version=candidate_version,
    )
    candidates = flags.entries(candidate or [])
    if candidate_version and not candidates:
        raise UserError(
            "--candidate-version goes with --candidate. In a config, set the candidate's version."
        )
    # The environment carries the flags to the child processes, and through their reloads.
    overrides = {
        "SHADOW_PRODUCTION__URL": production,
        "SHADOW_CANDIDATES": json.dumps(candidates) if candidates else None,
        "SHADOW_JUDGES": judge and json.dumps([{"model": model} for model in judge]),
        "SHADOW_SAMPLING__RATE": None if rate is None else str(rate),
        "SHADOW_PROXY__LISTEN": listen,
    }
    os.environ.update({name: value for name, value in overrides.items() if value})
    if not proxy:
        from shadow.runtime import services

        return services.run(lambda: load(config), evaluate=True, serve=True)

    settings = load(config)
    settings.read_prompts()
    if not settings.production.url:
        raise UserError(
            "production.url: not set. Pass --production URL, or write a config with `shadow init`."
        )
    if err.is_terminal:
        err.print(
            f"Point clients at http://{settings.proxy.listen}. Sampling {settings.sampling.rate * 100:g}%."
        )
        err.print(f"Watch {settings.server.url}, or ask `shadow gate`.")
    where = ("--config", str(config)) if config else ()
    raise typer.Exit(asyncio.run(supervise(Child("proxy", *where), Child("run", "--no-proxy", *where))))
