"""Serves a scripted model as OpenAI's Chat Completions and Responses, with and without streaming."""

import json
import re
import uuid

from aiohttp import web

from tests.frameworks.script import Entry

KINDS = {"user": "question", "assistant": "answer", "tool": "result"}


class Model:
    """One provider. `stored` has the history up to each response that `previous_response_id` can name."""

    def __init__(self, script):
        self.script = script
        self.stored = {}

    @property
    def chained_responses(self):
        """Counts the stored responses that hold more than an opening question and its reply."""
        return sum(len(history) > 2 for history in self.stored.values())

    def app(self):
        app = web.Application()
        app.router.add_post("/v1/chat/completions", self._complete)
        app.router.add_post("/v1/responses", self._respond)
        return app

    async def _complete(self, request):
        body = await request.json()
        history = read_history(body["messages"])
        entry = self.script(history)
        head = {"id": new_id("chatcmpl"), "created": 0, "model": "scripted"}
        read, written = tokens(history), tokens([entry])
        usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
        message, deltas = chat_message(entry)
        ending = {"index": 0, "finish_reason": "tool_calls" if entry.kind == "call" else "stop"}
        if not body.get("stream"):
            choices = [{**ending, "message": message}]
            return web.json_response(
                {**head, "object": "chat.completion", "choices": choices, "usage": usage}
            )
        chunks = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
        chunks += [{"choices": [{**ending, "delta": {}}]}, {"choices": [], "usage": usage}]
        events = [json.dumps({**head, "object": "chat.completion.chunk", **chunk}) for chunk in chunks]
        return event_stream([*events, "[DONE]"])

    async def _respond(self, request):
        body = await request.json()
        previous = body.get("previous_response_id")
        if previous and previous not in self.stored:
            error = {"code": "previous_response_not_found", "message": f"No response has the id {previous}."}
            return web.json_response({"error": error}, status=400)
        history = [*self.stored.get(previous, []), *read_history(body["input"])]
        entry = self.script(history)
        head = {"id": new_id("resp"), "object": "response", "created_at": 0, "model": "scripted"}
        if body.get("store") is not False:
            self.stored[head["id"]] = [*history, entry]
        item = output_item(entry)
        response = {**head, "status": "completed", "output": [item], "usage": response_usage(history, entry)}
        if not body.get("stream"):
            return web.json_response(response)
        events = [
            {"type": "response.created", "response": {**head, "status": "in_progress", "output": []}},
            {"type": "response.output_item.done", "output_index": 0, "item": item},
            {"type": "response.completed", "response": response},
        ]
        return event_stream(json.dumps(event) for event in events)


def read_history(items):
    """Reads the messages of Chat Completions, or the input items of Responses."""
    history = []
    for item in items:
        if item.get("type") == "function_call" or item.get("tool_calls"):
            history.append(Entry("call", ""))
        elif item.get("type") == "function_call_output":
            history.append(Entry("result", text_of(item["output"])))
        elif item["role"] in KINDS and item.get("content"):
            history.append(Entry(KINDS[item["role"]], text_of(item["content"])))
    return history


def text_of(content):
    return content if isinstance(content, str) else "".join(part["text"] for part in content)


def chat_message(entry):
    """Returns an entry as a message, and as the deltas that add up to it."""
    if entry.kind == "answer":
        words = [{"content": word} for word in re.findall(r"\S+\s*", entry.text)]
        return {"role": "assistant", "content": entry.text}, [{"role": "assistant"}, *words]
    arguments = json.dumps({"order": entry.text})
    call = {"id": new_id("call"), "type": "function"}
    whole = {**call, "function": {"name": entry.tool, "arguments": arguments}}
    opening = {**call, "index": 0, "function": {"name": entry.tool, "arguments": arguments[:5]}}
    rest = {"index": 0, "function": {"arguments": arguments[5:]}}
    deltas = [{"role": "assistant", "tool_calls": [opening]}, {"tool_calls": [rest]}]
    return {"role": "assistant", "content": None, "tool_calls": [whole]}, deltas


def output_item(entry):
    if entry.kind == "answer":
        content = [{"type": "output_text", "text": entry.text, "annotations": []}]
        item = {"id": new_id("msg"), "type": "message", "role": "assistant", "content": content}
    else:
        call = {"call_id": new_id("call"), "name": entry.tool, "arguments": json.dumps({"order": entry.text})}
        item = {"id": new_id("fc"), "type": "function_call", **call}
    return {**item, "status": "completed"}


def response_usage(history, entry):
    return {
        "input_tokens": tokens(history),
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
        "output_tokens": tokens([entry]),
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": tokens([*history, entry]),
    }


def tokens(entries):
    return 10 * len(entries)


def new_id(prefix):
    return f"{prefix}_{uuid.uuid4().hex}"


def event_stream(events):
    return web.Response(
        text="".join(f"data: {event}\n\n" for event in events), content_type="text/event-stream"
    )
