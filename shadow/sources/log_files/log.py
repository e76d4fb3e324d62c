"""Reads log files into an index, whatever their kind, and gives their samples back as cases."""

import hashlib
import json
import pickle
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from pydantic import JsonValue

from sampler import Cleaner, Drop, Policy, Salt, Sample, codec, digest
from shadow.candidates.case import Case
from shadow.config import Config
from shadow.core.errors import InvalidInput, UserError
from shadow.core.skips import Skip, SkipReason
from shadow.formats import bodies, values
from shadow.formats.prices import Prices
from shadow.formats.reader import Reader
from shadow.formats.redaction.redactor import Redactor
from shadow.sources.exchanges import read_exchange_with_credentials
from shadow.sources.litellm_logs import read_litellm_log
from shadow.sources.log_files import langfuse, openai_batches
from shadow.sources.log_files.damage import Damage
from shadow.sources.log_files.order import Unit, shuffled_units
from shadow.sources.log_files.records import Record, read_records
from shadow.sources.samples import SampleReader
from shadow.sources.threads import thread_of
from shadow.sources.traces import samples_of, spans_in_json
from shadow.storage.log_index import Indexed, LogIndex, Placed

_EXCHANGES, _LITELLM, _LANGFUSE = "requests and responses", "LiteLLM logs", "Langfuse observations"
_BATCH, _OTLP = "an OpenAI batch", "OpenTelemetry traces"
_UNKNOWN_KIND = (
    "it is not an exchange with `request` and `response`, a LiteLLM log, OTLP JSON, a Langfuse observation "
    "or a line of an OpenAI batch."
)


@dataclass(slots=True)
class Skipped:
    """The records that were left out for one reason, and where and why the first of them was."""

    first: str
    count: int = 0


