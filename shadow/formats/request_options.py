"""What a request holds beside its task. With the two, the request can be made again from the store."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from fnmatch import fnmatchcase

from pydantic import JsonValue, TypeAdapter

from sampler.messages import Headers, Request
from shadow.config.formats import FormatSettings
from shadow.formats import bodies, values
from shadow.formats.redaction.redactor import Redaction
from stats.store.client import Store
from stats.store.rows import EnvelopeRow

# The task holds these already, with placeholders for their images and files.
_CONVERSATION = ("messages", "input", "system", "instructions")
# Other headers may say who the caller was.
_HEADERS = ("accept", "content-type", "anthropic-version", "anthropic-beta", "openai-beta")


@dataclass(frozen=True, slots=True)
class RequestOptions:
    """`body` is a built-in format's options, or the `whole` body of a configured one."""

    method: str
    target: str
    headers: Headers = ()
    body: JsonValue = None
    whole: bool = False

    def row(self, captured_at: datetime, sample: str, days: int) -> EnvelopeRow:
        return EnvelopeRow(captured_at, sample, captured_at + timedelta(days), _JSON.dump_json(self).decode())

    def as_sent(self) -> Request:
        """The request, if the envelope is whole."""
        text = self.body if isinstance(self.body, str) else json.dumps(self.body)
        return Request(self.method, self.target, self.headers, text.encode())


_JSON = TypeAdapter(RequestOptions)


def keep(request: Request, formats: Sequence[FormatSettings], redaction: Redaction) -> RequestOptions:
    """For a request whose task could be read."""
    path = request.target.partition("?")[0].rstrip("/") or "/"
    whole = next((not each.builtin for each in formats if fnmatchcase(path, each.route)), False)
    body = bodies.parse(bodies.decode(bodies.decompress(request.headers, request.body)))
    if not whole:
        body = {name: value for name, value in values.fields(body).items() if name not in _CONVERSATION}
    headers = tuple((name, value) for name, value in request.headers if name.lower() in _HEADERS)
    return RequestOptions(
        request.method, redaction.text(request.target), headers, redaction.json(values.storable(body)), whole
    )


async def read(store: Store, samples: Sequence[tuple[datetime, str]]) -> dict[str, RequestOptions]:
    """By sample, for samples given as (capture time, id). What has expired or was forgotten is absent."""
    if not samples:
        return {}
    times, ids = zip(*samples, strict=True)
    rows = await store.fetch(EnvelopeRow, "envelopes", since=min(times), until=max(times), samples=list(ids))
    return {row.sample: _JSON.validate_json(row.envelope) for row in rows}
