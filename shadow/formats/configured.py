"""Reads any JSON or event-stream API through the JMESPath expressions in its settings."""

from collections.abc import Sequence

import jmespath
from pydantic import JsonValue

from judges import Answer, Task, ToolCall, Turn
from shadow.config.formats import FormatSettings
from shadow.core.skips import Skip, SkipReason
from shadow.formats import openai_chat, values
from shadow.formats.bodies import Event
from shadow.formats.finishes import Finish
from shadow.formats.values import fields, objects, string


class ConfiguredFormat:
    """A format that the config describes in [[formats]].

    Its methods raise Skip where the path for the task or the answer matches nothing.
    """

    def __init__(self, paths: FormatSettings) -> None:
        self._paths = paths

    def task(self, request: JsonValue) -> Task:
        prompt = _find(self._paths.task, request)
        if prompt is None:
            raise self._mismatch("task", "request")
        messages = objects(prompt)
        if messages and all("role" in message and "content" in message for message in messages):
            turns = [openai_chat.turn(message) for message in messages]
        else:
            turns = [Turn("user", values.content(prompt))]
        system = values.content(_find(self._paths.system, request))
        if system:
            turns.insert(0, Turn("system", system))
        tools = values.tools(_find(self._paths.tools, request))
        return Task(tuple(turns), tools, string(fields(request).get("model")) or None)

    def answer(self, response: JsonValue) -> Answer:
        return self._read([response])

    def streamed(self, events: Sequence[Event]) -> Answer:
        return self._read([_document(event) for event in events])

    def is_output(self, event: Event) -> bool:
        return any(_find(path, _document(event)) for path in (self._paths.answer, self._paths.tool_calls))

    def _read(self, documents: Sequence[JsonValue]) -> Answer:
        def matches(path: str | None) -> list[JsonValue]:
            results = [_find(path, document) for document in documents]
            return [result for result in results if result is not None]

        def last(path: str | None) -> JsonValue:
            return next(reversed(matches(path)), None)

        paths = self._paths
        texts, call_matches = matches(paths.answer), matches(paths.tool_calls)
        if paths.events == "replace":
            # Each event repeats the whole answer so far, so only the last one counts.
            texts, call_matches = texts[-1:], call_matches[-1:]
        calls = _calls(call_matches)
        first_error = next(filter(None, matches(paths.error)), None)
        error = values.failure({"error": first_error})
        if not error and paths.done and not any(matches(paths.done)):
            error = f"the response ended without its completion signal, {paths.done}"
        if not (error or texts or calls):
            raise self._mismatch("answer", "response")
        return Answer(
            text=values.joined(map(_fragment, texts)),
            outcome=Finish().outcome(calls),
            tool_calls=calls,
            error=error,
            model=string(last(paths.model)) or None,
            response_id=values.rendered(last(paths.response_id)) or None,
            input_tokens=values.count(last(paths.input_tokens)),
            output_tokens=values.count(last(paths.output_tokens)),
        )

    def _mismatch(self, key: str, where: str) -> Skip:
        return Skip(
            SkipReason.PATH_MISMATCH,
            f"format {self._paths.route}: {key} = {getattr(self._paths, key)!r} matches nothing in the "
            f"{where}. Correct the path in [[formats]].",
        )


def _document(event: Event) -> JsonValue:
    """Wraps an event's name and data for the paths, since many APIs give its meaning only in its name."""
    return {"event": event.name, "data": event.data}


def _find(path: str | None, document: JsonValue) -> JsonValue:
    """Returns what the path matches, or None if the path is unset or matches nothing."""
    try:
        found: JsonValue = jmespath.search(path, document) if path else None
    except (ValueError, TypeError, ArithmeticError, RecursionError):
        # A function or comparison met a type that it does not take.
        return None
    return None if found == [] else found


def _calls(matches: Sequence[JsonValue]) -> tuple[ToolCall, ...]:
    """Reads the tool calls in a path's matches, each of which is one call or a list of them."""
    calls: list[ToolCall] = []
    for match in matches:
        entries: JsonValue = match if isinstance(match, list) else [match]
        calls += map(openai_chat.call, objects(entries))
    return tuple(calls)


def _fragment(match: JsonValue) -> str:
    """Returns a match as text. A string is left as it is, since `values.joined` cleans it after joining."""
    return match if isinstance(match, str) else values.content(match)
