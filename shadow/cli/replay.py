import asyncio
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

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
from shadow.cli.options import AsJson, ConfigPath, Details, Judges, Listen, ask_server, with_judges
from shadow.core.errors import UserError
from shadow.reports.console import err, out, print_json

if TYPE_CHECKING:
    from shadow.config import Config
    from shadow.config.candidates import CandidateSettings
    from shadow.gate.replay import Replayed
    from shadow.runtime.api import Api
    from shadow.sources.stored_samples import StoredSample

_PAGE = 500
_LOG_LIMIT, _STORED_LIMIT = 10_000, 500


def replay(
    files: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[FILE]...",
            help="Logs, traces, or one file from `shadow export`.",
            show_default="the store",
        ),
    ] = None,
    candidate: Annotated[
        str | None, typer.Option(metavar="NAME|URL", help="Who answers, unless the config has just one.")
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
    limit: Annotated[
        int | None,
        typer.Option(
            min=1,
            max=100_000,
            help="The most samples: a log's at random, or else the newest.",
            show_default=f"{_LOG_LIMIT} of a log, or else {_STORED_LIMIT}",
        ),
    ] = None,
    since: Annotated[
        str | None, typer.Option(metavar="TIME", help="Only samples stored since, in UTC.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what a log would cost, and stop.")] = False,
    keep: Annotated[bool, typer.Option("--keep", help="Store a log's replay for the dashboard.")] = False,
    fresh: Annotated[bool, typer.Option("--fresh", help="Do not resume a log's interrupted replay.")] = False,
    judge: Judges = None,
    listen: Listen = None,
    details: Details = False,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Send a log or stored samples to a candidate. Exit 0 promote, 1 block, 3 undecided."""
    from shadow.cli.replay_log import replay_log
    from shadow.config import load
    from shadow.gate.log_replay.run import Options
    from shadow.reports.refused import refused_advice
    from shadow.reports.terminal import exit_status, print_verdict
    from shadow.runtime.replay_client import ServerKeeper
    from shadow.sources.exports import is_export
    from shadow.tools import offline

    if files and since:
        raise UserError("--since chooses from the store. For a file, give it to `shadow export`.")
    settings = offline.moved(with_judges(load(config), judge), listen or ())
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
    agent = flags.choose(settings, candidate)
    if files and not any(map(is_export, files)):
        keeper = ServerKeeper(settings) if keep else None
        options = Options(files=files, limit=limit or _LOG_LIMIT, fresh=fresh, keeper=keeper)
        verdict = replay_log(settings, agent, options, dry_run=dry_run)
    elif dry_run or keep or fresh:
        raise UserError("--dry-run, --keep and --fresh are for a log, and not for the store or its export.")
    else:
        verdict = _replay_stored(settings, agent, files or [], limit or _STORED_LIMIT, since)
    if verdict is None:
        return
    if as_json:
        print_json(verdict)
    else:
        print_verdict(
            f"{agent.name} {candidate_version or ''}".strip(), verdict, verdict.steps, details=details
        )
        if verdict.refused_routes:
            out.print(f"\n{refused_advice(verdict.refused_routes, settings)}", soft_wrap=True)
    raise typer.Exit(exit_status(verdict))


def _replay_stored(
    config: "Config", agent: "CandidateSettings", exports: list[Path], limit: int, since: str | None
) -> "Replayed":
    """Replays the newest samples of an export, or else of the store."""
    from rich.progress import Progress

    from shadow.gate.replay import replay_samples
    from shadow.sources.exports import exported

    if len(exports) > 1:
        raise UserError("A file from `shadow export` is replayed alone. Give just that one.")
    cases = (
        exported(exports[0], limit) if exports else ask_server(config, lambda api: _stored(api, limit, since))
    )
    with Progress(console=err, transient=True, disable=not err.is_terminal) as progress:
        bar = progress.add_task("Replaying", total=len(cases))
        return asyncio.run(replay_samples(cases, config, agent, lambda: progress.advance(bar)))


async def _stored(api: "Api", limit: int, since: str | None) -> "list[StoredSample]":
    """Reads the newest samples that still have their text, and returns them oldest first."""
    from shadow.sources.stored_samples import from_store

    samples: list[StoredSample] = []
    async for page in api.pages(None, min(_PAGE, limit), since):
        found = from_store(page.pairs, await api.request_options(page.pairs))
        samples += found
        if not found or len(samples) >= limit:
            break
    if not samples:
        raise UserError(
            "There is no stored sample to replay. Let Shadow sample some traffic, or give a file."
        )
    return samples[:limit][::-1]
