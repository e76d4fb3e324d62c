"""A scripted server that speaks Gemini's generateContent and Bedrock's Converse."""

import json
import struct
import zlib
from dataclasses import dataclass

from aiohttp import web

GEMINI = "/v1beta/models/gemini-2.5-flash:generateContent"
GEMINI_STREAM = "/v1beta/models/gemini-2.5-flash:streamGenerateContent?alt=sse"
BEDROCK = "/model/amazon.nova-pro-v1%3A0/converse"
BEDROCK_STREAM = f"{BEDROCK}-stream"
FRAMES = (("Content-Type", "application/vnd.amazon.eventstream"),)
CALL = {"order": 7, "note": "né"}


def frame(name, payload, kind="event"):
    headers = b""
    for key, value in ((f":{kind}-type", name), (":message-type", kind)):
        headers += bytes([len(key)]) + key.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
    body = json.dumps(payload).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
    message = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + body
    return message + struct.pack(">I", zlib.crc32(message))


def gemini_chunk(*parts, finish=None, **fields):
    candidate = {"content": {"role": "model", "parts": list(parts)}}
    return {"candidates": [candidate | {"finishReason": finish} if finish else candidate], **fields}


def gemini_reply(text, *, is_stream, calls_tool=True):
    parts = [
        {"text": "Let me think.", "thought": True},
        {"text": text[:4]},
        {"text": text[4:]},
        {"functionCall": {"name": "track", "args": CALL}, "thoughtSignature": "c2lnbmVk"},
    ][: 3 + calls_tool]
    usage = {"promptTokenCount": 100, "cachedContentTokenCount": 60}
    usage |= {"candidatesTokenCount": 9, "thoughtsTokenCount": 20, "totalTokenCount": 129}
    ending = {"finish": "STOP", "usageMetadata": usage, "responseId": "r1"}
    if not is_stream:
        return json.dumps(gemini_chunk(*parts, **ending)).encode()
    chunks = [*map(gemini_chunk, parts[:-1]), gemini_chunk(parts[-1], **ending)]
    return b"".join(b"data: %b\r\n\r\n" % json.dumps(chunk).encode() for chunk in chunks)


def bedrock_reply(text, *, is_stream, calls_tool=True):
    stop = "tool_use" if calls_tool else "end_turn"
    use = {"toolUseId": "t1", "name": "track"}
    usage = {"inputTokens": 40, "cacheReadInputTokens": 60, "outputTokens": 29, "totalTokens": 129}
    metadata = {"usage": usage, "metrics": {"latencyMs": 5}}
    if not is_stream:
        thought = {"reasoningContent": {"reasoningText": {"text": "Let me think.", "signature": "signed"}}}
        message = {
            "role": "assistant",
            "content": [thought, {"text": text}, {"toolUse": use | {"input": CALL}}][: 2 + calls_tool],
        }
        return json.dumps({"output": {"message": message}, "stopReason": stop, **metadata}).encode()

    def delta(index, **fields):
        return frame("contentBlockDelta", {"contentBlockIndex": index, "delta": fields})

    arguments = json.dumps(CALL)
    call_frames = [
        frame("contentBlockStart", {"contentBlockIndex": 2, "start": {"toolUse": use}}),
        delta(2, toolUse={"input": arguments[:5]}),
        delta(2, toolUse={"input": arguments[5:]}),
    ]
    return b"".join(
        [
            frame("messageStart", {"role": "assistant"}),
            delta(0, reasoningContent={"text": "Let me think."}),
            delta(1, text=text[:4]),
            delta(1, text=text[4:]),
            *(call_frames if calls_tool else []),
            frame("messageStop", {"stopReason": stop}),
            frame("metadata", metadata),
        ]
    )


def reply(path, text, *, calls_tool=True):
    """The content type and the body in which the API at this path says the text."""
    is_stream = "stream" in path
    stream_type, write = (
        (FRAMES[0][1], bedrock_reply) if "/converse" in path else ("text/event-stream", gemini_reply)
    )
    return stream_type if is_stream else "application/json", write(
        text, is_stream=is_stream, calls_tool=calls_tool
    )


@dataclass
class Received:
    target: str
    headers: dict
    body: dict


def cloud(says, received):
    """An app that answers with `says(path)`: a text, or a whole response."""

    async def handle(request):
        headers = {name.lower(): value for name, value in request.headers.items()}
        received.append(Received(request.raw_path, headers, await request.json()))
        said = says(request.path)
        if not isinstance(said, str):
            return said
        content_type, body = reply(request.path, said)
        return web.Response(body=body, content_type=content_type)

    app = web.Application()
    app.router.add_post("/{path:.*}", handle)
    return app
