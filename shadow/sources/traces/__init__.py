"""Turns OpenTelemetry's traces and logs into samples."""

from shadow.sources.traces.otlp import read_spans, spans_in_json
from shadow.sources.traces.samples import samples_of
from shadow.sources.traces.spans import Span

__all__ = ["Span", "read_spans", "samples_of", "spans_in_json"]
