import asyncio
import json
import os
from typing import Annotated

import typer

from shadow.cli.candidate_flags import (
    CandidateAllow,
    CandidateApiBase,
    CandidateCommand,
    CandidateEnv,
    CandidateFlags,
    CandidateModel,
    CandidatePort,
    CandidatePrompt,
    CandidateReplaces,
    CandidateVersion,
    CandidateWithout,
    NoSideEffects,
)
from shadow.cli.options import ConfigPath
from shadow.core.errors import UserError
from shadow.core.imports import uncollected
from shadow.reports.console import err

_NOT_LISTENING = (
    "The listener cannot start, for the cause above, so no trace or log is sampled. The proxy still serves. "
    "Shadow tries again until it is fixed."
)


def run(
    production: Annotated[
        str | None, typer.Option(metavar="URL", help="The agent that serves users.")
    ] = None,
    candidate: Annotated[
        list[str] | None, typer.Option(metavar="[NAME=]URL", help="A version to try. Repeat for several.")
    ] = None,
    candidate_command: CandidateCommand = None,
    candidate_port: CandidatePort = None,
    candidate_allow: CandidateAllow = None,
    candidate_env: CandidateEnv = None,
    candidate_model: CandidateModel = None,
    candidate_prompt: CandidatePrompt = None,
    candidate_replaces: CandidateReplaces = None,
    candidate_api_base: CandidateApiBase = None,
    candidate_without: CandidateWithout = None,
    candidate_version: CandidateVersion = None,
    no_side_effects: NoSideEffects = False,
    judge: Annotated[
        list[str] | None, typer.Option(metavar="MODEL", help="A litellm model. Repeat for a panel.")
    ] = None,
    rate: Annotated[
        float | None, typer.Option(help="The share of requests to sample.", show_default="0.01")
    ] = None,
    listen: Annotated[str | None, typer.Option(metavar="HOST:PORT", help="The proxy's address.")] = None,
    proxy: Annotated[
        bool, typer.Option(help="Run the proxy and the listener too, unless they run elsewhere.")
    ] = True,
    config: ConfigPath = None,
) -> None:
    """Run the proxy or the listener, the evaluator and the server on this machine."""
    with uncollected():
        from shadow.config import load
        from shadow.runtime.supervisor import Child, supervise

    flags = CandidateFlags(
        model=candidate_model,
        prompt=candidate_prompt,
        replaces=candidate_replaces,
        api_base=candidate_api_base,
        without=candidate_without,
        command=candidate_command,
        port=candidate_port,
        allow=candidate_allow,
        env=candidate_env,
        version=candidate_version,
        no_side_effects=no_side_effects,
    )
    candidates = flags.entries(candidate or [])
    if candidate_version and not candidates:
        raise UserError(
            "--candidate-version goes with --candidate. In a config, set the candidate's version."
        )
    if candidate_allow and not candidates:
        raise UserError("--candidate-allow goes with --candidate-command. In a config, set allow.")
    if no_side_effects and not candidates:
        raise UserError('--no-side-effects goes with --candidate. In a config, set side_effects = "none".')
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
        with uncollected():
            from shadow.runtime import services

        return services.run(lambda: load(config), evaluate=True, serve=True)

    settings = load(config)
    settings.read_prompts()
    where = ("--config", str(config)) if config else ()
    sources, directions = [], []
    if settings.production.url:
        sources.append(Child("proxy", *where))
        directions.append(f"Point clients at http://{settings.proxy.listen}.")
    if settings.ingest:
        sources.append(Child("ingest", *where, if_refused=_NOT_LISTENING))
        directions.append(f"Send traces and logs to http://{settings.ingest.listen}.")
    if not sources:
        raise UserError(
            "production.url: not set. Pass --production URL, or write a config with `shadow init`. "
            "To take traces or logs in place of a proxy, add [ingest]."
        )
    if err.is_terminal:
        err.print(*directions, f"Sampling {settings.sampling.rate * 100:g}%.")
        err.print(f"Watch {settings.server.url}, or ask `shadow gate`.")
    raise typer.Exit(asyncio.run(supervise(sources, Child("run", "--no-proxy", *where, may_outlive=False))))
