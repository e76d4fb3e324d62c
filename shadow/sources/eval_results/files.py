"""Recognises an evaluation tool's result file by its content, and reads the runs in it."""

from collections.abc import Iterator
from pathlib import Path

from shadow.core.errors import UserError
from shadow.core.file_rows import MAX_ARRAY
from shadow.formats import bodies
from shadow.formats.values import Object, fields
from shadow.sources.eval_results import inspect_logs, promptfoo
from shadow.sources.eval_results.runs import Run

_ZIP = b"PK\x03\x04"
_PROMPTFOO_CSV = b",Status,Score,Named Scores,"


def read_runs(path: Path) -> list[Run]:
    """Returns the runs in a file, or an empty list if neither tool wrote it. Raises UserError."""
    try:
        # A pipe can be read only once, so it is left to the reader of pairs.
        if path.exists() and not path.is_file():
            return []
        return _runs(path)
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}. Check the path.") from None


def _runs(path: Path) -> list[Run]:
    with path.open("rb") as file:
        first_line = file.readline(MAX_ARRAY)
    if first_line.startswith(_ZIP):
        return [inspect_logs.read_archive(path)]
    if _PROMPTFOO_CSV in first_line:
        raise UserError(
            f"{path}: promptfoo's CSV lacks the tests and costs. Write JSON with -o results.json."
        )
    beginning = bodies.parse(bodies.decode(first_line).strip())
    if promptfoo.is_result(beginning):
        return promptfoo.read_runs(_result_lines(path))
    document = _indented_document(path) if beginning == "{" else fields(beginning)
    if inspect_logs.is_log(document):
        return [inspect_logs.read_document(path, document)]
    return promptfoo.read_runs(promptfoo.results_in(document))


def _indented_document(path: Path) -> Object:
    if path.stat().st_size > MAX_ARRAY:
        raise UserError(f"{path}: a JSON document may have {MAX_ARRAY >> 20} MiB. Write .jsonl or .eval.")
    return fields(bodies.parse(bodies.decode(path.read_bytes())))


def _result_lines(path: Path) -> Iterator[Object]:
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            record = bodies.parse(bodies.decode(line))
            if promptfoo.is_result(record):
                yield fields(record)
            elif line.strip():
                raise UserError(f"{path}: line {number} is not a promptfoo result. Export the run again.")
