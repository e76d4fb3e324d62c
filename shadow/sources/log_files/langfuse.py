"""Reads an observation from Langfuse's API or exports, where it records a chat in OpenAI's shape."""

import math
from dataclasses import replace
from datetime import datetime

from pydantic import JsonValue

from sampler import Sample
from shadow.core.file_rows import column_name
from shadow.core.skips import Skip, SkipReason
from shadow.formats import bodies, values
from shadow.formats.values import Object
from shadow.sources.exchanges import read_exchange

_OTHER_TYPES = ("span", "event", "agent", "tool", "chain", "retriever", "evaluator", "embedding", "guardrail")
_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
_PART_TYPES = ("text", "image_url", "input_audio", "file", "refusal")
_MEDIA_REFERENCE = b"@@@langfuseMedia:"
_TOOL_FIELDS = ("tools", "tool_choice", "functions", "function_call")
# Langfuse's SDK records these values where the caller gave none, and some models reject them.
_DEFAULTS = {"temperature": 1, "top_p": 1, "frequency_penalty": 0, "presence_penalty": 0}
_WHOLE_NUMBERS = ("max_tokens", "max_completion_tokens", "seed")
_WORDS = ("reasoning_effort", "verbosity")


def is_observation(record: Object) -> bool:
    has_trace = "traceId" in record or "trace_id" in record
    return has_trace and "type" in record and ("startTime" in record or "start_time" in record)


def read_observation(record: Object) -> Sample:
    """Rebuilds a generation as a chat completion. Raises Skip."""
    # The API writes names in camelCase, and exports to a bucket in snake_case.
    fields = {column_name(name): value for name, value in record.items()}
    kind = values.string(fields.get("type")).strip().lower()
    if kind in _OTHER_TYPES:
        raise Skip(SkipReason.OTHER_CALL, "a Langfuse observation is not a generation.")
    if kind != "generation":
        raise Skip(SkipReason.UNKNOWN_FORMAT, "a Langfuse observation has an unknown type. Export it again.")
    has_failed = fields.get("level") == "ERROR"
    if not fields.get("input") or (fields.get("output") is None and not has_failed):
        raise Skip(
            SkipReason.UNREADABLE_REQUEST,
            "a Langfuse generation lacks its input or its output. Export the field group `io` too.",
        )
    model = fields.get("model") or fields.get("provided_model_name")
    response: JsonValue
    if has_failed:
        response = {"status": 500, "body": {"error": fields.get("status_message") or "the call failed"}}
    else:
        response = {"body": _completion(fields, model)}
    sample = read_exchange(
        {
            "id": [fields.get("trace_id"), fields.get("id")],
            "started_at": fields.get("start_time"),
            "latency": _latency(fields),
            "session": fields.get("session_id"),
            "request": {"path": "/v1/chat/completions", "body": _request_body(fields, model)},
            "response": response,
        }
    )
    if _MEDIA_REFERENCE in sample.request.body:
        raise Skip(SkipReason.UNREADABLE_REQUEST, "a Langfuse generation names a file that the export lacks.")
    return replace(sample, rebuilt=True)


def _structure(value: JsonValue) -> JsonValue:
    """Parses an object or an array that was exported as text. Any other value is returned as it is."""
    parsed = bodies.parse(value) if isinstance(value, str) else value
    return parsed if isinstance(parsed, dict | list) else value


def _request_body(fields: Object, model: JsonValue) -> JsonValue:
    given = _structure(fields["input"])
    messages = given.get("messages") if isinstance(given, dict) else given
    if not (isinstance(messages, list) and all(map(_is_chat_message, messages))):
        raise _other_shape()
    body: dict[str, JsonValue] = {"model": model, "messages": messages}
    body |= _options(values.fields(_structure(fields.get("model_parameters"))))
    body |= {name: value for name, value in values.fields(given).items() if name in _TOOL_FIELDS}
    response_format = _structure(values.fields(_structure(fields.get("metadata"))).get("response_format"))
    if values.fields(response_format).get("type") in ("json_object", "json_schema"):
        body["response_format"] = response_format
    return body


def _is_chat_message(value: JsonValue) -> bool:
    message = values.fields(value)
    if message.get("role") not in _ROLES or (message["role"] == "tool" and "tool_call_id" not in message):
        return False
    calls, content = values.objects(message.get("tool_calls")), message.get("content")
    if not all("function" in call for call in calls):
        return False
    if isinstance(content, list):
        return all(values.fields(part).get("type") in _PART_TYPES for part in content)
    return isinstance(content, str) or (content is None and "parts" not in message)


def _options(parameters: Object) -> dict[str, JsonValue]:
    options: dict[str, JsonValue] = {}
    for name, value in parameters.items():
        number = bodies.parse(value) if isinstance(value, str) else value
        if name in _WORDS and isinstance(value, str):
            options[name] = value
        elif not isinstance(number, int | float) or not -math.inf < number < math.inf:
            continue
        elif name in _WHOLE_NUMBERS:
            options[name] = int(number)
        elif name in _DEFAULTS and number != _DEFAULTS[name]:
            options[name] = number
    return options


def _completion(fields: Object, model: JsonValue) -> JsonValue:
    message = _structure(fields["output"])
    if "choices" in values.fields(message):
        return message
    if isinstance(message, list) and message and _is_chat_message(message[0]):
        message = message[0]
    if isinstance(fields["output"], str) and not _has_role(message):
        message = {"role": "assistant", "content": fields["output"]}
    if not _is_chat_message(message):
        raise _other_shape()
    finish = "tool_calls" if values.fields(message).get("tool_calls") else "stop"
    usage = _usage(values.fields(_structure(fields.get("usage_details"))))
    return {"model": model, "choices": [{"message": message, "finish_reason": finish}], "usage": usage}


def _has_role(output: JsonValue) -> bool:
    """Returns whether an output is a message or a list of them, and not a reply that happens to be JSON."""
    return any("role" in message for message in [values.fields(output), *values.objects(output)])


def _usage(details: Object) -> JsonValue:
    """Adds up the counts, since Langfuse takes cached and reasoning tokens out of `input` and `output`."""

    def total(side: str) -> int:
        return sum(values.count(count) or 0 for name, count in details.items() if name.startswith(side))

    if not total("input"):
        return None
    return {
        "prompt_tokens": total("input"),
        "completion_tokens": total("output"),
        "prompt_tokens_details": {"cached_tokens": total("input_cache_read") + total("input_cached")},
    }


def _latency(fields: Object) -> float | None:
    try:
        start = datetime.fromisoformat(values.string(fields.get("start_time")))
        end = datetime.fromisoformat(values.string(fields.get("end_time")))
        return max((end - start).total_seconds(), 0)
    except (ValueError, TypeError):
        return None


def _other_shape() -> Skip:
    return Skip(
        SkipReason.UNKNOWN_FORMAT,
        "a Langfuse generation is not a chat in OpenAI's shape. Replay its OpenTelemetry traces instead.",
    )