class Log:
    """The samples of some log files. Call `read`, and then `units` once."""

    def __init__(self, index: LogIndex, config: Config, salt: Salt) -> None:
        self.samples = 0
        self.repeats = 0
        # Whether some requests were put together from a trace, and so may lack options.
        self.is_rebuilt = False
        self.kinds: Counter[str] = Counter()
        self.skipped: dict[str, Skipped] = {}
        self._index, self._config = index, config
        self._reader, self._policy = Reader(config.formats), Policy(config.sampling)
        self._cleaner = Cleaner(config.sampling.secret_names)
        redactor = Redactor(config.redaction, config.candidate_secrets)
        self._cases = SampleReader(self._reader, Prices(config.prices), redactor, config, salt)
        self._opened_at = time.time()
        self._damage = Damage()

    def read(self, paths: Sequence[Path], on_bytes: Callable[[int], None] = lambda _: None) -> None:
        """Streams the files into the index. Raises UserError if they hold no sample."""
        for path in paths:
            for record in read_records(path, on_bytes):
                try:
                    self._read_record(record)
                except Skip as skip:
                    if self._is_new(_as_bytes(record.value)):
                        self._count(skip, record.place)
                        if record.problem:
                            self._damage.note_damaged(record)
        if hidden := self._damage.hidden_records():
            self.skipped[SkipReason.UNREADABLE_REQUEST].count += hidden
        for kind, place, parts in self._index.wholes():
            for found in _joined(kind, parts):
                if isinstance(found, Skip):
                    self._count(found, place)
                else:
                    self._add(found, kind, place)
        self._index.join_chains()
        if not self.samples:
            commonest = max(self.skipped.values(), key=lambda skipped: skipped.count, default=None)
            why = (
                commonest.first
                if commonest
                else f"{paths[0]}: it records no call of a model. Check the export."
            )
            raise UserError(f"There is nothing to replay. {why}")

    def units(self, limit: int) -> list[Unit]:
        """Returns whole units in a random order, with at most `limit` samples in all."""
        return shuffled_units(self._index, self._config.gate, limit)

    def case(self, placed: Placed) -> Case:
        """Returns a sample as a case, without its credentials. Raises Skip."""
        sample = codec.decode(self._index.content(placed.content))
        assert isinstance(sample, Sample)
        if chain := self._index.chain_of(sample.id):
            sample = replace(sample, session=chain.session, first_turn=chain.is_first)
        cleaned = self._cleaner.clean(sample)
        if isinstance(cleaned, Drop):
            raise Skip(SkipReason.TOO_LARGE if cleaned is Drop.TOO_LARGE else SkipReason.UNREADABLE_REQUEST)
        return self._cases.case(cleaned, ())

    def earlier_cases(self, placed: Placed) -> Iterator[Case]:
        """Yields the readable cases of a sample's session that came before it, in whatever unit."""
        for earlier in self._index.earlier_in_session(placed):
            with suppress(Skip):
                yield self.case(earlier)

    def _read_record(self, record: Record) -> None:
        """Recognises a record by its content. Raises Skip."""
        if record.problem:
            raise Skip(SkipReason.UNREADABLE_REQUEST, record.problem)
        fields = values.fields(record.value)
        is_otlp = "resourceSpans" in fields or "resourceLogs" in fields
        if not is_otlp:
            self._damage.note_intact(record.place, record.size, records=1)
        if "call_type" in fields:
            self._add(read_litellm_log(record.value), _LITELLM, record.place)
        elif openai_batches.is_batch_line(fields):
            line = _as_bytes(record.value)
            if self._is_new(line):
                self._index.add_part(_BATCH, values.rendered(fields["custom_id"]), record.place, line)
        elif is_otlp:
            self._add_spans(record, "traces" if "resourceSpans" in fields else "logs")
        elif langfuse.is_observation(fields):
            self._add(langfuse.read_observation(fields), _LANGFUSE, record.place)
        elif "request" in fields or "response" in fields:
            self._add(read_exchange_with_credentials(record.value), _EXCHANGES, record.place)
        else:
            raise Skip(SkipReason.UNKNOWN_FORMAT, _UNKNOWN_KIND)

    def _add_spans(self, record: Record, signal: Literal["traces", "logs"]) -> None:
        """Keeps each span until the rest of its trace has been read. Raises Skip."""
        try:
            spans = spans_in_json(record.value, signal)
        except InvalidInput as error:
            self._damage.note_damaged(record)
            raise Skip(SkipReason.UNREADABLE_REQUEST, str(error)) from None
        self._damage.note_intact(record.place, record.size, records=len(spans))
        for span in spans:
            if self._is_new(f"{span.trace_id} {span.span_id}".encode()):
                self._index.add_part(_OTLP, span.trace_id, record.place, pickle.dumps(span))

    def _add(self, sample: Sample, kind: str, place: str) -> None:
        if not self._is_new(sample.id.encode()):
            return
        try:
            if bodies.header(sample.request.headers, "x-shadow"):
                raise Skip(SkipReason.OTHER_CALL, "Shadow itself sent this request.")
            if sample.agent_run:
                raise Skip(
                    SkipReason.AGENT_RUN, "an agent's span has no request. Its model calls are replayed."
                )
            sample = self._with_session(sample)
            self._index.add_sample(self._indexed(sample), codec.encode(sample))
        except Skip as skip:
            self._count(skip, place)
        else:
            self.samples += 1
            self.kinds[kind] += 1
            self.is_rebuilt |= sample.rebuilt

    def _with_session(self, sample: Sample) -> Sample:
        """Gives a sample its session as the proxy would, or notes its place in a chain. Raises Skip."""
        turn = self._policy.turn_of(sample.request, is_picked=True)
        if turn is None:
            raise Skip(SkipReason.OTHER_CALL, "the request polls, cancels or manages a task.")
        if sample.session:
            return sample
        key = turn.key or self._policy.issued_by(turn, sample.response)
        if turn.is_link:
            # Which chain it belongs to is known only when the whole log has been read.
            self._index.add_link(sample.id, digest(key or sample.id), turn.follows and digest(turn.follows))
            return sample
        return replace(sample, session=digest(key), first_turn=turn.is_first) if key else sample

    def _indexed(self, sample: Sample) -> Indexed:
        """Works out what links a sample to the rest of its conversation. Raises Skip."""
        task = self._reader.task(sample.request)
        production = self._reader.answer(sample.request, sample.response)
        # A record without a time is read as captured now, which would differ from one run to the next.
        has_time = not self._opened_at <= sample.captured_at <= time.time()
        captured_at = sample.captured_at if has_time else 0.0
        if sample.session:
            return Indexed(sample.id, sample.session, captured_at, len(task.turns), sample.session, "")
        request = f"{sample.request.target} {_digest(sample.request.body)}"
        thread = thread_of(task, production, request, _digest)
        family = ""
        if not has_time:
            # Without times no conversation ever closes, so only those that begin alike are held together.
            family = "~" + _digest(next((turn.text for turn in task.turns if turn.role == "user"), ""))
        return Indexed(sample.id, family, captured_at, thread.turns, "", thread.encode())

    def _is_new(self, content: bytes) -> bool:
        is_new = self._index.is_new(_digest(content))
        self.repeats += not is_new
        return is_new

    def _count(self, skip: Skip, place: str) -> None:
        self.skipped.setdefault(skip.reason.value, Skipped(f"{place}: {skip.message}")).count += 1


def _joined(kind: str, parts: Sequence[bytes]) -> Sequence[Sample | Skip]:
    """Reads a trace from its spans, or a batch's exchange from its lines."""
    if kind == _OTLP:
        # Only this process can have written to the index.
        return samples_of([pickle.loads(part) for part in parts])
    try:
        return [openai_batches.read_batch_lines([json.loads(part) for part in parts])]
    except Skip as skip:
        return [skip]


def _as_bytes(value: JsonValue) -> bytes:
    try:
        return json.dumps(value).encode()
    except RecursionError:
        return b"{}"


def _digest(content: str | bytes) -> str:
    data = content.encode(errors="replace") if isinstance(content, str) else content
    return hashlib.blake2b(data, digest_size=12).hexdigest()
