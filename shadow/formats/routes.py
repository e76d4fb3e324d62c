"""Defines the interface of a wire format, and finds the format that a route uses."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Protocol

from pydantic import JsonValue

from judges import Answer, Task
from shadow.config.formats import FormatSettings
from shadow.formats import (
    anthropic_messages,
    bedrock_converse,
    gemini_generate_content,
    openai_chat,
    openai_responses,
)
from shadow.formats.bodies import Event
from shadow.formats.configured import ConfiguredFormat
from shadow.formats.conventions import Convention
from shadow.formats.values import Object


class Format(Protocol):
    """A reader of one wire format's decoded bodies. It reports a failure in the answer's `error`."""

    def task(self, request: JsonValue) -> Task: ...
    def answer(self, response: JsonValue) -> Answer: ...
    def streamed(self, events: Sequence[Event]) -> Answer: ...
    def is_output(self, event: Event) -> bool: ...


class BuiltinFormat(Format, Protocol):
    """A provider's protocol, in which a request can also be written. Each is a module of this package."""

    # The pattern of the paths that use this format, unless the config says otherwise.
    ROUTE: str
    # The fields of a request that its task holds. All the others are its options.
    CONVERSATION: tuple[str, ...]
    CONVENTION: Convention

    def write(self, task: Task) -> Object: ...


BUILTIN: dict[str, BuiltinFormat] = {
    "openai_chat": openai_chat,
    "openai_responses": openai_responses,
    "anthropic_messages": anthropic_messages,
    "gemini_generate_content": gemini_generate_content,
    "bedrock_converse": bedrock_converse,
}


class Routes:
    """A table from routes to formats: the config's first, then the built-in ones at their usual routes."""

    def __init__(self, formats: Sequence[FormatSettings] = ()) -> None:
        self._formats: list[tuple[str, BuiltinFormat | ConfiguredFormat]] = []
        for settings in formats:
            format_ = BUILTIN[settings.builtin] if settings.builtin else ConfiguredFormat(settings)
            self._formats.append((settings.route, format_))
        self._formats += [(format_.ROUTE, format_) for format_ in BUILTIN.values()]

    def format_of(self, target: str) -> BuiltinFormat | ConfiguredFormat | None:
        """Returns the first format whose route matches the target's path, or None."""
        path = target.partition("?")[0]
        for route, format_ in self._formats:
            if fnmatchcase(path, route) or fnmatchcase(path.rstrip("/"), route):
                return format_
        return None

    def builtin_of(self, target: str) -> BuiltinFormat | None:
        """Returns the target's format if it is a built-in one, and None otherwise."""
        format_ = self.format_of(target)
        return None if isinstance(format_, ConfiguredFormat) else format_


def key_header(target: str, key: str) -> dict[str, str]:
    """Returns the header in which the API at this target takes a key."""
    return dict([_convention(target).key_header(target.partition("?")[0], key)])


def model_in_path(target: str) -> str | None:
    """Returns the model that the target's path names, or None if its format names none there."""
    return _convention(target).model_in(target.partition("?")[0])


def with_model_in_path(target: str, model: str) -> str:
    """Returns the target for another model. One whose path names no model is returned as it is."""
    if model_in_path(target) in (None, model):
        return target
    path, mark, query = target.partition("?")
    return _convention(target).with_model(path, model) + mark + query


def _convention(target: str) -> Convention:
    builtin = Routes().builtin_of(target)
    return builtin.CONVENTION if builtin else Convention()
