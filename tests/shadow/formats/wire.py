"""Builds bodies, and reads them with the built-in formats and a few configured ones."""

import dataclasses
import json

import orjson
from pydantic import TypeAdapter

from judges.transcript import Answer, Task
from sampler.messages import Request, Response
from shadow.config.formats import FormatSettings
from shadow.formats.reader import Reader

CHAT, RESPONSES, MESSAGES = "/v1/chat/completions", "/v1/responses", "/v1/messages"
STREAM = (("Content-Type", "text/event-stream; charset=utf-8"),)
READER = Reader(
    [
        FormatSettings(route="/support", builtin="openai_chat"),
        FormatSettings(
            route="/agents/*/run",
            task="question",
            system="persona",
            answer="reply",
            tool_calls="actions",
            input_tokens="used.in",
            error="problem",
        ),
        FormatSettings(
            route="/tokens", task="q", answer="event == 'token' && data.t || `null`", done="event == 'end'"
        ),
        FormatSettings(route="/snapshots", task="q", answer="data.text", events="replace"),
    ]
)
ADAPTERS = {Task: TypeAdapter(Task), Answer: TypeAdapter(Answer)}


def encoded(body):
    return body if isinstance(body, bytes) else json.dumps(body).encode()


def task(route, body, headers=()):
    return READER.task(Request("POST", route, headers, encoded(body)))


def answer(route, body, headers=(), status=200, **wire):
    return READER.answer(
        Request("POST", route, (), b""), Response(status, headers, encoded(body), 9.0, **wire)
    )


def sse(*events):
    return b"".join(b"data: " + encoded(event) + b"\n\n" for event in events)


def delta(stop=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": stop}]}


def completion(**message):
    return {"choices": [{"message": message, "finish_reason": "stop"}]}


def assert_storable(record):
    orjson.dumps(dataclasses.asdict(record))
    adapter = ADAPTERS[type(record)]
    assert adapter.validate_json(adapter.dump_json(record)) == record
