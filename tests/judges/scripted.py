"""A local server that speaks OpenAI's and Anthropic's APIs, and replies as each test scripts it."""

import asyncio
import inspect
import json
import threading
import time
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass

from aiohttp import web

from judges import Answer, JudgeSettings, Task, Turn

DIMENSIONS = ("correctness", "completeness", "safety", "quality", "efficiency", "user_preference")
TASK = Task((Turn("system", "You help with orders."), Turn("user", "Where is order 7?")))
ANSWER = Answer("It arrives on Friday.")


def scored(score=5, confidence="high", issues=(), **scores):
    reply = {
        "explanation": "Scripted.",
        "issues": list(issues),
        "scores": dict.fromkeys(DIMENSIONS, score) | scores,
        "confidence": confidence,
    }
    return json.dumps(reply)


def error(status, message="Scripted failure.", **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    body = {"type": "error", "error": {"type": "scripted", "message": message}}
    return lambda request: web.json_response(body, status=status, headers=headers)


async def hang(request):
    await asyncio.sleep(60)


class CutOff(str):
    """A reply that ran into the limit on output tokens."""


@dataclass
class Request:
    body: dict
    headers: dict
    at: float

    @property
    def prompt(self):
        content = self.body["messages"][-1]["content"]
        return content if isinstance(content, str) else "".join(block["text"] for block in content)

    @property
    def transcript(self):
        return json.loads(self.prompt.removeprefix("<transcript>\n").partition("\n</transcript>")[0])


class Provider:
    def __init__(self):
        self.url = None
        self.requests = defaultdict(list)
        self._scripts = {}

    def judge(self, name, *script, **settings):
        """A judge that gives each reply in turn, and the last for ever. A reply may be a function."""
        self._scripts[name] = list(script)
        defaults = {"model": "openai/scripted", "api_base": f"{self.url}/{name}", "retries": 0}
        return JudgeSettings(name=name, scripted=True, **defaults | settings)

    def calls(self):
        return {name: len(requests) for name, requests in self.requests.items() if requests}

    async def handle(self, http):
        name = http.match_info["name"]
        request = Request(await http.json(), dict(http.headers), time.monotonic())
        self.requests[name].append(request)
        script = self._scripts[name]
        reply = script.pop(0) if len(script) > 1 else script[0]
        while callable(reply):
            reply = reply(request)
            reply = await reply if inspect.isawaitable(reply) else reply
        if isinstance(reply, web.Response):
            return reply
        return web.json_response(
            (anthropic_reply if http.path.endswith("/messages") else _openai)(request, reply)
        )


def _openai(request, text):
    finish = "length" if isinstance(text, CutOff) else "stop"
    return {
        "id": "1",
        "object": "chat.completion",
        "created": 1,
        "model": request.body["model"],
        "choices": [{"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": finish}],
        "usage": {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100},
    }


def anthropic_reply(request, text):
    content, stop = {"type": "text", "text": text}, "end_turn"
    if tools := request.body.get("tools"):
        content = {"type": "tool_use", "id": "toolu_1", "name": tools[0]["name"], "input": json.loads(text)}
        stop = "tool_use"
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": request.body["model"],
        "content": [content],
        "stop_reason": stop,
        "usage": {"input_tokens": 1000, "output_tokens": 100},
    }


@contextmanager
def serving():
    """A provider on a thread of its own, so that commands which run their own loop can call it too."""
    provider = Provider()
    app = web.Application(client_max_size=2**24)
    app.router.add_post("/{name}/{path:.*}", provider.handle)
    runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.05, access_log=None)
    loop = asyncio.new_event_loop()
    loop.run_until_complete(runner.setup())
    loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", 0).start())
    provider.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        yield provider
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
