"""A conversation as the request that an HTTP agent expects."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase

from pydantic import JsonValue

from judges.transcript import Task, Tool, Turn
from sampler.messages import Request
from shadow.config.formats import FormatSettings
from shadow.core.errors import UserError
from shadow.formats.values import rendered

_Object = dict[str, JsonValue]
_HEADERS = (("Content-Type", "application/json"), ("anthropic-version", "2023-06-01"))
_USUAL = {
    "*/chat/completions": "openai_chat",
    "*/responses": "openai_responses",
    "*/messages": "anthropic_messages",
}
_ANTHROPIC_MAX_TOKENS = 4096


def request(
    task: Task, route: str, body: Mapping[str, JsonValue], formats: Sequence[FormatSettings]
) -> Request:
    """`body` adds fields to a built-in format's request, and is the whole of any other's."""
    routes = [*((each.route, each.builtin) for each in formats), *_USUAL.items()]
    path = route.partition("?")[0].rstrip("/") or "/"
    builtin = next((name for pattern, name in routes if fnmatchcase(path, pattern)), None)
    if not (builtin or body):
        raise UserError(f'agent.body: {path} has no built-in format. Give its body, like {{q: "{{input}}"}}.')
    written = {"model": task.model or "agent", **_WRITERS[builtin](task)} if builtin else {}
    fields: _Object = {name: value for name, value in written.items() if value}
    fields |= {name: _filled(value, task) for name, value in body.items()}
    return Request("POST", route, _HEADERS, json.dumps(fields).encode())


def messages(task: Task) -> list[JsonValue]:
    """In the form of OpenAI Chat Completions."""
    return [_chat_message(turn) for turn in task.turns]


def _filled(value: JsonValue, task: Task) -> JsonValue:
    """A placeholder is a whole value, so the task's text is never parsed."""
    if isinstance(value, dict):
        return {name: _filled(each, task) for name, each in value.items()}
    if isinstance(value, list):
        return [_filled(each, task) for each in value]
    return task.turns[-1].text if value == "{input}" else messages(task) if value == "{messages}" else value


def _tool(tool: Tool, schema_key: str = "parameters") -> _Object:
    return {
        "name": tool.name,
        "description": tool.description,
        schema_key: tool.parameters or {"type": "object"},
    }


def _chat_message(turn: Turn) -> _Object:
    message: _Object = {"role": turn.role, "content": turn.text}
    if turn.tool_calls:
        message["tool_calls"] = [
            {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": rendered(c.arguments)}}
            for c in turn.tool_calls
        ]
    return {**message, "tool_call_id": turn.tool_call_id} if turn.role == "tool" else message


def _chat(task: Task) -> _Object:
    tools: JsonValue = [{"type": "function", "function": _tool(each)} for each in task.tools]
    return {"messages": messages(task), "tools": tools}


def _response_items(turn: Turn) -> Iterator[JsonValue]:
    if turn.role == "tool":
        yield {"type": "function_call_output", "call_id": turn.tool_call_id, "output": turn.text}
    elif turn.text:
        yield {"role": turn.role, "content": turn.text}
    for call in turn.tool_calls:
        arguments = rendered(call.arguments)
        yield {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": arguments}


def _responses(task: Task) -> _Object:
    return {
        "input": [item for turn in task.turns for item in _response_items(turn)],
        "tools": [{"type": "function", **_tool(each)} for each in task.tools],
    }


def _anthropic_message(turn: Turn) -> _Object:
    if turn.role == "tool":
        result: JsonValue = {"type": "tool_result", "tool_use_id": turn.tool_call_id, "content": turn.text}
        return {"role": "user", "content": [result]}
    blocks: list[JsonValue] = [{"type": "text", "text": turn.text}] if turn.text else []
    blocks += [
        {"type": "tool_use", "id": c.id, "name": c.name, "input": c.arguments} for c in turn.tool_calls
    ]
    return {"role": turn.role, "content": blocks}


def _anthropic(task: Task) -> _Object:
    return {
        "max_tokens": _ANTHROPIC_MAX_TOKENS,
        "system": "\n\n".join(turn.text for turn in task.turns if turn.role == "system"),
        "messages": [_anthropic_message(turn) for turn in task.turns if turn.role != "system"],
        "tools": [_tool(each, "input_schema") for each in task.tools],
    }


_WRITERS: dict[str, Callable[[Task], _Object]] = {
    "openai_chat": _chat,
    "openai_responses": _responses,
    "anthropic_messages": _anthropic,
}
