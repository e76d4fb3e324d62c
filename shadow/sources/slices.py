"""Labels a sample with the slices that results are grouped by, and with its keys for feedback.

The labels come from the request and production, never from a candidate.
"""

from collections.abc import Iterable

import jmespath
import orjson

from judges import Answer, Task
from sampler import Headers, Sample
from shadow.formats.redaction.redactor import Redaction
from stats import GateSettings

_MAX_LENGTH = 200
_CHARACTERS_PER_TOKEN = 4


def slices_of(
    sample: Sample, route: str, task: Task, production: Answer, settings: GateSettings, redaction: Redaction
) -> dict[str, str]:
    """Returns the sample's redacted label for each built-in and configured slice that has a value."""
    tokens = sum(len(turn.text) for turn in task.turns) // _CHARACTERS_PER_TOKEN
    labels = {
        "route": route,
        "model": task.model or production.model or "",
        "context": "long" if max(tokens, production.input_tokens or 0) >= settings.long_context else "short",
    }
    for name, source in settings.slices.items():
        labels[name] = _lookup(sample, source)
    return {name: _storable(redaction.text(label)) for name, label in labels.items() if label}


def feedback_keys(sample: Sample, production: Answer) -> tuple[str, ...]:
    """Returns every id by which a client could name this exchange."""
    ids = _header_values(sample.request.headers + sample.response.headers, ("x-request-id", "request-id"))
    return tuple(dict.fromkeys(_storable(key) for key in (production.response_id, *ids) if key))


def _lookup(sample: Sample, source: str) -> str:
    """Reads a configured slice's label from a request header, or from a path in the request's body."""
    place, _, name = source.partition(":")
    if place == "header":
        return ", ".join(_header_values(sample.request.headers, [name.strip().lower()]))
    try:
        value = jmespath.search(name, orjson.loads(sample.request.body))
    except ValueError:
        return ""
    return str(value) if isinstance(value, str | int | float) else ""


def _header_values(headers: Headers, names: Iterable[str]) -> list[str]:
    return [value for name, value in headers if name.lower() in names]


def _storable(text: str) -> str:
    return text[:_MAX_LENGTH].encode(errors="replace").decode()
