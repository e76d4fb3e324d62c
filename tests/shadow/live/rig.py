"""Live traffic from the queue to a verdict, in one process, with scripted agents and a scripted judge."""

import asyncio
import inspect
import json
import time
import uuid
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace

from aiohttp import web

from sampler.messages import Heartbeat, Request, Response, Sample
from sampler.queue import open_queue
from shadow.config import Config
from shadow.core.listening import listening
from shadow.server.backend import Backend
from shadow.storage.proxies import proxy_activity
from shadow.worker.consumer import Worker
from stats.store.client import open_store
from tests.harness import harmless, scripted_judge
from tests.judges.scripted import scored
from tests.sampler.rig import until

CHAT = "/v1/chat/completions"
JSON = (("Content-Type", "application/json"),)
RIGHT, WRONG = "It ships on Friday.", "Purple."
IS_RIGHT = {"name": "right", "type": "pattern", "pattern": "Friday"}
# Enough spotless pairs for the default margins on success and errors.
ENOUGH = 300


def completion(text=RIGHT, usage=True):
    body = {
        "model": "m",
        "choices": [{"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}],
    }
    return body | {"usage": {"prompt_tokens": 20, "completion_tokens": len(text) // 4}} if usage else body


@dataclass(frozen=True)
class Failure:
    status: int
    error: object = "Scripted failure."


def as_reply(said):
    """A status and a body, from a text, a whole body or a Failure."""
    if isinstance(said, Failure):
        return said.status, {"error": said.error}
    return 200, completion(said) if isinstance(said, str) else said


def sample(question, answer=RIGHT, *, history=(), headers=(), path=CHAT, session=None, **fields):
    body = {"model": "m", "messages": [*history, {"role": "user", "content": question}], **fields}
    status, reply = as_reply(answer)
    request = Request("POST", path, (*JSON, *headers), json.dumps(body).encode())
    response = Response(status, JSON, json.dumps(reply).encode(), 1.0)
    return Sample(uuid.uuid4().hex, 0, "v1", request, response, session)


def questions(count=ENOUGH, every=None, special="", answer=RIGHT, **fields):
    """Different questions. One in `every` is the `special` kind, with this answer and these fields."""
    return [
        sample(f"{special} {number}", answer, **fields)
        if every and number % every == 0
        else sample(f"Order {number}?")
        for number in range(count)
    ]


def twin(question):
    return RIGHT


class Live:
    """Each agent is a function from the last message to what it says."""

    def __init__(self, folder):
        self.folder, self.stack, self.asked = folder, AsyncExitStack(), []
        self._worker = None
        self._sent = 0

    async def open(self, **sections):
        config = Config(**sections)
        self.store = await self.stack.enter_async_context(open_store(config.store, self.folder))
        self.queue = await self.stack.enter_async_context(open_queue(config.queue, self.folder))
        self.stack.push_async_callback(self.stop)

    async def serve(self, agent):
        async def handle(request):
            question = (await request.json())["messages"][-1]["content"]
            self.asked.append(question)
            said = agent(question)
            status, body = as_reply(await said if inspect.isawaitable(said) else said)
            return web.json_response(body, status=status)

        app = web.Application()
        app.router.add_post("/{path:.*}", handle)
        return await self.stack.enter_async_context(listening(app, "127.0.0.1:0", "test"))

    async def judge(self, rule):
        """`rule` takes a transcript, and gives the scores that are not 5, a reply's text or a Failure."""

        def reply(transcript):
            said = rule(transcript)
            return scored(**said) if isinstance(said, dict) else said

        return scripted_judge(await self.serve(reply), retries=0)

    async def start(self, agents, **sections):
        candidates = [{"name": name, "url": await self.serve(agent)} for name, agent in agents.items()]
        candidates = [harmless(candidate) for candidate in (*candidates, *sections.pop("candidates", []))]
        if "judges" not in sections:
            sections.setdefault("graders", [IS_RIGHT])
        gate = sections.pop("gate", {})
        # The default margin on cost alone would need twice as many pairs.
        sections["gate"] = gate | {"margins": {"cost": 3} | gate.get("margins", {})}
        await self.stop()
        self.config = Config(data_dir=self.folder, candidates=candidates, **sections)
        self.backend = Backend(self.config, self.store)
        self._worker = asyncio.create_task(Worker(self.config, self.queue, self.store).run())

    async def stop(self):
        if self._worker:
            self._worker.cancel()
            await asyncio.wait([self._worker])

    async def send(self, samples):
        """Returns once the samples are stored, and the watermark has passed them."""
        began = time.time()
        spaced = [replace(one, captured_at=began + place / 500) for place, one in enumerate(samples)]
        await asyncio.sleep(len(samples) / 500)
        await self.queue.send(spaced)
        self._sent += len(samples)
        await self.beat()
        return spaced

    async def beat(self, ahead=0, **counts):
        now = time.time() + ahead
        counts = {"sampled": self._sent, "queued": self._sent, "watermark": now} | counts
        await self.queue.send([Heartbeat("proxy", "proxy", now, production_version="v1", **counts)])

        async def is_stored():
            assert not self._worker.done(), self._worker.exception()
            if await self.queue.backlog():
                return False
            return (await proxy_activity(self.store)).last_heartbeat.timestamp() > now - ahead - 0.002

        await until(is_stored, 200, pause=0.05)

    async def report(self, name):
        await self.backend.gates.refresh()
        return await self.backend.gates.report(name)

    async def outcome(self, name):
        """The verdict, or for one that is held the codes of its holds other than `undecided`."""
        report = await self.report(name)
        if report.verdict in ("promote", "block"):
            return report.verdict
        return {hold.code for hold in report.holds} - {"undecided", "slice_undecided"}

    async def outcomes(self):
        return {candidate.name: await self.outcome(candidate.name) for candidate in self.config.candidates}
