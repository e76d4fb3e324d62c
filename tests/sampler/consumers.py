"""A consumer for the queue's tests, which notes what it is given and can be made slow."""

import asyncio
from contextlib import asynccontextmanager

from sampler.messages import Heartbeat
from tests.sampler.rig import until


class Consumer:
    """A sample whose body starts with `slow` waits for `release`, and `poison` raises until then."""

    def __init__(self):
        self.started, self.finished, self.cancelled, self.beats, self.letters = [], [], [], [], []
        self.release = asyncio.Event()

    async def handle(self, delivery):
        message = delivery.message
        if isinstance(message, Heartbeat):
            self.beats.append(delivery)
            return
        self.started.append(message)
        if message.request.body == b"poison" and not self.release.is_set():
            raise KeyError("no such thing")
        if message.request.body.startswith(b"slow"):
            try:
                await self.release.wait()
            except asyncio.CancelledError:
                self.cancelled.append(message)
                raise
        self.finished.append(message)

    async def note(self, letter):
        self.letters.append(letter)


@asynccontextmanager
async def consuming(queue, concurrency=8):
    consumer = Consumer()
    task = asyncio.create_task(
        queue.consume(consumer.handle, concurrency=concurrency, on_dead_letter=consumer.note)
    )
    try:
        yield consumer
    finally:
        task.cancel()
        await asyncio.wait([task])
    assert task.cancelled(), task.exception()


async def emptied(queue):
    async def is_empty():
        return await queue.backlog() == 0

    await until(is_empty)
