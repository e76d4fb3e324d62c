"""The server's side of OpenAI Chat Completions, as far as the scripted agents and judges need it."""

import json
import re
import time
import uuid
from contextlib import suppress

from aiohttp import web
from pydantic import BaseModel, JsonValue, ValidationError

from shadow.formats import values

_CHARACTERS_PER_TOKEN = 4


class Chat(BaseModel):
    """The fields of a Chat Completions request that the demo reads."""

    model: str
    messages: list[dict[str, JsonValue]]
    stream: bool | None = None
    stream_options: dict[str, JsonValue] | None = None
    response_format: JsonValue = None

    @property
    def texts(self) -> list[str]:
        return [values.content(message.get("content")) for message in self.messages]


def error(kind: type[web.HTTPError], message: str) -> web.HTTPError:
    """Builds an HTTP error with a body in OpenAI's shape, for the caller to raise."""
    return kind(text=json.dumps({"error": {"message": message}}), content_type="application/json")


async def receive(request: web.Request) -> Chat:
    """Parses a request's body. Raises HTTPBadRequest if it lacks a model or messages."""
    try:
        return Chat.model_validate_json(await request.read())
    except ValidationError:
        raise error(web.HTTPBadRequest, "Send JSON with a model and messages.") from None


async def respond(request: web.Request, chat: Chat, text: str, own_tokens: int = 0) -> web.StreamResponse:
    """Replies with `text`, as a stream if the request asked for one.

    `own_tokens` counts the prompt that an agent adds to the request.
    """
    read = own_tokens + sum(map(len, chat.texts)) // _CHARACTERS_PER_TOKEN
    written = len(text) // _CHARACTERS_PER_TOKEN
    usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
    head = {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": int(time.time()), "model": chat.model}
    if not chat.stream:
        choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        return web.json_response({**head, "object": "chat.completion", "choices": [choice], "usage": usage})

    deltas = [{"role": "assistant"}, *({"content": words} for words in re.findall(r"(?:\S+\s*){1,5}", text))]
    chunks: list[dict[str, object]] = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    chunks.append({"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]})
    if (chat.stream_options or {}).get("include_usage"):
        chunks.append({"choices": [], "usage": usage})
    stream = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    with suppress(ConnectionError):
        await stream.prepare(request)
        for chunk in chunks:
            event = json.dumps({**head, "object": "chat.completion.chunk", **chunk})
            await stream.write(f"data: {event}\n\n".encode())
        await stream.write(b"data: [DONE]\n\n")
    return stream
