"""Keeps what a request holds beside its task, so that the request can be rebuilt from the store."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import JsonValue

from sampler import Headers, Request
from shadow.config.formats import FormatSettings
from shadow.formats import bodies, values
from shadow.formats.redaction.redactor import Redaction
from shadow.formats.routes import Routes

# Other headers may say who the caller was.
_HEADERS = ("accept", "content-type", "anthropic-version", "anthropic-beta", "openai-beta")


@dataclass(frozen=True, slots=True)
class RequestOptions:
    """The parts of a request that its task does not hold.

    `body` has a built-in format's options. For a configured format it is the entire body, and `whole` is set.
    """

    method: str
    target: str
    headers: Headers = ()
    body: JsonValue = None
    whole: bool = False

    def as_sent(self) -> Request:
        """Rebuilds the request. The result is complete only if `whole` is set."""
        text = self.body if isinstance(self.body, str) else json.dumps(self.body)
        return Request(self.method, self.target, self.headers, text.encode())


def keep(request: Request, formats: Sequence[FormatSettings], redaction: Redaction) -> RequestOptions:
    """Takes the redacted options from a request whose task could be read."""
    builtin = Routes(formats).builtin_of(request.target)
    body = bodies.parse(bodies.decode(bodies.decompress(request.headers, request.body)))
    if builtin:
        body = {
            name: value for name, value in values.fields(body).items() if name not in builtin.CONVERSATION
        }
    headers = tuple((name, value) for name, value in request.headers if name.lower() in _HEADERS)
    return RequestOptions(
        request.method,
        redaction.text(request.target),
        headers,
        redaction.json(values.storable(body)),
        builtin is None,
    )
