"""Reads the body of a post to /exchanges or /litellm as the things that it reports."""

import hashlib
import io
import json
from collections.abc import Callable
from dataclasses import dataclass

from pydantic import JsonValue

from sampler import Drop, Sample
from shadow.core.skips import Skip
from shadow.formats import bodies, values
from shadow.formats.values import Object
from shadow.ingest.admission import Refused
from shadow.sources.exchanges import read_exchange_with_credentials
from shadow.sources.litellm_logs import read_litellm_log

MAX_RECORDS = 10_000


@dataclass(frozen=True, slots=True)
class Call:
    """One call that production served: its sample, or why it gave none."""

    # A repeat has the same name.
    name: str
    outcome: Sample | Skip | Drop
    # The method and the target, where `sampling.routes` applies and they are known.
    route: tuple[str, str] | None = None
    trace: str = ""
    is_sampled: bool = False


@dataclass(frozen=True, slots=True)
class Counts:
    """What a sender that samples has seen and dropped since its last report."""

    # Two reports may rightly be equal, so only one that has an id can be known for a repeat.
    name: str | None
    seen: int
    dropped: dict[Drop, int]


def read_exchanges(body: bytes) -> list[Call | Counts]:
    """Reads a post to /exchanges. Raises Refused."""
    reported: list[Call | Counts] = []
    for record in _records(body):
        fields = values.fields(record)
        if "counts" in fields:
            reported.append(_counts(fields))
            continue
        name, outcome = _read(read_exchange_with_credentials, record)
        route = _route_of(outcome) or _written_route(values.fields(fields.get("request")))
        reported.append(Call(name, outcome, route, is_sampled=fields.get("sampled") is True))
    return reported


def read_litellm_logs(body: bytes) -> list[Call | Counts]:
    """Reads a post to /litellm. Raises Refused."""
    reported: list[Call | Counts] = []
    for record in _records(body):
        name, outcome = _read(read_litellm_log, record)
        trace = values.string(values.fields(record).get("trace_id"))
        reported.append(Call(name, outcome, _route_of(outcome), trace))
    return reported


def _records(body: bytes) -> list[JsonValue]:
    """Splits one JSON object, an array or JSON Lines. A line that is not JSON is returned as text."""
    whole = bodies.parse(bodies.decode(body))
    if isinstance(whole, dict):
        return [whole]
    records = whole if isinstance(whole, list) else _lines(body)
    if len(records) > MAX_RECORDS:
        raise Refused(413, f"The body has over {MAX_RECORDS:,} records. Send smaller batches.")
    if records and not values.objects(records):
        raise Refused(400, "The body holds no JSON object. Send one, an array of them, or JSON Lines.")
    return records


def _lines(body: bytes) -> list[JsonValue]:
    """Parses the lines, and stops at the first that is past the limit."""
    records: list[JsonValue] = []
    for line in filter(bytes.strip, io.BytesIO(body)):
        records.append(bodies.parse(bodies.decode(line)))
        if len(records) > MAX_RECORDS:
            break
    return records


def _read(reader: Callable[[JsonValue], Sample], record: JsonValue) -> tuple[str, Sample | Skip]:
    """Returns a name for the record, and what the reader made of it."""
    try:
        sample = reader(record)
    except Skip as skip:
        written = json.dumps(values.storable(record)).encode()
        return hashlib.blake2b(written, digest_size=16).hexdigest(), Skip(skip.reason, skip.message)
    return sample.id, sample


def _route_of(outcome: Sample | Skip) -> tuple[str, str] | None:
    return (outcome.request.method, outcome.request.target) if isinstance(outcome, Sample) else None


def _written_route(request: Object) -> tuple[str, str] | None:
    """Returns the route of an unreadable exchange, since one that is never sampled is no loss."""
    path = values.string(request.get("path"))
    method = values.string(request.get("method")).upper() or "POST"
    return (method, path) if path.startswith("/") else None


def _counts(record: Object) -> Counts:
    counts = values.fields(record["counts"])
    dropped = {}
    for reason, count in values.fields(counts.get("dropped")).items():
        if reason not in list(Drop):
            raise Refused(400, f"counts.dropped has an unknown reason. Use one of {', '.join(Drop)}.")
        dropped[Drop(reason)] = _count(count)
    name = values.rendered(record.get("id"))
    return Counts(f"counts {name}" if name else None, _count(counts.get("seen", 0)), dropped)


def _count(written: JsonValue) -> int:
    count = values.count(written)
    if count is None:
        raise Refused(400, "counts has a value that is not a count. Write whole numbers from 0.")
    return count
