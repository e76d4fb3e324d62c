"""Scripted conversations in each protocol that has a session key, and a production that answers them."""

import gzip
import json
import re
import uuid
from collections import defaultdict

from tests.sampler.rig import post, read_message

ROUTES = ("/a2a", "/agui", "/api/chat")
PARTS = {"id": "m", "role": "user", "parts": []}


def a2a(**ids):
    return {
        "jsonrpc": "2.0",
        "id": 1,
        "method": "SendMessage",
        "params": {"message": {"messageId": "m", **ids}},
    }


# Each gives a turn's target and body, from the client's name for the conversation and the last id issued.
PROTOCOLS = {
    "langgraph": lambda name, _: (f"/threads/{name}/runs/stream", {"input": {}}),
    "adk": lambda name, _: ("/run", {"appName": "shop", "userId": name, "sessionId": "1"}),
    "adk in snake case": lambda name, _: ("/run_sse", {"app_name": "a", "user_id": "u", "session_id": name}),
    "ag-ui": lambda name, _: ("/agui", {"threadId": name, "runId": uuid.uuid4().hex}),
    "vercel": lambda name, _: ("/api/chat", {"id": name, "messages": [PARTS]}),
    "conversation": lambda name, last: ("/v1/responses", {"conversation": {"id": name} if last else name}),
    "a2a": lambda _, last: ("/a2a", a2a(contextId=last) if last else a2a()),
    "a2a by task": lambda _, last: ("/a2a", a2a(taskId=f"task of {last}") if last else a2a()),
    "a2a rest": lambda _, last: ("/v1/message:stream", {"message": {"messageId": "m", "contextId": last}}),
    "chain": lambda _, last: ("/v1/responses", {"previous_response_id": last}),
}
ISSUE_THEIR_KEYS = {"a2a", "a2a by task", "a2a rest", "chain"}


def reply_to(target, request):
    """The id that production issues, and its response: JSON or a stream, as the request's `form` says."""
    issued = uuid.uuid4().hex
    if target.endswith("/responses"):
        whole = {"object": "response", "id": issued}
        event = {"type": "response.created", "response": whole}
    else:
        message = request.get("params", request).get("message", {})
        issued = message.get("contextId") or message.get("taskId", "").removeprefix("task of ") or issued
        whole = event = {"result": {"task": {"id": "t", "contextId": issued}}}
    form = request.get("form", "")
    body = f"event: e\r\ndata: {json.dumps(event)}\r\n\r\n" if "stream" in form else json.dumps(whole)
    headers = {"X-Issued": issued} | ({"Content-Encoding": "gzip"} if "gzip" in form else {})
    return headers, gzip.compress(body.encode()) if "gzip" in form else body.encode()


async def production(reader, writer):
    while True:
        head, body = await read_message(reader)
        request = json.loads(gzip.decompress(body) if body.startswith(b"\x1f") else body)
        headers, reply = reply_to(head.split()[1].decode(), request)
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        writer.write(f"HTTP/1.1 200 OK\r\n{lines}Content-Length: {len(reply)}\r\n\r\n".encode() + reply)


def turn_of(protocol, conversation, turn, last):
    """A turn's target and body. Conversations take turns at being streamed and compressed."""
    target, body = PROTOCOLS[protocol](f"{protocol.replace(' ', '-')}-{conversation}", last)
    form = ["", "stream", "gzip", "gzip stream"][conversation % 4]
    return target, body | {"form": form, "mark": [protocol, conversation, turn]}


async def say(front, target, body, headers=b""):
    """Sends a turn through a proxy, and returns the id that production issued."""
    head, _ = await front.ask(post(json.dumps(body).encode(), target, headers))
    return re.search(rb"X-Issued: (\S+)", head)[1].decode()


async def converse(fronts, protocol, conversation, turns=3, headers=b""):
    """Sends each turn to the next proxy, as soon as the last is answered."""
    last = None
    for turn in range(turns):
        front = fronts[(conversation + turn) % len(fronts)]
        last = await say(front, *turn_of(protocol, conversation, turn, last), headers)


def offline(protocol, conversation, turns=3):
    """The conversation as (target, request, response headers, response body), with no server."""
    last = None
    for turn in range(turns):
        target, request = turn_of(protocol, conversation, turn, last)
        headers, reply = reply_to(target, request)
        last = headers["X-Issued"]
        yield target, request, headers, reply


def whole_conversations(samples, turns=3):
    """Checks that each conversation is whole and has a session of its own, and returns them by protocol."""
    found = defaultdict(dict)
    for sample in samples:
        protocol, conversation, turn = json.loads(sample.request.body)["mark"]
        assert found[protocol, conversation].setdefault(turn, sample) is sample
    by_protocol = defaultdict(set)
    for (protocol, conversation), by_turn in found.items():
        assert sorted(by_turn) == list(range(turns)), protocol
        assert len({sample.session for sample in by_turn.values()} - {None}) == 1, protocol
        first_turns = [turn for turn, sample in by_turn.items() if sample.first_turn]
        assert first_turns == ([0] if protocol in ISSUE_THEIR_KEYS else []), protocol
        by_protocol[protocol].add(conversation)
    assert len({sample.session for sample in samples}) == len(found)
    return by_protocol
