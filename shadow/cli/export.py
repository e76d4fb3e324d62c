"""`shadow export`: stored pairs as JSON Lines or CSV."""

import asyncio
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, TextIO
from urllib.parse import quote

import typer

from sampler.private import private_opener
from shadow.cli.options import ConfigPath
from shadow.config import load
from shadow.core.errors import UserError
from shadow.reports.console import err

if TYPE_CHECKING:
    from shadow.runtime.client import Api

CandidateName = Annotated[str | None, typer.Argument(help="The candidate, if there are several.")]
ComparisonId = Annotated[str | None, typer.Option(metavar="ID", help="An earlier comparison, by its id.")]
Output = Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE", show_default="stdout")]

_PAGE = 500


def export(
    name: CandidateName = None,
    comparison: ComparisonId = None,
    production: Annotated[bool, typer.Option("--production", help="Production's answers alone.")] = False,
    output: Output = None,
    form: Annotated[
        Literal["jsonl", "csv"] | None,
        typer.Option("--format", show_default="csv for a .csv file, else jsonl"),
    ] = None,
    text: Annotated[bool, typer.Option(help="Include tasks and answers.")] = True,
    slice_by: Annotated[
        str, typer.Option(metavar="NAME", help="The slice for the `slice` column.")
    ] = "route",
    since: Annotated[str | None, typer.Option(metavar="TIME", help="Such as 2026-03-01, in UTC.")] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME")] = None,
    config: ConfigPath = None,
) -> None:
    """Write pairs, newest first, in the columns that `shadow compare` reads."""
    from shadow.reports.exports import Export
    from shadow.runtime.client import connect
    from shadow.server.api.pairs import Page

    settings = load(config)
    as_csv = form == "csv" if form else bool(output and output.suffix.lower() == ".csv")

    async def stream() -> int:
        async with connect(settings) as api:
            path = "/samples" if production else f"{await comparison_path(api, name, comparison)}/pairs"
            query = {"limit": _PAGE, "since": since, "until": until}
            page, count = await api.get(Page, path, **query), 0
            if page.scripted:
                err.print("These scores come from scripted judges, not from models.")
            # Without a byte order mark, Excel reads a CSV file in the machine's own code page.
            with writing(output, "utf-8-sig" if as_csv else "utf-8") as file:
                writer = Export(file, page.dimensions, slice_by, as_csv=as_csv, text=text)
                while True:
                    count += len(page.pairs)
                    writer.write(page.pairs)
                    if not page.next:
                        return count
                    page = await api.get(Page, path, cursor=page.next, **query)

    err.print(f"Exported {asyncio.run(stream()):,} {'samples' if production else 'pairs'}.")


async def comparison_path(api: "Api", name: str | None, comparison: str | None) -> str:
    """The route of the comparison with this id, or else of the candidate's current one."""
    from shadow.gate.gates import Report

    if comparison is None:
        report = await api.get(Report, f"{await api.candidate(name)}/gate")
        if (comparison := report.comparison) is None:
            raise UserError(f"{report.candidate}: {report.reasons[0]}")
    return f"/comparisons/{quote(comparison, safe='')}"


@contextmanager
def writing(path: Path | None, encoding: str = "utf-8") -> Iterator[TextIO]:
    if path is None:
        yield sys.stdout
        return
    try:
        with open(path, "w", encoding=encoding, newline="", opener=private_opener) as file:
            yield file
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}. Choose another --output.") from None
