"""Reads an Inspect log, which holds one run: a JSON document, or a zip archive of them."""

import math
import sys
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from pydantic import JsonValue

from shadow.core.errors import UserError
from shadow.formats import bodies, values
from shadow.formats.values import Object, fields, objects, rendered, string
from shadow.sources.eval_results.runs import Run, Trial, amounts, digest

# Inspect compresses an archive's members with zstd.
if sys.version_info >= (3, 14):
    import zipfile

    from compression.zstd import ZstdError
else:
    from backports.zstd import ZstdError, zipfile

MAX_MEMBER = 128 * 2**20
_GRADES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_WORDS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}


def is_log(document: Object) -> bool:
    return "status" in document and "task" in fields(document.get("eval"))


def read_document(path: Path, log: Object) -> Run:
    """Reads a log in the .json format. Raises UserError if its run did not finish."""
    return _run(path, log, objects(log.get("samples")))


def read_archive(path: Path) -> Run:
    """Reads a log in the .eval format, one sample at a time. Raises UserError."""
    try:
        with zipfile.ZipFile(path) as archive:
            # A sample that was written again is in the archive twice, and its name gives the later one.
            names = dict.fromkeys(archive.namelist())
            if "header.json" not in names and "_journal/start.json" not in names:
                raise UserError(f"{path}: this archive is not an Inspect log. Save a spreadsheet as CSV.")
            header = (
                _member(path, archive, "header.json") if "header.json" in names else {"status": "started"}
            )
            samples = (_member(path, archive, name) for name in names if name.startswith("samples/"))
            return _run(path, header, samples)
    except (zipfile.BadZipFile, ZstdError, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise UserError(f"{path}: the archive is damaged ({error}). Copy it again.") from None


def _member(path: Path, archive: "zipfile.ZipFile", name: str) -> Object:
    with archive.open(name) as member:
        content = member.read(MAX_MEMBER + 1)
    if len(content) > MAX_MEMBER:
        raise UserError(f"{path}: {name} is over {MAX_MEMBER >> 20} MiB. Run Inspect with --no-log-images.")
    document = bodies.parse(bodies.decode(content))
    if not isinstance(document, dict):
        raise UserError(f"{path}: {name} is not a JSON object. Copy the log again.")
    return document


def _run(path: Path, header: Object, samples: Iterable[Object]) -> Run:
    if header.get("status") != "success":
        # The samples that finish first are not a random part of the data set.
        raise UserError(
            f"{path}: the run's status is {string(header.get('status'))[:20]!r}, so it may lack samples. "
            "Finish it with `inspect eval-retry`."
        )
    model = string(fields(header.get("eval")).get("model"))
    trials_by_epoch = [(values.count(sample.get("epoch")) or 0, _trial(sample, model)) for sample in samples]
    if not trials_by_epoch:
        raise UserError(f"{path}: the log holds no samples. Run Inspect without --no-log-samples.")
    trials_by_epoch.sort(key=lambda numbered: numbered[0])
    headline = fields(fields(header.get("results")).get("headline"))
    return Run(model, [trial for _, trial in trials_by_epoch], string(headline.get("score")))


def _trial(sample: Object, model: str) -> Trial:
    given = sample.get("input")
    question = "\n\n".join(values.content(message.get("content")) for message in objects(given)) or string(
        given
    )
    output = fields(sample.get("output"))
    messages = [fields(choice.get("message")) for choice in objects(output.get("choices"))]
    answer = values.content(messages[0].get("content")) if messages else string(output.get("completion"))
    unit = rendered(sample.get("id"))
    case = digest(unit, question)
    if sample.get("invalidation"):
        return Trial(case, unit, question, answer, {})
    if sample.get("error"):
        return Trial(case, unit, question, answer, {"error": 1.0})
    # Other models' usage is a grader's.
    usage = fields(fields(sample.get("model_usage")).get(model))
    measured = amounts(
        cost=usage.get("total_cost"), tokens=usage.get("total_tokens"), latency=sample.get("working_time")
    )
    return Trial(case, unit, question, answer, {"error": 0.0, **measured}, dict(_scores(sample)))


def _scores(sample: Object) -> Iterator[tuple[str, float | None]]:
    """Yields each score by name. A scorer may give several, and gives NaN where it could not score."""
    for scorer, score in fields(sample.get("scores")).items():
        value = fields(score).get("value")
        named = (
            {f"{scorer}_{key}": item for key, item in value.items()}
            if isinstance(value, dict)
            else {scorer: value}
        )
        for name, item in named.items():
            number = _number(item)
            if item is not None and not (number is not None and math.isnan(number)):
                yield string(name), number


def _number(value: JsonValue) -> float | None:
    """Reads a score as Inspect's own metrics do, or returns None if it is not a grade or a number."""
    if isinstance(value, str):
        value = _GRADES.get(value, _WORDS.get(value.lower(), value))
    try:
        return float(value) if isinstance(value, str | int | float) else None
    except (ValueError, OverflowError):
        return None
