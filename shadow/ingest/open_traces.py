"""Holds the spans of each trace until it seems to have ended, within a bound on memory."""

import sys
from collections import OrderedDict
from collections.abc import Iterable
from dataclasses import dataclass, field

from pydantic import JsonValue

from sampler import Drop, Sample
from shadow.config.ingest import IngestSettings
from shadow.core.skips import Skip, SkipReason
from shadow.ingest.recent import RecentNames
from shadow.ingest.records import Call
from shadow.sources.traces import Span, samples_of
from shadow.sources.traces.spans import Kind

# A span takes about this many bytes of memory, and so does each value in it, in addition to their text.
_SPAN_OVERHEAD, _VALUE_OVERHEAD = 1024, 64
_PARTED = "agent span: it came after the rest of its trace was read. Raise ingest.trace_timeout."


@dataclass
class Trace:
    id: str
    opened_at: float
    last_span_at: float
    # Whether some of its spans have been read already, so that an agent's run may lack steps.
    is_continued: bool
    # Whether it had to make room for others before its root came.
    is_evicted: bool
    has_root: bool = False
    size: int = 0
    spans: dict[str, Span] = field(default_factory=dict)

    def calls(self) -> list[Call]:
        """Reads the trace, which may take a while."""
        calls = []
        for position, outcome in enumerate(samples_of(list(self.spans.values()))):
            name = outcome.id if isinstance(outcome, Sample) else f"{self.id} {self.opened_at} {position}"
            if isinstance(outcome, Sample) and self.is_evicted:
                calls.append(Call(name, Drop.CAPTURE_FULL, trace=self.id))
            elif isinstance(outcome, Sample) and outcome.agent_run and self.is_continued:
                calls.append(Call(name, Skip(SkipReason.AGENT_RUN, _PARTED), trace=self.id))
            else:
                calls.append(Call(name, outcome, trace=self.id))
        return calls


class OpenTraces:
    """Nothing marks a trace's end. Its root ends last, so it is taken to end a pause after that arrives.

    Every trace is held, whether or not it will be sampled, because any of its spans may name its session.
    """

    def __init__(self, settings: IngestSettings) -> None:
        self.settings = settings
        self.size = 0
        # The trace that has been quiet for longest comes first.
        self._traces: OrderedDict[str, Trace] = OrderedDict()
        self._spans_seen = RecentNames()
        self._closed = RecentNames()
        self._evicted = RecentNames()

    def add(self, spans: Iterable[Span], now: float) -> None:
        """Holds the spans, other than repeats. Call `take_overflow` next."""
        for span in spans:
            if self._is_repeat(span):
                continue
            trace = self._traces.get(span.trace_id) or self._open(span.trace_id, now)
            if span.span_id not in trace.spans:
                size = _SPAN_OVERHEAD + len(span.name) + _size(dict(span.attributes)) + _size(span.body)
                trace.spans[span.span_id] = span
                trace.size += size
                self.size += size
            trace.last_span_at = now
            trace.has_root |= span.is_root
            self._traces.move_to_end(trace.id)

    def was_evicted(self, span: Span) -> bool:
        return span.trace_id in self._evicted

    def take_overflow(self) -> list[Trace]:
        """Removes traces until the rest fit: first any that takes half the room, and then the quietest."""
        limit = self.settings.trace_buffer_size
        if self.size <= limit:
            return []
        taken = [self._close(trace) for trace in list(self._traces.values()) if trace.size > limit / 2]
        while self.size > limit:
            taken.append(self._close(next(iter(self._traces.values()))))
        for trace in taken:
            if not trace.has_root:
                trace.is_evicted = True
                self._evicted.add(trace.id)
        return taken

    def take_ended(self, now: float) -> list[Trace]:
        return [self._close(trace) for trace in list(self._traces.values()) if self._has_ended(trace, now)]

    def take_all(self) -> list[Trace]:
        return [self._close(trace) for trace in list(self._traces.values())]

    def _has_ended(self, trace: Trace, now: float) -> bool:
        wait = self.settings.trace_pause if trace.has_root else self.settings.trace_timeout
        # A trace that never rests is read in parts, before its first calls are too old.
        return now - trace.last_span_at >= wait or now - trace.opened_at >= self.settings.max_age / 2

    def _is_repeat(self, span: Span) -> bool:
        """Remembers only GenAI's spans and events, since the many others give no sample by themselves."""
        if span.kind is Kind.OTHER and not span.is_event:
            return False
        return not self._spans_seen.add(span.trace_id + span.span_id)

    def _open(self, trace_id: str, now: float) -> Trace:
        trace = Trace(trace_id, now, now, trace_id in self._closed, trace_id in self._evicted)
        self._traces[trace_id] = trace
        return trace

    def _close(self, trace: Trace) -> Trace:
        del self._traces[trace.id]
        self.size -= trace.size
        self._closed.add(trace.id)
        return trace


def _size(value: JsonValue) -> int:
    if isinstance(value, dict):
        return _VALUE_OVERHEAD + sum(_size(name) + _size(item) for name, item in value.items())
    if isinstance(value, list):
        return _VALUE_OVERHEAD + sum(map(_size, value))
    return sys.getsizeof(value)
