from pathlib import Path
from typing import Annotated

import typer

from shadow.cli.candidate_flags import CandidateApiBase, CandidateFlags, CandidateWithout
from shadow.cli.options import AsJson, ConfigPath, Judges, with_judges
from shadow.core.errors import UserError

# A model that reasons, or runs on a CPU, may take minutes over a prompt.
_PROPOSER_TIMEOUT = 600.0


def improve(
    prompt: Annotated[
        Path,
        typer.Option(metavar="FILE", help="Production's system prompt, or the passage of it to improve."),
    ],
    proposer: Annotated[
        str, typer.Option(metavar="MODEL", help="The litellm model that writes new prompts.")
    ],
    max_calls: Annotated[
        int,
        typer.Option(min=1, max=1_000_000, help="The most calls to all models together, judges included."),
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="Where the new prompt goes.")
    ],
    files: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[FILE]...",
            help="Logs, traces, or one file from `shadow export`.",
            show_default="the store",
        ),
    ] = None,
    candidate_model: Annotated[
        str | None,
        typer.Option(metavar="MODEL", help="The model that runs the prompt.", show_default="each request's"),
    ] = None,
    candidate_api_base: CandidateApiBase = None,
    candidate_without: CandidateWithout = None,
    proposer_api_base: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Where the proposer is served.", show_default="its provider"),
    ] = None,
    max_dollars: Annotated[
        float | None, typer.Option(min=0, help="The most to spend.", show_default="budget.dollars")
    ] = None,
    max_length: Annotated[
        int | None,
        typer.Option(
            min=1, help="The most characters in a prompt.", show_default="twice as many, or 1,000 more"
        ),
    ] = None,
    focus: Annotated[
        str | None, typer.Option(metavar="CATEGORY", help="Aim at one category of the judges' issues.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what it may cost, and stop.")] = False,
    judge: Judges = None,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Search for a better system prompt. Exit 0 if one is shown to be better, and 3 if none is."""
    from shadow.cli.improving import improve_prompt
    from shadow.config import load
    from shadow.improve.run import Options

    if not proposer:
        raise UserError("--proposer: it is empty. Name a model, such as openai/gpt-6-sol.")
    if output.resolve() in [path.resolve() for path in (prompt, *(files or ()))]:
        raise UserError(f"--output: {output} is one of the inputs. Name a new file.")
    if (output.exists() and not output.is_file()) or not output.parent.is_dir():
        raise UserError(f"--output: {output} cannot be written. Name a file in a folder that exists.")
    settings = with_judges(load(config), judge)
    agent = CandidateFlags(
        model=candidate_model, prompt=prompt, api_base=candidate_api_base, without=candidate_without
    )
    proposing = CandidateFlags(model=proposer, api_base=proposer_api_base).choose(settings, None)
    options = Options(
        agent=agent.choose(settings, None).model_copy(update={"name": "agent"}),
        proposer=proposing.model_copy(update={"name": "proposer", "timeout": _PROPOSER_TIMEOUT}),
        max_calls=max_calls,
        max_dollars=settings.budget.dollars if max_dollars is None else max_dollars,
        max_length=max_length,
        focus=focus,
    )
    raise typer.Exit(improve_prompt(settings, options, files or [], output, dry_run=dry_run, as_json=as_json))
