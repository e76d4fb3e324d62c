"""`shadow compare`: give the verdict on a file of recorded pairs."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from shadow.cli.options import AsJson, ConfigPath, Details, Judges, with_judges
from shadow.core.errors import UserError
from shadow.reports.console import err, print_json

if TYPE_CHECKING:
    from stats import GateSettings


def compare(
    file: Annotated[
        Path, typer.Argument(help="Recorded pairs in CSV or JSON Lines, or promptfoo's or Inspect's results.")
    ],
    candidate_file: Annotated[
        Path | None, typer.Argument(help="The candidate's results, where FILE holds only production's.")
    ] = None,
    runs: Annotated[
        tuple[int, int] | None,
        typer.Option(
            metavar="N N", help="Production's run and the candidate's, where the results hold more than two."
        ),
    ] = None,
    judge: Judges = None,
    margin: Annotated[
        list[str] | None, typer.Option(metavar="METRIC=0.3", help="How much worse it may be. Repeatable.")
    ] = None,
    details: Details = False,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Give the verdict on a file of recorded pairs. Exit 0 promote, 1 block, 3 undecided."""
    from rich.progress import Progress

    from shadow.config import load
    from shadow.gate.compare import compare_file
    from shadow.reports.terminal import exit_status, print_verdict

    settings = with_judges(load(config), judge)
    settings = settings.model_copy(update={"gate": _with_margins(settings.gate, margin or [])})
    with Progress(console=err, transient=True, disable=not err.is_terminal) as progress:
        verdict = compare_file(file, settings, progress, candidate_file, runs)
    if as_json:
        print_json(verdict)
    else:
        print_verdict((candidate_file or file).name, verdict, details=details)
    raise typer.Exit(exit_status(verdict))


def _with_margins(gate: "GateSettings", margins: list[str]) -> "GateSettings":
    """Return the gate's settings with each METRIC=VALUE applied. Raises UserError for a bad one."""
    from pydantic import ValidationError

    from shadow.core.file_rows import column_name

    for margin in margins:
        metric, _, value = margin.partition("=")
        try:
            gate = gate.model_validate(
                {**dict(gate), "margins": {**gate.margins, column_name(metric): value}}
            )
        except ValidationError as error:
            cause = error.errors()[0].get("ctx", {}).get("error", "write it like correctness=0.3")
            raise UserError(f"--margin {margin}: {cause}.") from None
    return gate
