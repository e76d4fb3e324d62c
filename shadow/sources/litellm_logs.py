"""Reads LiteLLM's standard logging payload, which its callbacks post and write to files."""

import base64
import re
from dataclasses import replace

from pydantic import JsonValue

from sampler import Ending, Sample
from shadow.core.skips import Skip, SkipReason
from shadow.formats import anthropic_messages, bodies, values
from shadow.formats.values import Object
from shadow.sources.exchanges import read_exchange

_CHAT, _RESPONSES, _MESSAGES = "/v1/chat/completions", "/v1/responses", "/v1/messages"
_PATHS = {
    "completion": _CHAT,
    "acompletion": _CHAT,
    "responses": _RESPONSES,
    "aresponses": _RESPONSES,
    "anthropic_messages": _MESSAGES,
    "aanthropic_messages": _MESSAGES,
}
# A stream is logged as one whole response, so its request is rebuilt as one that asks for that.
_STREAM_OPTIONS = ("stream", "stream_options")
_STOP_REASONS = {"length": "max_tokens", "tool_calls": "tool_use", "content_filter": "refusal"}
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_REDACTED = b'"redacted-by-litellm"'
_TRUNCATIONS = (b"[base64_data truncated", b"litellm_truncated", b"truncated by litellm")


def read_litellm_log(record: JsonValue) -> Sample:
    """Rebuilds a logged call in the format that its caller used. Raises Skip."""
    log = values.fields(record)
    if not isinstance(log.get("call_type"), str):
        raise Skip(
            SkipReason.UNREADABLE_REQUEST, "a LiteLLM log has no call_type. Send the standard payload."
        )
    path = _PATHS.get(values.string(log["call_type"]))
    if path is None:
        raise Skip(SkipReason.OTHER_CALL, "a LiteLLM log is not of a chat, responses or messages call.")
    if log.get("cache_hit") is True:
        raise Skip(SkipReason.CACHE_HIT, "LiteLLM answered from its cache, so no model was asked.")
    if not log.get("messages"):
        raise _without_content()
    sample = read_exchange(
        {
            "id": [log.get("id"), log.get("litellm_call_id")],
            "started_at": log.get("startTime"),
            "latency": _latency(log),
            "session": _session_key(log),
            "request": {"path": path, "headers": _headers(log, path), "body": _request_body(log, path)},
            "response": _response(log, path),
        }
    )
    _check_content(sample)
    # The log leaves out some options, such as `extra_body`.
    sample = replace(sample, rebuilt=True)
    if values.fields(log.get("error_information")).get("error_class") == "Timeout":
        return replace(sample, response=replace(sample.response, status=504, ending=Ending.TIMEOUT))
    return sample


def _session_key(log: Object) -> str:
    """Returns the log's session, or else a trace id that the caller chose, as `litellm_session_id` does.

    LiteLLM makes up a UUID for every other call. Taken for a session, it would part a conversation's turns.
    """
    trace = values.string(log.get("trace_id"))
    return values.string(log.get("session_id")) or ("" if _UUID.fullmatch(trace) else trace)


def _latency(log: Object) -> float | None:
    start, end = log.get("startTime"), log.get("endTime")
    if isinstance(start, int | float) and isinstance(end, int | float) and 0 <= start <= end < 2**53:
        return end - start
    return None


def _headers(log: Object, path: str) -> dict[str, JsonValue]:
    """Returns the caller's own `x-` headers, which LiteLLM's gateway logs, and any that the format needs."""
    headers = dict(values.fields(values.fields(log.get("metadata")).get("requester_custom_headers")))
    if path == _MESSAGES:
        name, version = anthropic_messages.VERSION_HEADER
        headers[name] = version
    return headers


def _request_body(log: Object, path: str) -> dict[str, JsonValue]:
    body: dict[str, JsonValue] = {}
    for name, value in values.fields(log.get("model_parameters")).items():
        if value is not None and name not in _STREAM_OPTIONS:
            body[name] = value
    body["model"] = log.get("model")
    messages = log["messages"]
    turns = values.objects(messages)
    # LiteLLM logs Anthropic's system prompt as a first message, which that API would reject.
    if path == _MESSAGES and turns and turns[0].get("role") == "system":
        body["system"] = turns[0].get("content")
        messages = list(turns[1:])
    body["input" if path == _RESPONSES else "messages"] = messages
    return body


