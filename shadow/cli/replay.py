import asyncio
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from shadow.cli.options import AsJson, ConfigPath, Listen
from shadow.core.errors import UserError
from shadow.reports.console import err, print_json

if TYPE_CHECKING:
    from shadow.config import Config
    from shadow.config.candidates import CandidateSettings
    from shadow.sources.stored_samples import StoredSample

# Someone is waiting, so a mistyped URL should not take a minute to show.
_PATIENCE = 5.0


def replay(
    file: Annotated[
        Path | None, typer.Argument(help="JSON Lines from `shadow export`.", show_default="the store")
    ] = None,
    candidate: Annotated[
        str | None, typer.Option(metavar="NAME|URL", help="Who answers, unless the config has just one.")
    ] = None,
    candidate_version: Annotated[
        str | None, typer.Option(metavar="VERSION", help="Names the candidate's build in the verdict.")
    ] = None,
    limit: Annotated[int, typer.Option(min=1, max=100_000, help="How many samples, from the newest.")] = 500,
    since: Annotated[
        str | None, typer.Option(metavar="TIME", help="Only samples stored since, in UTC.")
    ] = None,
    judge: Annotated[
        list[str] | None, typer.Option(metavar="MODEL", help="Score the answers with this model. Repeatable.")
    ] = None,
    listen: Listen = None,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Send stored samples and their recorded tools to a candidate. Exit 0 promote, 1 block, 3 undecided."""
    from rich.progress import Progress

    from judges.settings import JudgeSettings
    from shadow.config import load
    from shadow.gate.replay import replay_samples
    from shadow.reports.terminal import exit_status, print_verdict
    from shadow.sources.stored_samples import exported
    from shadow.tools import offline

    if not all(judge or ()):
        raise UserError("--judge: it is empty. Name a model, such as openai/gpt-6-sol.")
    if file and since:
        raise UserError("--since chooses from the store. For a file, give it to `shadow export`.")
    settings = load(config)
    judges = tuple(JudgeSettings(model=model) for model in judge or ()) or settings.judges
    settings = offline.moved(settings, listen or ()).model_copy(update={"judges": judges})
    agent = _candidate(settings, candidate)
    if candidate_version:
        agent = agent.model_copy(update={"version": candidate_version})
    cases = exported(file, limit) if file else asyncio.run(_stored(settings, limit, since))
    with Progress(console=err, transient=True, disable=not err.is_terminal) as progress:
        bar = progress.add_task("Replaying", total=len(cases))
        verdict = asyncio.run(replay_samples(cases, settings, agent, lambda: progress.advance(bar)))
    if as_json:
        print_json(verdict)
    else:
        print_verdict(f"{agent.name} {candidate_version or ''}".strip(), verdict, verdict.steps)
    raise typer.Exit(exit_status(verdict))


async def _stored(config: "Config", limit: int, since: str | None) -> "list[StoredSample]":
    from shadow.runtime.client import connect
    from shadow.sources.stored_samples import stored

    async with connect(config) as api:
        return await stored(api, limit, since)


def _candidate(config: "Config", named: str | None) -> "CandidateSettings":
    from shadow.config.candidates import CandidateSettings

    known = {each.name: each for each in config.candidates}
    if named is None and len(known) == 1:
        return config.candidates[0]
    if named in known:
        return known[named]
    try:
        return CandidateSettings(name="candidate", url=named or "", retry_for=_PATIENCE)
    except ValueError:
        others = f", or one of {', '.join(known)}" if known else ""
        raise UserError(f"--candidate: give a URL like http://127.0.0.1:8001{others}.") from None
