"""`shadow report`: a verdict and its evidence, to hand to someone."""

import asyncio
import time
from dataclasses import replace
from typing import Annotated, Literal

import typer

from shadow.cli.export import CandidateName, ComparisonId, Output, comparison_path, writing
from shadow.cli.options import AsJson, ConfigPath
from shadow.config import load
from shadow.reports.console import err, print_json


def report(
    name: CandidateName = None,
    comparison: ComparisonId = None,
    output: Output = None,
    form: Annotated[
        Literal["html", "markdown"] | None,
        typer.Option("--format", show_default="html for an .html file, else markdown"),
    ] = None,
    examples: Annotated[
        bool, typer.Option("--examples", help="Include the worst regressions, with users' redacted text.")
    ] = False,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Write one self-contained HTML file, or Markdown for a pull request."""
    from shadow.reports.rendering import render
    from shadow.runtime.client import connect
    from shadow.server.api.comparisons import ComparisonView

    async def fetch() -> ComparisonView:
        async with connect(load(config)) as api:
            view = await api.get(ComparisonView, await comparison_path(api, name, comparison))
            return view if examples else replace(view, worst=[])

    view = asyncio.run(fetch())
    if as_json:
        print_json(view)
        return
    as_html = form == "html" if form else bool(output and output.suffix.lower() in (".html", ".htm"))
    with writing(output) as file:
        file.write(render("report.html" if as_html else "report.md", view=view, now=time.time()) + "\n")
    if output:
        err.print(f"Wrote {output}.")