def _response(log: Object, path: str) -> dict[str, JsonValue]:
    if log.get("status") == "failure":
        code = values.rendered(values.fields(log.get("error_information")).get("error_code"))
        is_status = len(code) == 3 and code.isdecimal() and code[0] in "45"
        error: JsonValue = {"message": log.get("error_str") or "the call failed"}
        return {"status": int(code) if is_status else 500, "body": {"error": error}}
    response = values.fields(log.get("response"))
    if not response:
        raise _without_content()
    if path == _MESSAGES and "choices" in response:
        return {"body": _as_anthropic_message(response)}
    if path == _RESPONSES:
        usage = _as_responses_usage(values.fields(response.get("usage")))
        return {"body": {**response, "id": _providers_id(values.string(response.get("id"))), "usage": usage}}
    return {"body": dict(response)}


def _providers_id(logged: str) -> str:
    """Unwraps a response id that LiteLLM encoded, since it logs `previous_response_id` unwrapped."""
    try:
        wrapped = base64.b64decode(logged.removeprefix("resp_"), validate=True).decode()
    except ValueError:
        return logged
    return wrapped.partition(";response_id:")[2] or logged


def _as_anthropic_message(completion: Object) -> dict[str, JsonValue]:
    """Undoes LiteLLM's translation of an Anthropic response to a chat completion."""
    choices = values.objects(completion.get("choices"))
    choice = choices[0] if choices else {}
    message = values.fields(choice.get("message"))
    blocks: list[JsonValue] = []
    if message.get("content"):
        blocks.append({"type": "text", "text": message["content"]})
    for call in values.objects(message.get("tool_calls")):
        function = values.fields(call.get("function"))
        arguments = bodies.parse(values.rendered(function.get("arguments")) or "{}")
        blocks.append(
            {"type": "tool_use", "id": call.get("id"), "name": function.get("name"), "input": arguments}
        )
    return {
        "id": completion.get("id"),
        "type": "message",
        "role": "assistant",
        "model": completion.get("model"),
        "content": blocks,
        "stop_reason": _STOP_REASONS.get(values.string(choice.get("finish_reason")), "end_turn"),
        "usage": _as_anthropic_usage(values.fields(completion.get("usage"))),
    }


def _as_anthropic_usage(usage: Object) -> JsonValue:
    """Takes the cached tokens out of the input's count, since Anthropic's format counts them apart."""
    prompt_tokens = values.count(usage.get("prompt_tokens"))
    if prompt_tokens is None:
        return None
    read = values.count(usage.get("cache_read_input_tokens")) or 0
    written = values.count(usage.get("cache_creation_input_tokens")) or 0
    return {
        "input_tokens": max(prompt_tokens - read - written, 0),
        "output_tokens": usage.get("completion_tokens"),
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": written,
    }


def _as_responses_usage(usage: Object) -> JsonValue:
    """Gives the counts their Responses names back, since LiteLLM logs them under Chat's."""
    return {
        name.replace("prompt_", "input_").replace("completion_", "output_"): count
        for name, count in usage.items()
    }


def _check_content(sample: Sample) -> None:
    for body in (sample.request.body, sample.response.body):
        if _REDACTED in body:
            raise _without_content()
        if any(mark in body for mark in _TRUNCATIONS):
            raise Skip(
                SkipReason.UNREADABLE_REQUEST,
                "LiteLLM cut a file or a long text out of a log, so the call cannot be made again. "
                "For files, set MAX_BASE64_LENGTH_FOR_LOGGING=0 where LiteLLM runs.",
            )


def _without_content() -> Skip:
    return Skip(
        SkipReason.NO_CONTENT,
        "a LiteLLM log lacks its messages or its response. Set turn_off_message_logging to false.",
    )
