"""Puts a candidate's system prompt into a request's body, and changes nothing else."""

from collections.abc import Iterator
from itertools import takewhile

from pydantic import JsonValue

from shadow.config.candidates import Prompt
from shadow.core.skips import Skip, SkipReason
from shadow.formats import anthropic_messages, openai_responses
from shadow.formats.routes import BuiltinFormat
from shadow.formats.values import fields, objects

Body = dict[str, JsonValue]

_SYSTEM_ROLES = ("system", "developer")


def put_prompt(body: Body, format_: BuiltinFormat, prompt: Prompt) -> None:
    """Changes the body in place. Raises Skip where the passage to replace is not there."""
    if format_ is openai_responses:
        field, conversation = "instructions", "input"
    elif format_ is anthropic_messages:
        field, conversation = "system", "messages"
    else:
        field, conversation = "", "messages"
    if prompt.replaces is None:
        _replace_whole(body, field, conversation, prompt.text)
        return
    places = [(body, field)] if field else []
    places += [(message, "content") for message in objects(body.get(conversation)) if _is_system(message)]
    found = False
    for holder, key in _texts(places):
        text = str(holder[key])
        # A file is read with plain line breaks, whichever kind it has.
        for passage in (prompt.replaces, prompt.replaces.replace("\n", "\r\n")):
            if passage in text:
                holder[key], found = text.replace(passage, prompt.text), True
                break
    if not found:
        raise Skip(
            SkipReason.PASSAGE_NOT_FOUND,
            "the request's system prompt lacks the passage to replace. Copy the passage exactly, and leave "
            "out what differs by request.",
        )


def _is_system(message: JsonValue) -> bool:
    return fields(message).get("role") in _SYSTEM_ROLES


def _texts(places: list[tuple[Body, str]]) -> Iterator[tuple[Body, str]]:
    """Yields the holder and key of each text, whether it stands alone or in a list of parts."""
    for holder, key in places:
        if isinstance(holder.get(key), str):
            yield holder, key
        for part in objects(holder.get(key)):
            if isinstance(part.get("text"), str):
                yield part, "text"


def _replace_whole(body: Body, field: str, conversation: str, text: str) -> None:
    """Replaces the instructions that come before the conversation. Later system messages are part of it."""
    messages = body.get(conversation)
    if not isinstance(messages, list):
        messages = []
    leading = objects(list(takewhile(_is_system, messages)))
    del messages[: len(leading)]
    if field and (body.get(field) or not leading):
        body[field] = _in_the_form_of(body.get(field), text)
    else:
        first = leading[0] if leading else {"role": "system"}
        messages.insert(0, {**first, "content": _in_the_form_of(first.get("content"), text)})


def _in_the_form_of(content: JsonValue, text: str) -> JsonValue:
    """Keeps production's mark for caching, without which the same prompt would cost more."""
    for part in reversed(objects(content)):
        if part.get("cache_control"):
            return [{"type": part.get("type"), "text": text, "cache_control": part["cache_control"]}]
    return text
