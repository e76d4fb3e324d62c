import asyncio
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from shadow.cli.candidate_flags import (
    CandidateApiBase,
    CandidateFlags,
    CandidateModel,
    CandidatePrompt,
    CandidateReplaces,
    CandidateVersion,
)
from shadow.cli.options import AsJson, ConfigPath, Judges, Listen, ask_server, with_judges
from shadow.core.errors import UserError
from shadow.reports.console import err, print_json

if TYPE_CHECKING:
    from shadow.runtime.api import Api
    from shadow.sources.stored_samples import StoredSample

_PAGE = 500


def replay(
    file: Annotated[
        Path | None, typer.Argument(help="JSON Lines from `shadow export`.", show_default="the store")
    ] = None,
    candidate: Annotated[
        str | None, typer.Option(metavar="NAME|URL", help="Who answers, unless the config has just one.")
    ] = None,
    candidate_model: CandidateModel = None,
    candidate_prompt: CandidatePrompt = None,
    candidate_replaces: CandidateReplaces = None,
    candidate_api_base: CandidateApiBase = None,
    candidate_version: CandidateVersion = None,
    limit: Annotated[int, typer.Option(min=1, max=100_000, help="How many samples, from the newest.")] = 500,
    since: Annotated[
        str | None, typer.Option(metavar="TIME", help="Only samples stored since, in UTC.")
    ] = None,
    judge: Judges = None,
    listen: Listen = None,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Send stored samples and their recorded tools to a candidate. Exit 0 promote, 1 block, 3 undecided."""
    from rich.progress import Progress

    from shadow.config import load
    from shadow.gate.replay import replay_samples
    from shadow.reports.terminal import exit_status, print_verdict
    from shadow.sources.exports import exported
    from shadow.tools import offline

    if file and since:
        raise UserError("--since chooses from the store. For a file, give it to `shadow export`.")
    settings = offline.moved(with_judges(load(config), judge), listen or ())
    flags = CandidateFlags(
        model=candidate_model,
        prompt=candidate_prompt,
        replaces=candidate_replaces,
        api_base=candidate_api_base,
        version=candidate_version,
    )
    agent = flags.choose(settings, candidate)
    cases = exported(file, limit) if file else ask_server(settings, lambda api: _stored(api, limit, since))
    with Progress(console=err, transient=True, disable=not err.is_terminal) as progress:
        bar = progress.add_task("Replaying", total=len(cases))
        verdict = asyncio.run(replay_samples(cases, settings, agent, lambda: progress.advance(bar)))
    if as_json:
        print_json(verdict)
    else:
        print_verdict(f"{agent.name} {candidate_version or ''}".strip(), verdict, verdict.steps)
    raise typer.Exit(exit_status(verdict))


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
