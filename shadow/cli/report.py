"""`shadow report`: write a verdict and its evidence as a file to share."""

import time
from dataclasses import replace
from typing import Annotated, Literal

import typer

from shadow.cli.export import CandidateName, ComparisonId, Output, writing
from shadow.cli.options import AsJson, ConfigPath, ask_server
from shadow.config import load
from shadow.reports.console import err, print_json


def report(
    name: CandidateName = None,
    comparison: ComparisonId = None,
    output: Output = None,
    form: Annotated[
        Literal["html", "markdown"] | None,
        typer.Option(
            "--format", help="The kind of file.", show_default="html for an .html file, else markdown"
        ),
    ] = None,
    examples: Annotated[
        bool, typer.Option("--examples", help="Include the worst regressions, with users' redacted text.")
    ] = False,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Write one self-contained HTML file, or Markdown for a pull request."""
    from shadow.reports.comparison_view import ComparisonView
    from shadow.reports.rendering import render
    from shadow.runtime.api import Api

    async def fetch(api: Api) -> ComparisonView:
        return await api.comparison_view(comparison or await api.current_comparison(name))

    view = ask_server(load(config), fetch)
    if not examples:
        view = replace(view, worst=[])
    if as_json:
        print_json(view)
        return
    as_html = form == "html" if form else bool(output and output.suffix.lower() in (".html", ".htm"))
    with writing(output) as file:
        file.write(render("report.html" if as_html else "report.md", view=view, now=time.time()) + "\n")
    if output:
        err.print(f"Wrote {output}.")
