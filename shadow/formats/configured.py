"""Reads any JSON or event-stream API through the JMESPath expressions in its settings."""

from collections.abc import Sequence

import jmespath
from pydantic import JsonValue

from judges import Answer, Task, Turn
from shadow.config.formats import FormatSettings
from shadow.core.skips import Skip, SkipReason
from shadow.formats import openai_chat, values
from shadow.formats.agents.run import Calls
from shadow.formats.bodies import Event
from shadow.formats.finishes import Finish
from shadow.formats.values import Object, fields, objects, string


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
        texts = matches(paths.answer)
        if paths.events == "replace":
            # Each event repeats the whole answer so far, so only the last one counts.
            texts = texts[-1:]
            all_calls = self._latest_calls(documents)
        else:
            all_calls = self._appended_calls(documents)
        calls, steps = all_calls.pending(), all_calls.steps()
        first_error = next(filter(None, matches(paths.error)), None)
        error = values.failure({"error": first_error})
        if not error and paths.done and not any(matches(paths.done)):
            error = f"the response ended without its completion signal, {paths.done}"
        if not (error or texts or calls or steps):
            raise self._mismatch("answer", "response")
        return Answer(
            text=values.joined(map(_fragment, texts)),
            outcome=Finish().outcome(calls),
            tool_calls=calls,
            steps=steps,
            error=error,
            model=string(last(paths.model)) or None,
            response_id=values.rendered(last(paths.response_id)) or None,
            input_tokens=values.count(last(paths.input_tokens)),
            output_tokens=values.count(last(paths.output_tokens)),
        )

    def _appended_calls(self, documents: Sequence[JsonValue]) -> Calls:
        calls, last_key = Calls(), ""
        for document in documents:
            for entry in objects(_entries(self._paths.tool_calls, document)):
                last_key = calls.add(openai_chat.call(entry))
            for piece in _entries(self._paths.argument_deltas, document):
                key = string(fields(piece).get("id")) or last_key
                if key:
                    calls.extend(key, fields(piece).get("delta", piece))
            for entry in objects(_entries(self._paths.steps, document)):
                _note_step(entry, calls)
        return calls

    def _latest_calls(self, documents: Sequence[JsonValue]) -> Calls:
        """Reads the calls of the last event that repeats the answer, even if it has none."""
        paths, calls = self._paths, Calls()
        # A path that filters may give an empty list for any event at all, which then says nothing.
        empty_means_none = _search(paths.tool_calls, {}) is None
        for document in reversed(documents):
            found = _search(paths.tool_calls, document)
            if found or (found == [] and empty_means_none) or _find(paths.answer, document) is not None:
                for entry in objects(_entries(paths.tool_calls, document)):
                    calls.add(openai_chat.call(entry))
                break
        listed = (_entries(paths.steps, document) for document in reversed(documents))
        for entry in objects(next(filter(None, listed), None)):
            _note_step(entry, calls)
        return calls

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
    found = _search(path, document)
    return None if found == [] else found


def _search(path: str | None, document: JsonValue) -> JsonValue:
    try:
        found: JsonValue = jmespath.search(path, document) if path else None
    except (ValueError, TypeError, ArithmeticError, RecursionError):
        # A function or comparison met a type that it does not take.
        return None
    return found


def _entries(path: str | None, document: JsonValue) -> list[JsonValue]:
    """Returns a path's match as a list, whether it is one entry or several."""
    found = _find(path, document)
    if found is None:
        return []
    return found if isinstance(found, list) else [found]


def _note_step(entry: Object, calls: Calls) -> None:
    """Notes a result, with its call or with only the id or name of one that came before."""
    call = openai_chat.call(entry)
    result = entry.get("result", entry.get("output"))
    calls.finish(call.id, values.content(result), call.name, call.arguments)


def _fragment(match: JsonValue) -> str:
    """Returns a match as text. A string is left as it is, since `values.joined` cleans it after joining."""
    return match if isinstance(match, str) else values.content(match)
