"""Finds a span's messages, whichever convention it follows, and checks that they are whole."""

from collections.abc import Sequence

from shadow.sources.traces import flattened, genai
from shadow.sources.traces.chat import Chat
from shadow.sources.traces.spans import Span, incomplete, lost_attributes

_CONTENT = ("input.messages", "output.messages", "system_instructions", "tool.definitions")


def check_whole(span: Span, events: Sequence[Span]) -> None:
    """Raises Skip if the sender says that it left something out."""
    if span.dropped or any(event.dropped for event in events):
        raise lost_attributes("its sender dropped some of its attributes or events")
    for name in _CONTENT:
        if f"gen_ai.{name}_ref" in span.attributes and f"gen_ai.{name}" not in span.attributes:
            raise incomplete(
                f"gen_ai.{name} is stored elsewhere",
                "Set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY to keep it on the span too",
            )


def chat_of(span: Span, events: Sequence[Span]) -> Chat:
    """Returns the span's content, which has no messages if it holds none. Raises Skip."""
    for read in (genai.from_attributes, flattened.from_openinference, flattened.from_openllmetry):
        found = read(span)
        if found.messages:
            return found
    return genai.from_events(span, events)
