"""Worker processes with a queue to drain, and a store and scripted services in other processes."""

import asyncio
import itertools
import json
import tempfile
import time
import uuid
from contextlib import ExitStack
from pathlib import Path

import requests
from aiohttp import web

from sampler.messages import Request, Response, Sample
from sampler.queue import open_queue
from sampler.queue.settings import QueueSettings
from shadow.demo import customers
from tests.clickhouse import ClickHouse
from tests.harness import Services, Shadow, scripted_judge
from tests.waiting import answers, eventually, free_port

_JSON = (("Content-Type", "application/json"),)
_DIMENSIONS = ("correctness", "completeness", "safety", "quality", "efficiency", "user_preference")
_JUDGEMENT = {
    "reasoning": "Scripted. " * 40,
    "issues": [],
    "scores": dict.fromkeys(_DIMENSIONS, 5),
    "confidence": "high",
}


def _completion(text):
    choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
    usage = {"prompt_tokens": 1000, "completion_tokens": 400, "total_tokens": 1400}
    return json.dumps({"id": "x", "model": "gpt-4o", "choices": [choice], "usage": usage}).encode()


_ANSWER = _completion("Your order is on its way, and should be with you soon. " * 32)
# An answer that equals production's would not be judged again.
_OTHER_ANSWER = _completion("Your order has left us, and should reach you quite soon. " * 31)


class Scripted:
    """Gives one reply to everything, after a delay, and counts what is waiting on it."""

    def __init__(self, reply):
        self.delay, self.in_flight, self.calls, self.last = 0, 0, 0, None
        self._reply = reply
        self.app = web.Application(client_max_size=2**25)
        self.app.router.add_post("/v1/chat/completions", self._answer)

    async def _answer(self, request):
        self.last = await request.text()
        self.in_flight += 1
        try:
            await asyncio.sleep(self.delay)
        finally:
            self.in_flight -= 1
        self.calls += 1
        return web.Response(body=self._reply, content_type="application/json")


class Rig(ExitStack):
    def __enter__(self):
        folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="shadow-bench-")))
        self.folder, self.shadow, self.queue = folder, Shadow(folder), {}
        self.candidate, self.judge = Scripted(_OTHER_ANSWER), Scripted(_completion(json.dumps(_JUDGEMENT)))
        services, store = Services(), ClickHouse(folder / "clickhouse").start()
        for close in (services.close, store.kill, self.shadow.close):
            self.callback(close)
        self.judge_url = services.serve(self.judge.app)
        self.shadow.configure(
            candidates=[{"name": "next", "url": services.serve(self.candidate.app)}],
            judges=[scripted_judge(self.judge_url, concurrency=1000)],
            store={"url": store.url},
        )
        return self

    def start_evaluator(self):
        """The process, and a function that reads one of its metrics."""
        address = f"127.0.0.1:{free_port()}"
        self.shadow.environment["SHADOW_EVALUATOR__ADMIN_LISTEN"] = address
        process = self.shadow.start("evaluate")
        eventually(lambda: answers(f"http://{address}/readyz"))

        def metric(name='samples_total{stage="stored"}'):
            text = requests.get(f"http://{address}/metrics", timeout=30).text
            return float(text.partition(f"\nshadow_evaluator_{name} ")[2].split()[0])

        return process, metric

    def enqueue(self, count):
        """Samples of 4 KB in and 2 KB out."""
        notes = {"role": "system", "content": "Be brief and kind, and never guess at an order's state. " * 58}
        bodies = [
            json.dumps(body | {"messages": [notes, *body["messages"]]}).encode()
            for body in customers.requests(100)
        ]
        asked = (Request("POST", "/v1/chat/completions", _JSON, body) for body in itertools.cycle(bodies))
        response = Response(200, _JSON, _ANSWER, 1.0)
        samples = (
            Sample(uuid.uuid4().hex, time.time(), "v1", each, response)
            for each in itertools.islice(asked, count)
        )

        async def send():
            async with open_queue(QueueSettings(**self.queue), self.folder / ".shadow") as queue:
                while batch := list(itertools.islice(samples, 1000)):
                    assert not await queue.send(batch)

        asyncio.run(send())
