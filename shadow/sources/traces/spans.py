"""A span or an event, free of its encoding, and the ways to read its attributes."""

from collections import defaultdict
from dataclasses import dataclass, field
from enum import Enum, auto

from pydantic import JsonValue

from shadow.core.skips import Skip, SkipReason
from shadow.formats import bodies
from shadow.formats.values import Object

_MODEL_OPERATIONS = ("chat", "generate_content", "text_completion")
_CONTENT_PREFIXES = ("gen_ai.input.messages", "gen_ai.output.messages", "gen_ai.completion.")
_LONGEST_INDEX = 9


class Kind(Enum):
    MODEL_CALL = auto()
    AGENT = auto()
    TOOL = auto()
    OTHER = auto()


# The values of `openinference.span.kind`, `traceloop.span.kind` and `gen_ai.operation.name`, in lower case.
_KINDS = dict.fromkeys(("llm", *_MODEL_OPERATIONS), Kind.MODEL_CALL) | {
    "agent": Kind.AGENT,
    "invoke_agent": Kind.AGENT,
    "tool": Kind.TOOL,
    "execute_tool": Kind.TOOL,
}


@dataclass(frozen=True, slots=True)
class Span:
    """A span, or an event. Ids are hexadecimal, and times are seconds since the epoch.

    An event's `parent_id` is the span that it belongs to. Its `span_id` is a digest of the event, so that
    `(trace_id, span_id)` is the same for a repeat and only for one.
    """

    trace_id: str
    span_id: str
    parent_id: str = ""
    name: str = ""
    started_at: float = 0.0
    ended_at: float = 0.0
    attributes: Object = field(default_factory=dict, repr=False)
    resource: Object = field(default_factory=dict, repr=False)
    # How many attributes and events the sender left out.
    dropped: int = 0
    # The status message of a span that failed, which may be empty.
    error: str | None = field(default=None, repr=False)
    is_event: bool = False
    body: JsonValue = field(default=None, repr=False)

    @property
    def is_root(self) -> bool:
        return not self.parent_id and not self.is_event

    @property
    def kind(self) -> Kind:
        if self.is_event:
            return Kind.OTHER
        named = self.text("openinference.span.kind", "traceloop.span.kind", "gen_ai.operation.name")
        if named:
            return _KINDS.get(named.lower(), Kind.OTHER)
        if self.text("llm.request.type") in ("chat", "completion"):
            return Kind.MODEL_CALL
        # A span with too many attributes loses its first ones, and those say what it is.
        has_content = any(name.startswith(_CONTENT_PREFIXES) for name in self.attributes)
        return Kind.MODEL_CALL if has_content else Kind.OTHER

    def first(self, *names: str) -> JsonValue:
        """Returns the first of these attributes that is set."""
        for name in names:
            if self.attributes.get(name) not in (None, ""):
                return self.attributes[name]
        return None

    def text(self, *names: str) -> str:
        """Returns the first of these attributes that is set, if it is text."""
        return text_of(self.first(*names))

    def structure(self, name: str) -> JsonValue:
        """Returns an attribute that is a structure or JSON text. Raises Skip if the text is broken."""
        return structure_of(self.first(name), name)


def text_of(value: JsonValue) -> str:
    """Returns text unchanged, embedded files included, and nothing for any other type."""
    return value if isinstance(value, str) else ""


def structure_of(value: JsonValue, name: str) -> JsonValue:
    """Parses JSON text, and leaves a structure as it is. Raises Skip if the text is broken."""
    parsed = bodies.parse(value) if isinstance(value, str) else value
    if isinstance(parsed, str):
        raise incomplete(
            f"{name} is not whole JSON",
            "Unset or raise OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT and OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT",
        )
    return parsed


def indexed(attributes: Object, prefix: str) -> list[dict[str, JsonValue]]:
    """Gathers attributes named `prefix.N.rest` into a list of `{rest: value}`. Raises Skip at a gap."""
    items: defaultdict[int, dict[str, JsonValue]] = defaultdict(dict)
    for name, value in attributes.items():
        if name.startswith(f"{prefix}."):
            index, _, rest = name[len(prefix) + 1 :].partition(".")
            if index.isdecimal() and len(index) <= _LONGEST_INDEX:
                items[int(index)][rest] = value
    if items and max(items) != len(items) - 1:
        raise lost_attributes(f"{prefix} has a gap in its numbering")
    return [items[index] for index in range(len(items))]


def incomplete(cause: str, fix: str) -> Skip:
    return Skip(SkipReason.INCOMPLETE_SPAN, f"span: {cause}. {fix}.")


def lost_attributes(cause: str) -> Skip:
    return incomplete(
        cause,
        "Raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT and OTEL_SPAN_EVENT_COUNT_LIMIT, which are 128 by default",
    )


def no_content() -> Skip:
    return Skip(
        SkipReason.NO_CONTENT,
        "span: it holds no messages. With OpenTelemetry's instrumentations, set "
        "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY (not `true`), and with their older "
        "releases OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental too. With OpenInference, unset "
        "OPENINFERENCE_HIDE_*. With OpenLLMetry, unset TRACELOOP_TRACE_CONTENT.",
    )
