"""Any JSON or event-stream API, read through the paths in its settings."""

from collections.abc import Sequence

import jmespath
from pydantic import JsonValue

from judges import Answer, Task, Turn
from shadow.config.formats import FormatSettings
from shadow.core.skips import Skip, SkipReason
from shadow.formats import openai_chat, values
from shadow.formats.bodies import Event
from shadow.formats.finishes import Finish
from shadow.formats.values import fields, objects, string


class ConfiguredFormat:
    def __init__(self, paths: FormatSettings) -> None:
        self._paths = paths

    def task(self, request: JsonValue) -> Task:
        asked = _find(self._paths.task, request)
        if asked is None:
            raise self._mismatch("task", "request")
        messages = objects(asked)
        if messages and all("role" in message and "content" in message for message in messages):
            turns = [openai_chat.turn(message) for message in messages]
        else:
            turns = [Turn("user", values.content(asked))]
        if system := values.content(_find(self._paths.system, request)):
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
            return [found for document in documents if (found := _find(path, document)) is not None]

        def last(path: str | None) -> JsonValue:
            return next(reversed(matches(path)), None)

        paths = self._paths
        kept = slice(-1 if paths.events == "replace" else 0, None)
        texts = matches(paths.answer)[kept]
        calls = tuple(
            openai_chat.call(entry)
            for found in matches(paths.tool_calls)[kept]
            for entry in objects(found if isinstance(found, list) else [found])
        )
        error = next((values.failure({"error": found}) for found in matches(paths.error) if found), None)
        if not error and paths.done and not any(matches(paths.done)):
            error = f"the response ended without its completion signal, {paths.done}"
        if not (error or texts or calls):
            raise self._mismatch("answer", "response")
        return Answer(
            text=values.joined(text if isinstance(text, str) else values.content(text) for text in texts),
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
    """Many APIs say what an event means only in its name, so paths see both."""
    return {"event": event.name, "data": event.data}


def _find(path: str | None, document: JsonValue) -> JsonValue:
    try:
        found: JsonValue = jmespath.search(path, document) if path else None
    except (ValueError, TypeError, ArithmeticError, RecursionError):
        # A function or comparison met a type that it does not take.
        return None
    return None if found == [] else found
