"""What every wire format can do, and which format a route has."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Protocol

from pydantic import JsonValue

from judges import Answer, Task
from shadow.config.formats import FormatSettings
from shadow.formats import anthropic_messages, openai_chat, openai_responses
from shadow.formats.bodies import Event
from shadow.formats.configured import ConfiguredFormat
from shadow.formats.values import Object


class Format(Protocol):
    """Reads decoded bodies. It reports a failure by setting the answer's `error`."""

    def task(self, request: JsonValue) -> Task: ...
    def answer(self, response: JsonValue) -> Answer: ...
    def streamed(self, events: Sequence[Event]) -> Answer: ...
    def is_output(self, event: Event) -> bool: ...


class BuiltinFormat(Format, Protocol):
    """A provider's protocol, in which a request can also be written. Each is a module of this package."""

    # The paths that have it unless the config says otherwise.
    ROUTE: str
    # The fields of a request that its task holds. All the others are its options.
    CONVERSATION: tuple[str, ...]

    def write(self, task: Task) -> Object: ...


BUILTIN: dict[str, BuiltinFormat] = {
    "openai_chat": openai_chat,
    "openai_responses": openai_responses,
    "anthropic_messages": anthropic_messages,
}


class Routes:
    """The config's formats, and after them the built-in ones at their usual routes."""

    def __init__(self, formats: Sequence[FormatSettings] = ()) -> None:
        self._formats: list[tuple[str, BuiltinFormat | ConfiguredFormat]] = []
        for settings in formats:
            format_ = BUILTIN[settings.builtin] if settings.builtin else ConfiguredFormat(settings)
            self._formats.append((settings.route, format_))
        self._formats += [(format_.ROUTE, format_) for format_ in BUILTIN.values()]

    def format_of(self, target: str) -> BuiltinFormat | ConfiguredFormat | None:
        path = target.partition("?")[0]
        for route, format_ in self._formats:
            if fnmatchcase(path, route) or fnmatchcase(path.rstrip("/"), route):
                return format_
        return None

    def builtin_of(self, target: str) -> BuiltinFormat | None:
        format_ = self.format_of(target)
        return None if isinstance(format_, ConfiguredFormat) else format_
