"""Tries the config's formats on one captured exchange."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import JsonValue

from judges import Answer, Task
from sampler import MIB, Policy, Scrubber, without_body_credentials
from shadow.config import Config
from shadow.core.errors import UserError
from shadow.core.skips import Skip
from shadow.formats.reader import Reader
from shadow.sources.exchanges import read_exchange

_MAX_SIZE = 32 * MIB


@dataclass(frozen=True, slots=True)
class Reading:
    """What was read of an exchange, up to the first problem."""

    route: str
    # Whether `sampling.routes` covers the route.
    sampled: bool
    task: Task | None = None
    answer: Answer | None = None
    problem: str | None = None


def read_exchange_file(path: Path, config: Config) -> Reading:
    """Reads the file's first exchange as an evaluator would. Raises UserError if the file holds none."""
    try:
        sample = read_exchange(_first_record(path))
    except Skip as skip:
        raise UserError(f"{path}: {skip.message}") from None
    request = without_body_credentials(sample.request, Scrubber(config.sampling.secret_names))
    reading = Reading(
        route=f"{request.method} {request.target.partition('?')[0]}",
        sampled=Policy(config.sampling).covers(request.method, request.target.encode()),
    )
    reader = Reader(config.formats)
    try:
        reading = replace(reading, task=reader.task(request))
        answer = reader.answer(request, sample.response)
    except Skip as skip:
        return replace(reading, problem=f"{skip.reason}: {skip.message}")
    problem = f"the response counts as production's failure: {answer.error}" if answer.error else None
    return replace(reading, answer=answer, problem=problem)


def _first_record(path: Path) -> JsonValue:
    """Returns the file's JSON object, or the first one of an array or of JSON Lines."""
    try:
        with path.open("rb") as file:
            text = file.read(_MAX_SIZE).decode("utf-8-sig", errors="replace")
        record: JsonValue = json.JSONDecoder().raw_decode(text.lstrip())[0]
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}. Check the path.") from None
    except (ValueError, RecursionError):
        raise UserError(
            f"{path}: it does not begin with JSON of at most {_MAX_SIZE // MIB} MiB. "
            "Write one object, with `request` and `response`."
        ) from None
    return record[0] if isinstance(record, list) and record else record
