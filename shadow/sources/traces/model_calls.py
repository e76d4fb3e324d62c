"""Rebuilds the request and the response of a span that is a call to a model."""

import json
from collections.abc import Sequence

from pydantic import JsonValue

from sampler import Sample
from shadow.core.skips import Skip, SkipReason
from shadow.formats import bodies
from shadow.formats.values import Object, count, fields, objects
from shadow.sources.traces import chat, content
from shadow.sources.traces.chat import Chat, Message
from shadow.sources.traces.exchange import CHAT_PATH, Exchange, has_failed, sample_of
from shadow.sources.traces.spans import Span, incomplete, no_content, text_of

_OPTION_ATTRIBUTES = {
    "temperature": ("gen_ai.request.temperature",),
    "top_p": ("gen_ai.request.top_p",),
    "seed": ("gen_ai.request.seed",),
    "stop": ("gen_ai.request.stop_sequences",),
    "n": ("gen_ai.request.choice.count",),
    # OpenAI's reasoning models refuse `max_tokens`, and the attribute stands for either name.
    "max_completion_tokens": ("gen_ai.request.max_tokens",),
    "frequency_penalty": ("gen_ai.request.frequency_penalty", "llm.frequency_penalty"),
    "presence_penalty": ("gen_ai.request.presence_penalty", "llm.presence_penalty"),
    "reasoning_effort": ("gen_ai.request.reasoning_effort", "llm.request.reasoning_effort"),
}
# A framework's parameters also hold its own settings and keys, so only these are taken.
_PARAMETERS = (*_OPTION_ATTRIBUTES, "max_tokens", "tool_choice", "parallel_tool_calls", "response_format")
# A span's answer is whole, so the replay is not streamed either. The rest are the SDK's own arguments.
_NOT_IN_BODY = ("stream", "stream_options", "extra_headers", "extra_query", "extra_body", "timeout")
_FINISHES = {"tool_call": "tool_calls", "tool_use": "tool_calls", "end_turn": "stop"}
# Text takes more than two bytes a token, and a provider adds a few tokens of its own.
_BYTES_PER_TOKEN, _PROVIDERS_TOKENS = 2, 200
_USE_ANOTHER_SOURCE = "Sample such calls with OpenInference, which records the request itself, or the proxy"


def model_call_sample(span: Span, events: Sequence[Span]) -> Sample:
    """Raises Skip where the call cannot be rebuilt well enough for a copy of production to answer alike."""
    content.check_whole(span, events)
    return sample_of(span, _recorded(span) or _rebuilt(span, content.chat_of(span, events)))


def response_id(span: Span) -> str:
    return span.text("gen_ai.response.id") or text_of(_json_object(span, "output.value").get("id"))


def _json_object(span: Span, name: str) -> Object:
    return fields(bodies.parse(span.text(name)))


def _recorded(span: Span) -> Exchange | None:
    """Returns the provider's own bodies, where OpenInference recorded them."""
    request, response = _json_object(span, "input.value"), _json_object(span, "output.value")
    if not text_of(request.get("model")):
        return None
    request = {name: value for name, value in request.items() if name not in _NOT_IN_BODY}
    messages = objects(request.get("messages"))
    has_messages = bool(messages) and all("role" in message for message in messages)
    failed_at_openai = has_failed(span) and span.text("llm.system") == "openai"
    if has_messages and (response.get("choices") or failed_at_openai):
        if not has_failed(span):
            _check_finished(span, text_of(next(iter(objects(response["choices"])), {}).get("finish_reason")))
        return Exchange(CHAT_PATH, request, response)
    if has_messages and response.get("type") == "message":
        return Exchange("/v1/messages", request, response, (("anthropic-version", "2023-06-01"),))
    if "input" in request and (response.get("object") == "response" or failed_at_openai):
        return Exchange("/v1/responses", request, response)
    return None


def _rebuilt(span: Span, found: Chat) -> Exchange:
    if not found.messages:
        raise no_content()
    parameters = fields(span.structure("llm.invocation_parameters"))
    model = span.text("gen_ai.request.model") or text_of(parameters.get("model"))
    request: Message = {
        "model": model or span.text("llm.model_name", "gen_ai.response.model"),
        "messages": list(found.messages),
        "tools": [*(found.tools or map(chat.tool, objects(parameters.get("tools"))))] or None,
        "response_format": _response_format(span, found),
    }
    request |= {option: span.first(*names) for option, names in _OPTION_ATTRIBUTES.items()}
    request |= {option: parameters[option] for option in _PARAMETERS if option in parameters}
    request = chat.without_nulls(request)
    _check_history(span, request, parameters)
    if has_failed(span):
        return Exchange(CHAT_PATH, request, {})
    if not found.replies:
        raise no_content()
    reply = _reply(span, found.replies)
    _check_tools(objects(request.get("tools")), reply)
    return Exchange(CHAT_PATH, request, _response(span, reply, found.finish_reason))


