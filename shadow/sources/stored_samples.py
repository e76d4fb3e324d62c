"""Makes cases of stored samples, so that they can be replayed."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from pydantic import TypeAdapter
from pydantic_core import to_json

from judges import Answer, Task
from sampler import Request
from shadow.candidates.case import Case
from shadow.config import Config
from shadow.core.errors import UserError
from shadow.formats import values, writer
from shadow.formats.prices import Prices
from shadow.formats.redaction.redactor import PLACEHOLDER
from shadow.formats.request_options import RequestOptions
from shadow.sources.threads import thread_of
from shadow.storage.pairs import Pair, Side
from shadow.tools import recording

_ANSWER = TypeAdapter(Answer)
_REDACTED = re.compile(PLACEHOLDER.pattern.encode())
_LEFT_OUT = re.compile(rb"\[(image|audio|video|file|\w+/[\w+.-]+|binary: \d+ bytes)\]")


@dataclass(frozen=True, slots=True)
class StoredSample:
    """A sample as the store has it, redacted. An export has no options."""

    id: str
    session: str
    captured_at: float
    slices: Mapping[str, str]
    task: Task
    production: Answer
    options: RequestOptions | None = None

    @property
    def route(self) -> str:
        return self.slices.get("route", "")

    def case(self, config: Config, prices: Prices) -> Case:
        """Makes a case to replay. Raises UserError where the request cannot be rebuilt."""
        production = prices.estimated(self.production, self.task)
        thread = thread_of(self.task, production, to_json(self.task).decode(), _digest_without_placeholders)
        return Case(
            self.id,
            self.task,
            production,
            self._request(config),
            self.captured_at,
            self.session,
            "" if self.session else thread.encode(),
            self.slices,
            recording.from_steps(production.steps, self.captured_at),
        )

    def _request(self, config: Config) -> Request:
        """Rebuilds the request. Raises UserError if its format cannot be written from a task alone."""
        options = self.options
        if options and options.whole:
            request = options.as_sent()
        elif options:
            request = writer.request(self.task, options.target, values.fields(options.body), config.formats)
            request = replace(request, headers=options.headers or request.headers)
        else:
            try:
                request = writer.request(self.task, self.route, {}, config.formats)
            except UserError:
                raise UserError(
                    f"{self.route}: it has no built-in format, and an export lacks its requests. "
                    "Replay from the store."
                ) from None
        if self.session and (header := config.sampling.session_header):
            request = replace(request, headers=(*request.headers, (header, self.session)))
        return request

    @property
    def was_redacted(self) -> bool:
        """Whether the request or production's steps hold a placeholder for a redacted value."""
        return _REDACTED.search(self._inputs()) is not None

    @property
    def lacks_a_file(self) -> bool:
        """Whether the request or production's steps hold a placeholder for a file that was not stored."""
        return _LEFT_OUT.search(self._inputs()) is not None

    def _inputs(self) -> bytes:
        return to_json([self.task, self.options, self.production.steps])


def from_store(pairs: Sequence[Pair], options: Mapping[str, RequestOptions]) -> list[StoredSample]:
    """Returns those of production's samples that still have their text and their request's options."""
    samples = []
    for pair in pairs:
        if pair.task and pair.production and pair.id in options:
            captured_at, answer = pair.captured_at.timestamp(), _answer(pair.production)
            samples.append(
                StoredSample(
                    pair.id, pair.session, captured_at, pair.slices, pair.task, answer, options[pair.id]
                )
            )
    return samples


def _digest_without_placeholders(text: str) -> str:
    """Hashes text without its placeholders, since a value's placeholder differs from turn to turn."""
    return hashlib.blake2b(_REDACTED.sub(b"", text.encode(errors="replace")), digest_size=8).hexdigest()


def _answer(side: Side) -> Answer:
    return _ANSWER.validate_json(to_json(side))
