"""`shadow export`: write stored pairs as JSON Lines or CSV."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal, TextIO

import typer

from sampler import private_opener
from shadow.cli.options import ConfigPath, ask_server
from shadow.config import load
from shadow.core.errors import UserError
from shadow.reports.console import err

CandidateName = Annotated[str | None, typer.Argument(help="The candidate, if there are several.")]
ComparisonId = Annotated[str | None, typer.Option(metavar="ID", help="An earlier comparison, by its id.")]
Output = Annotated[
    Path | None, typer.Option("--output", "-o", metavar="FILE", help="Where to write.", show_default="stdout")
]

_PAGE_SIZE = 500


def export(
    name: CandidateName = None,
    comparison: ComparisonId = None,
    production: Annotated[bool, typer.Option("--production", help="Production's answers alone.")] = False,
    output: Output = None,
    form: Annotated[
        Literal["jsonl", "csv"] | None,
        typer.Option("--format", help="The kind of file.", show_default="csv for a .csv file, else jsonl"),
    ] = None,
    text: Annotated[bool, typer.Option(help="Include tasks and answers.")] = True,
    slice_by: Annotated[
        str, typer.Option(metavar="NAME", help="The slice for the `slice` column.")
    ] = "route",
    since: Annotated[str | None, typer.Option(metavar="TIME", help="Such as 2026-03-01, in UTC.")] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="Only pairs captured up to it.")] = None,
    discarded: Annotated[
        bool, typer.Option("--discarded", help="Also the pairs from before a restart.")
    ] = False,
    config: ConfigPath = None,
) -> None:
    """Write pairs, newest first, in the columns that `shadow compare` reads."""
    from shadow.gate.report import SCRIPTED_WARNING
    from shadow.reports.exports import Export
    from shadow.runtime.api import Api
    from stats import words

    settings = load(config)
    as_csv = form == "csv" if form else bool(output and output.suffix.lower() == ".csv")

    async def write_all(api: Api) -> tuple[int, int]:
        chosen = None if production else comparison or await api.current_comparison(name)
        pages = api.pages(chosen, _PAGE_SIZE, since, until, discarded=discarded, lost=True)
        first = await anext(pages)
        if first.scripted:
            err.print(SCRIPTED_WARNING)
        # Without a byte order mark, Excel reads a CSV file in the machine's own code page.
        with writing(output, "utf-8-sig" if as_csv else "utf-8") as file:
            writer = Export(file, first.dimensions, slice_by, as_csv=as_csv, text=text)
            writer.write(first.pairs)
            async for page in pages:
                writer.write(page.pairs)
        return writer.written, writer.skipped

    written, lost = ask_server(settings, write_all)
    exported = words.counted(written - lost, "sample" if production else "pair")
    losses = f", and {words.counted(lost, 'sample')} that the candidate left unanswered" if lost else ""
    err.print(f"Exported {exported}{losses}.")


@contextmanager
def writing(path: Path | None, encoding: str = "utf-8") -> Iterator[TextIO]:
    """Yield a private file to write, or stdout if `path` is None. Raises UserError if writing fails."""
    if path is None:
        yield sys.stdout
        return
    try:
        with open(path, "w", encoding=encoding, newline="", opener=private_opener) as file:
            yield file
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}. Choose another --output.") from None
