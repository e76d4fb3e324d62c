"""Chooses the spans of a trace that become samples, and gives each its session."""

from collections.abc import Sequence
from dataclasses import replace

from pydantic import JsonValue

from judges import is_own_trace
from sampler import Sample, digest
from shadow.core.skips import Skip, SkipReason
from shadow.formats import bodies
from shadow.formats.values import fields, objects
from shadow.sources.traces.agent_runs import agent_run_sample, tool_name
from shadow.sources.traces.chat import as_text
from shadow.sources.traces.model_calls import model_call_sample, response_id
from shadow.sources.traces.spans import Kind, Span
from shadow.sources.traces.tree import Tree

_SESSION_ATTRIBUTES = (
    "gen_ai.conversation.id",
    "session.id",
    "traceloop.association.properties.session_id",
)
_Reading = tuple[Span, Sample | Skip]


def samples_of(spans: Sequence[Span]) -> list[Sample | Skip]:
    """Reads the spans and events of one trace: each model call, and then each outermost agent.

    A trace that Shadow itself caused gives nothing. A sample's `production_version` is empty, for the
    caller to fill in. Its session is an unsalted digest, and its credentials are not yet removed.
    """
    if any(map(_is_shadows_own, spans)):
        return []
    tree = Tree(spans)
    readings = _without_duplicates(_model_calls(tree))
    readings += [(agent, _agent_run(tree, agent)) for agent in tree.nearest(Kind.AGENT)]
    return _with_sessions(tree, readings)


def _is_shadows_own(span: Span) -> bool:
    return (
        is_own_trace(span.trace_id)
        or span.resource.get("shadow.ignore") in (True, "true")
        or "http.request.header.x-shadow" in span.attributes
        or "http.request.header.x_shadow" in span.attributes
    )


def _model_calls(tree: Tree) -> list[_Reading]:
    """Reads the innermost calls. A call around others is read only if none of those can be."""
    inside: dict[str, list[_Reading]] = {}
    for span in reversed(tree.below()):
        if span.kind is Kind.MODEL_CALL:
            inner = _take_readings(inside, tree.nearest(Kind.MODEL_CALL, span))
            if not any(isinstance(result, Sample) for _, result in inner):
                own = _model_call(tree, span)
                if isinstance(own, Sample) or not inner:
                    inner = [(span, own)]
            inside[span.span_id] = inner
    return _take_readings(inside, tree.nearest(Kind.MODEL_CALL))


def _take_readings(inside: dict[str, list[_Reading]], spans: Sequence[Span]) -> list[_Reading]:
    readings = []
    for span in spans:
        readings += inside.pop(span.span_id)
    return readings


def _model_call(tree: Tree, span: Span) -> Sample | Skip:
    try:
        return model_call_sample(span, tree.events(span))
    except Skip as skip:
        return skip
    except RecursionError:
        return Skip(SkipReason.UNREADABLE_REQUEST, "span: its content is nested too deeply to be read.")


def _without_duplicates(readings: list[_Reading]) -> list[_Reading]:
    """Merges calls that two instrumentations recorded side by side.

    They must also overlap in time, since some servers give every response the same id.
    """
    kept: list[_Reading] = []
    position_of: dict[str, int] = {}
    for span, result in readings:
        key = response_id(span)
        position = position_of.get(key) if key else None
        if position is None or span.started_at >= kept[position][0].ended_at:
            position_of[key] = len(kept)
            kept.append((span, result))
        elif span.attributes.keys() == kept[position][0].attributes.keys():
            # One instrumentation made both, so these are two calls that ran at once.
            kept.append((span, result))
        elif isinstance(result, Sample):
            kept[position] = (span, result)
    return kept


def _agent_run(tree: Tree, agent: Span) -> Sample | Skip:
    tools = []
    for span in tree.below(agent):
        parent = tree.parent(span)
        is_duplicate = parent and parent.kind is Kind.TOOL and tool_name(parent) == tool_name(span)
        if span.kind is Kind.TOOL and not is_duplicate:
            tools.append(span)
    tools.sort(key=lambda span: span.started_at)
    try:
        return agent_run_sample(agent, tree.events(agent), tools)
    except Skip as skip:
        # It would never have been replayed, so its loss is no hole in a comparison.
        return Skip(SkipReason.AGENT_RUN, f"agent or tool {skip.message}")
    except RecursionError:
        return Skip(SkipReason.AGENT_RUN, "agent or tool span: its content is nested too deeply to be read.")


def _with_sessions(tree: Tree, readings: list[_Reading]) -> list[Sample | Skip]:
    """Gives each sample the conversation that its span, a span above it or else its trace names."""
    named: dict[str, str] = {}
    for span in tree.below():
        named[span.span_id] = named.get(span.parent_id) or as_text(span.first(*_SESSION_ATTRIBUTES))
    shared = min(filter(None, named.values()), default="")
    openings = {_opening(result) for _, result in readings if isinstance(result, Sample)}
    if not shared and len(openings) > 1:
        # Calls that share an opening are linked by their messages, across traces too. These would not be.
        shared = f"trace {readings[0][0].trace_id}"
    results: list[Sample | Skip] = []
    for span, result in readings:
        session = named[span.span_id] or shared
        if isinstance(result, Sample) and session:
            result = replace(result, session=digest(session))
        results.append(result)
    return results


def _opening(sample: Sample) -> str:
    """Returns what the user said first."""
    body = fields(bodies.parse(bodies.decode(sample.request.body)))
    said: JsonValue = body.get("messages") or body.get("input")
    for message in objects(said):
        if message.get("role") == "user":
            return as_text(message.get("content"))
    return as_text(said)
