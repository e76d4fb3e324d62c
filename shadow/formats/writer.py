"""Writes a task as the request that an HTTP agent expects."""

import json
from collections.abc import Mapping, Sequence

from pydantic import JsonValue

from judges import Task
from sampler import Request
from shadow.config.formats import FormatSettings
from shadow.core.errors import UserError
from shadow.formats import anthropic_messages
from shadow.formats.openai_chat import written_messages
from shadow.formats.routes import Routes, model_in_path, with_model_in_path

_HEADERS = (("Content-Type", "application/json"), anthropic_messages.VERSION_HEADER)


def request(
    task: Task, route: str, body: Mapping[str, JsonValue], formats: Sequence[FormatSettings]
) -> Request:
    """Builds the POST request that sends a task to `route`.

    `body` adds fields to a built-in format's request, and is the whole of any other's. Raises UserError if
    the route has no built-in format and `body` is empty.
    """
    builtin = Routes(formats).builtin_of(route)
    path = route.partition("?")[0]
    if not (builtin or body):
        raise UserError(f'agent.body: {path} has no built-in format. Give its body, like {{q: "{{input}}"}}.')
    written = {"model": task.model or "agent", **builtin.write(task)} if builtin else {}
    if builtin and model_in_path(route):
        del written["model"]
        if task.model:
            route = with_model_in_path(route, task.model)
    fields: dict[str, JsonValue] = {name: value for name, value in written.items() if value}
    fields |= {name: _filled(value, task) for name, value in body.items()}
    return Request("POST", route, _HEADERS, json.dumps(fields).encode())


def _filled(value: JsonValue, task: Task) -> JsonValue:
    """Fills in a body's placeholders. A placeholder is a whole value, so the task's text is never parsed."""
    if isinstance(value, dict):
        return {name: _filled(item, task) for name, item in value.items()}
    if isinstance(value, list):
        return [_filled(item, task) for item in value]
    if value == "{input}":
        return task.turns[-1].text
    if value == "{messages}":
        return written_messages(task)
    return value