def _reply(span: Span, replies: list[Message]) -> Message:
    """Returns the first choice. Without choices, several messages are the items of one answer."""
    choices = count(span.first("gen_ai.request.choice.count"))
    choices = choices or count(fields(span.structure("llm.invocation_parameters")).get("n"))
    if len(replies) == 1 or (choices or 1) > 1:
        return replies[0] | {"role": "assistant"}
    texts = [chat.as_text(reply["content"]) for reply in replies if reply["content"]]
    calls: list[JsonValue] = [call for reply in replies for call in objects(reply.get("tool_calls"))]
    return chat.message("assistant", "\n".join(texts), calls)


def _response(span: Span, reply: Message, finish_reason: str) -> Object:
    reasons = span.first("gen_ai.response.finish_reasons")
    if not finish_reason and isinstance(reasons, list) and reasons:
        finish_reason = text_of(reasons[0])
    _check_finished(span, finish_reason)
    # The conventions count cached tokens among the input for every provider, as OpenAI does.
    cache = {
        "cached_tokens": span.first(
            "gen_ai.usage.cache_read.input_tokens",
            "gen_ai.usage.cache_read_input_tokens",
            "llm.token_count.prompt_details.cache_read",
        ),
        "cache_write_tokens": span.first(
            "gen_ai.usage.cache_write.input_tokens",
            "gen_ai.usage.cache_creation.input_tokens",
            "gen_ai.usage.cache_creation_input_tokens",
            "llm.token_count.prompt_details.cache_write",
        ),
    }
    usage: Message = {
        "prompt_tokens": _input_tokens(span),
        "completion_tokens": span.first(
            "gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion"
        ),
        "prompt_tokens_details": chat.without_nulls(cache),
    }
    finish_reason = _FINISHES.get(finish_reason, finish_reason)
    return {
        "id": response_id(span),
        "object": "chat.completion",
        "model": span.text("gen_ai.response.model", "llm.model_name", "gen_ai.request.model"),
        "choices": [{"index": 0, "message": reply, "finish_reason": finish_reason or None}],
        "usage": chat.without_nulls(usage),
    }


def _input_tokens(span: Span) -> int | None:
    return count(
        span.first("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt")
    )


def _response_format(span: Span, found: Chat) -> JsonValue:
    given = span.structure("gen_ai.request.structured_output_schema")
    if schema := fields(given or span.structure("llm.request.structured_output_schema")):
        if schema.get("type") in ("json_object", "json_schema", "text"):
            return dict(schema)
        return {"type": "json_schema", "json_schema": {"name": "response", "schema": dict(schema)}}
    if not span.text("gen_ai.output.type", "gen_ai.openai.request.response_format").startswith("json"):
        return None
    # OpenAI's JSON mode needs the word in the prompt. A request without it must have had a schema.
    if "json" not in json.dumps([message["content"] for message in found.messages]).lower():
        raise incomplete("the call had a response schema, which the span lacks", _USE_ANOTHER_SOURCE)
    return {"type": "json_object"}


def _check_finished(span: Span, finish_reason: str) -> None:
    """Raises Skip for a stream that its reader left, since half an answer would flatter any candidate."""
    is_stream = span.first("gen_ai.request.stream", "gen_ai.is_streaming", "llm.is_streaming")
    is_stream = is_stream or _json_object(span, "llm.invocation_parameters").get("stream")
    if is_stream and finish_reason in ("", "error"):
        raise incomplete("its stream was not read to the end", "Nothing is wrong if the user left")


def _check_tools(tools: Sequence[Object], reply: Message) -> None:
    """Raises Skip if production made a call that the rebuilt request would not let a candidate make."""
    functions = {text_of(fields(tool.get("function")).get("name")): tool for tool in tools}
    for call in objects(reply.get("tool_calls")):
        made = fields(call.get("function"))
        definition = fields(functions.get(text_of(made.get("name")), {}).get("function"))
        has_arguments = bool(bodies.parse(text_of(made.get("arguments"))))
        if not definition or (has_arguments and not definition.get("parameters")):
            raise incomplete(
                "the model called a tool whose definition or parameters the span lacks",
                "Upgrade the instrumentation, so that it records gen_ai.tool.definitions in full",
            )


def _check_history(span: Span, request: Object, parameters: Object) -> None:
    """Raises Skip if the provider held earlier turns, which the conventions do not record."""
    messages = objects(request.get("messages"))
    call_ids = {text_of(call.get("id")) for sent in messages for call in objects(sent.get("tool_calls"))}
    answers_unseen_call = any(
        message["role"] == "tool" and text_of(message.get("tool_call_id")) not in call_ids
        for message in messages
    )
    names_state = parameters.get("previous_response_id") or span.first("gen_ai.request.previous_response.id")
    is_responses_api = span.text("openai.api.type") == "responses" or response_id(span).startswith("resp_")
    text = json.dumps(request, ensure_ascii=False)
    most_tokens = len(text.encode(errors="replace")) // _BYTES_PER_TOKEN + _PROVIDERS_TOKENS
    read_more = is_responses_api and '"image_url"' not in text and (_input_tokens(span) or 0) > most_tokens
    if answers_unseen_call or names_state or read_more:
        raise Skip(
            SkipReason.SERVER_STATE,
            "span: the model read earlier turns that its provider holds and the span lacks. "
            "Only a call that sends its whole conversation can be rebuilt.",
        )
