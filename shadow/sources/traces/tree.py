"""The spans and events of one trace, without repeats, and how they are nested."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from shadow.sources.traces.genai import CHOICE_EVENT, DETAILS_EVENT
from shadow.sources.traces.spans import Kind, Span


class Tree:
    """Takes time linear in the spans, however deep they are. A span whose parent is absent is a root."""

    def __init__(self, received: Iterable[Span]) -> None:
        unique = {span.span_id: span for span in received}
        self._spans: dict[str, Span] = {}
        self._events: defaultdict[str, list[Span]] = defaultdict(list)
        for span in sorted(unique.values(), key=lambda span: span.started_at):
            if span.is_event:
                self._events[span.parent_id or span.span_id].append(span)
            else:
                self._spans[span.span_id] = span
        for span_id, events in self._events.items():
            self._add_events(span_id, events)
        self._children: defaultdict[str, list[Span]] = defaultdict(list)
        for span in self._spans.values():
            self._children[span.parent_id if span.parent_id in self._spans else ""].append(span)

    def _add_events(self, span_id: str, events: list[Span]) -> None:
        """Gives a span the content of its event. Events whose span was not sent stand in for it."""
        span = self._spans.get(span_id)
        details = [event for event in events if event.name == DETAILS_EVENT]
        if span and len(details) == 1 and span.kind in (Kind.MODEL_CALL, Kind.AGENT):
            self._spans[span_id] = replace(span, attributes={**details[0].attributes, **span.attributes})
        elif details:
            for event in details:
                own_id = span_id if span is None and len(details) == 1 else event.span_id
                self._add_call(event, own_id, span_id if span else "")
        elif any(event.name == CHOICE_EVENT for event in events):
            if span is None:
                self._add_call(events[0], span_id, "")
            elif span.kind is Kind.OTHER:
                self._spans[span_id] = replace(
                    span, attributes={"gen_ai.operation.name": "chat", **span.attributes}
                )

    def _add_call(self, event: Span, span_id: str, parent_id: str) -> None:
        attributes = {"gen_ai.operation.name": "chat", **event.attributes}
        self._spans[span_id] = replace(
            event, span_id=span_id, parent_id=parent_id, attributes=attributes, is_event=False
        )

    def events(self, span: Span) -> list[Span]:
        return self._events.get(span.span_id, [])

    def below(self, span: Span | None = None, stop_at: Kind | None = None) -> list[Span]:
        """Lists a span's descendants, or all spans, parents first. It does not look inside `stop_at`."""
        found = []
        waiting = list(self._children.get(span.span_id if span else "", []))
        while waiting:
            found.append(child := waiting.pop())
            if child.kind is not stop_at:
                waiting += self._children.get(child.span_id, [])
        return found

    def nearest(self, kind: Kind, span: Span | None = None) -> list[Span]:
        """Lists the outermost spans of a kind, in the whole trace or below one span, by start time."""
        found = [inner for inner in self.below(span, stop_at=kind) if inner.kind is kind]
        return sorted(found, key=lambda inner: (inner.started_at, inner.span_id))

    def parent(self, span: Span) -> Span | None:
        return self._spans.get(span.parent_id)
