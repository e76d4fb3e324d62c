"""A listener on a real socket, in front of the live rig's queue or of a list."""

import time
from contextlib import asynccontextmanager

import aiohttp

from sampler import Heartbeat, Sample, codec
from shadow.config import Config
from shadow.gate import status
from shadow.ingest.listener import Listener
from tests.sampler.rig import until
from tests.shadow.live.rig import RIGHT, completion

ANY_PORT = {"listen": "127.0.0.1:0"}
EVERYTHING = {"ingest": ANY_PORT, "sampling": {"rate": 1}, "proxy": {"heartbeat": 0.1}}


def exchange(question="Order 1?", answer=RIGHT, request=None, **fields):
    body = {"model": "m", "messages": [{"role": "user", "content": question}]}
    return {"request": {"body": body, **(request or {})}, "response": {"body": completion(answer)}, **fields}


async def post(url, json=None, **options):
    """Returns the response, with its body read into `content_bytes`."""
    async with aiohttp.request("POST", url, json=json, **options) as response:
        response.content_bytes = await response.read()
        return response


class Sent:
    """A queue that keeps what it is sent."""

    heartbeat_interval = 0.05

    def __init__(self):
        self.messages = []

    async def send(self, messages):
        self.messages += [codec.decode(codec.encode(message)) for message in messages]
        return []

    @property
    def samples(self):
        return [message for message in self.messages if isinstance(message, Sample)]

    @property
    def ledger(self):
        beat = [message for message in self.messages if isinstance(message, Heartbeat)][-1]
        assert beat.sampled == beat.queued + sum(beat.dropped.values())
        return {"seen": beat.seen, "queued": beat.queued, **beat.dropped}


@asynccontextmanager
async def listener(folder, ingest=None, rate=1, sampling=None, **sections):
    """Yields the URL and what is sent to the queue, which is complete once the block has ended."""
    sampling = {"rate": rate, **(sampling or {})}
    config = Config(data_dir=folder, ingest=ANY_PORT | (ingest or {}), sampling=sampling, **sections)
    sent = Sent()
    async with Listener(config, sent).serving() as url:
        yield url, sent


async def settled(live, sampled):
    """Returns the status, once this many samples are accounted for and the watermark has passed them."""

    async def is_accounted_for():
        now = await status.read(live.store, live.config)
        return now.stages.sampled >= sampled and not now.on_the_way

    async def is_passed():
        now = await status.read(live.store, live.config)
        return now.watermark and now.watermark.timestamp() > finished_at

    await until(is_accounted_for, 200)
    finished_at = time.time()
    await until(is_passed, 60)
    return await status.read(live.store, live.config)
