"""Carries messages from the request path to the queue, so that no request ever waits for it."""

import asyncio
import os
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import structlog

from sampler.codec import Packed
from sampler.ledger import Ledger
from sampler.messages import Drop, Heartbeat
from sampler.queue import Queue, QueueUnavailable
from sampler.settings import MIB

log = structlog.get_logger()

# How long samples gather before they are sent: the cost of a send is mostly fixed.
_LINGER = 0.2
_BATCH_SIZE = 4 * MIB
# What a buffered sample holds in memory beside its content.
_OVERHEAD = 256


@dataclass
class Outbox:
    """A buffer bounded in bytes, with one sender. Heartbeats follow the samples that they vouch for."""

    queue: Queue
    ledger: Ledger
    # The capture time of the oldest sample that is yet to be `put`.
    oldest_open: Callable[[], float | None]
    max_size: int = 64 * MIB
    heartbeat_interval: float = 1
    production_version: str = ""
    role: str = "proxy"

    def __post_init__(self) -> None:
        self.boot_id = os.urandom(8).hex()
        self._started_at = time.time()
        self._buffer: deque[Packed] = deque()
        self._size = 0
        self._next_heartbeat = 0.0
        self._closing = asyncio.Event()

    def put(self, sample: Packed) -> None:
        size = len(sample.content) + _OVERHEAD
        if self._size + size > self.max_size:
            self.ledger.count(Drop.BUFFER_FULL)
        else:
            self._buffer.append(sample)
            self._size += size

    def publish_gauges(self) -> None:
        self.ledger.set("buffer_bytes", self._size)
        self.ledger.set("buffer_samples", len(self._buffer))

    def start(self) -> None:
        self._sender = asyncio.create_task(self._keep_sending())

    async def flush(self, seconds: float) -> None:
        """Send what is buffered and then a final heartbeat, taking no longer than `seconds`."""
        self._closing.set()
        deadline = asyncio.get_running_loop().time() + seconds
        await asyncio.wait([self._sender], timeout=seconds * 0.8)
        self._sender.cancel()
        if self._buffer:
            log.warning("samples lost at shutdown: the queue did not take them", count=len(self._buffer))
            self.ledger.count(Drop.SHUTDOWN, len(self._buffer))
            self._buffer.clear()
            self._size = 0
        with suppress(QueueUnavailable, TimeoutError):
            async with asyncio.timeout_at(deadline):
                await self.queue.send([self._heartbeat(final=True)])

    async def _keep_sending(self) -> None:
        while self._buffer or not self._closing.is_set():
            try:
                if self._buffer:
                    await self._send_batch()
                if time.monotonic() >= self._next_heartbeat:
                    await self.queue.send([self._heartbeat()])
                    self._next_heartbeat = time.monotonic() + self.heartbeat_interval
            except Exception as error:
                if not self.ledger["queue_failing"]:
                    unexpected = not isinstance(error, QueueUnavailable)
                    log.warning("queue unavailable; buffering samples", error=str(error), exc_info=unexpected)
                self.ledger.set("queue_failing", 1)
                await asyncio.sleep(0.5)
            else:
                if self.ledger["queue_failing"]:
                    log.info("queue available again")
                    self.ledger.set("queue_failing", 0)
                if self._size < _BATCH_SIZE:
                    await self._linger()

    async def _linger(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(min(_LINGER, self.heartbeat_interval)):
                await self._closing.wait()

    async def _send_batch(self) -> None:
        """Samples stay in the buffer, and so hold the watermark, until the queue has them."""
        batch, total = [], 0
        for sample in self._buffer:
            batch.append(sample)
            total += len(sample.content) + _OVERHEAD
            if total >= _BATCH_SIZE:
                break
        refused = await self.queue.send(batch)
        for _ in batch:
            self._buffer.popleft()
        self._size -= total
        self.ledger.count("queued", len(batch) - len(refused))
        for reason in refused:
            self.ledger.count(reason)

    def _heartbeat(self, final: bool = False) -> Heartbeat:
        now = time.time()
        return Heartbeat(
            boot_id=self.boot_id,
            role=self.role,
            sent_at=now,
            watermark=min([self.oldest_open() or now, *(sample.captured_at for sample in self._buffer)]),
            seen=self.ledger["seen"],
            sampled=self.ledger["sampled"],
            queued=self.ledger["queued"],
            dropped=self.ledger.dropped(),
            production_version=self.production_version,
            final=final,
            started_at=self._started_at,
            untied=self.ledger["untied"],
        )
