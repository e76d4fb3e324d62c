"""The samples to replay, from the store or from a file of `shadow export`."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import islice
from pathlib import Path

from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_json

from judges.transcript import Answer, Task
from sampler.messages import Request
from shadow.candidates.case import Case
from shadow.config import Config
from shadow.core.errors import UserError
from shadow.core.file_rows import read_rows
from shadow.formats import values, writer
from shadow.formats.prices import Prices
from shadow.formats.request_options import RequestOptions
from shadow.reports.exports import FORMAT
from shadow.runtime.client import Api
from shadow.server.api.pairs import Page, Side
from shadow.sources.threads import thread_of
from shadow.tools import recording
from stats.store.rows import moment

_PAGE = 500
_NO_TIME = moment(0)
_ANSWER = TypeAdapter(Answer)
_REDACTED = re.compile(rb"\[[\w.-]+:[0-9a-f]{8}\]")
_LEFT_OUT = re.compile(rb"\[(image|audio|video|file|\w+/[\w+.-]+|binary: \d+ bytes)\]")


@dataclass(frozen=True, slots=True)
class StoredSample:
    """A sample as the store has it, redacted. An export has no envelope."""

    id: str
    session: str
    captured_at: float
    slices: Mapping[str, str]
    task: Task
    production: Answer
    envelope: RequestOptions | None = None

    @property
    def route(self) -> str:
        return self.slices.get("route", "")

    def case(self, config: Config, prices: Prices) -> Case:
        """Raises UserError where the request cannot be made again."""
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
            recording.from_steps(production.steps),
        )

    def _request(self, config: Config) -> Request:
        """Raises UserError where the route's format cannot be written from a task alone."""
        kept = self.envelope
        if kept and kept.whole:
            request = kept.as_sent()
        elif kept:
            request = writer.request(self.task, kept.target, values.fields(kept.body), config.formats)
            request = replace(request, headers=kept.headers or request.headers)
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
        return _REDACTED.search(self._inputs()) is not None

    @property
    def lacks_a_file(self) -> bool:
        return _LEFT_OUT.search(self._inputs()) is not None

    def _inputs(self) -> bytes:
        return to_json([self.task, self.envelope, self.production.steps])


def _digest_without_placeholders(text: str) -> str:
    """One value's placeholder differs from each turn of a conversation to the next."""
    return hashlib.blake2b(_REDACTED.sub(b"", text.encode(errors="replace")), digest_size=8).hexdigest()


async def stored(api: Api, limit: int, since: str | None) -> list[StoredSample]:
    """The newest samples that still have their text, oldest first."""
    cases: list[StoredSample] = []
    cursor = None
    while len(cases) < limit:
        page = await api.get(
            Page, "/samples", limit=min(_PAGE, limit - len(cases)), cursor=cursor, since=since
        )
        keys = [(pair.captured_at.isoformat(), pair.id) for pair in page.pairs]
        kept = await api.post(dict[str, RequestOptions], "/envelopes", samples=keys)
        found = [
            StoredSample(
                pair.id,
                pair.session,
                pair.captured_at.timestamp(),
                pair.slices,
                pair.task,
                _answer(pair.production),
                kept[pair.id],
            )
            for pair in page.pairs
            if pair.task and pair.production and pair.id in kept
        ]
        cases += found
        if not (found and (cursor := page.next)):
            break
    if not cases:
        raise UserError(
            "There is no stored sample to replay. Let Shadow sample some traffic, or give a file."
        )
    return cases[::-1]


def _answer(side: Side) -> Answer:
    return _ANSWER.validate_json(to_json(side))


@dataclass(frozen=True, slots=True)
class _Answers:
    production: Answer | None


@dataclass(frozen=True, slots=True)
class _Line:
    id: str
    task: Task | None
    answers: _Answers
    slices: dict[str, str]
    session: str = ""
    captured_at: datetime = _NO_TIME


def exported(path: Path, limit: int) -> list[StoredSample]:
    """The file's first samples that have text. An export runs from the newest back, so they are reversed."""
    cases = list(islice(_lines(path), limit))
    if not cases:
        raise UserError(f"{path}: no line has a task and production's answer. Their text may have expired.")
    return cases[::-1]


def _lines(path: Path) -> Iterator[StoredSample]:
    parse, seen = TypeAdapter(_Line).validate_python, set()
    for row in read_rows(path):
        if (row.number("format") or 0) > FORMAT:
            raise row.error("format", "a later release of Shadow wrote it. Upgrade this one.")
        try:
            line = parse(row.cells)
        except ValidationError as error:
            column = ".".join(map(str, error.errors()[0]["loc"][:3]))
            raise row.error(
                column, "missing or changed. Give JSON Lines from `shadow export`, with text."
            ) from None
        # Two comparisons' exports share samples, and one sample is one piece of evidence.
        if line.task and line.task.turns and line.answers.production and line.id not in seen:
            seen.add(line.id)
            yield StoredSample(
                line.id,
                line.session,
                line.captured_at.timestamp(),
                line.slices,
                line.task,
                line.answers.production,
            )
