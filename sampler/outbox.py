"""Carries messages from the request path to the queue, so that no request ever waits for it."""

import asyncio
import os
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

import structlog

from sampler import codec
from sampler.codec import Encoded, Packed
from sampler.counters import Counters
from sampler.messages import Drop, Heartbeat
from sampler.queue import Queue, QueueUnavailable
from sampler.settings import MIB

log = structlog.get_logger()
T = TypeVar("T", Packed, Encoded)

# How long samples gather before they are sent: the cost of a send is mostly fixed.
_LINGER = 0.2
_BATCH_SIZE = 4 * MIB
# What a buffered sample holds in memory beside its data.
_OVERHEAD = 256


@dataclass
class Outbox:
    """A buffer bounded in bytes, with one sender. Heartbeats follow the samples that they vouch for."""

    queue: Queue
    counters: Counters
    # The capture time of the oldest sample that is yet to be `put`.
    oldest_open: Callable[[], float | None]
    max_size: int = 64 * MIB
    heartbeat_interval: float = 1
    production_version: str = ""
    role: str = "proxy"
    # It may leave messages out, having counted them.
    encode: Callable[[Sequence[Packed]], Awaitable[list[Encoded]]] = codec.encode_all

    def __post_init__(self) -> None:
        self.boot_id = os.urandom(8).hex()
        self._started_at = time.time()
        self._packed: list[Packed] = []
        self._encoded: deque[Encoded] = deque()
        self._size = 0
        self._encoder: asyncio.Task[None] | None = None
        self._next_heartbeat = 0.0
        self._closing = asyncio.Event()

    def put(self, sample: Packed) -> None:
        size = sample.size + _OVERHEAD
        if self._size + size > self.max_size:
            self.counters.count(Drop.BUFFER_FULL)
            return
        if not self._encoder or self._encoder.done():
            self._encoder = asyncio.create_task(self._encode())
        self._packed.append(sample)
        self._size += size

    def publish_gauges(self) -> None:
        self.counters.set("buffer_bytes", self._size)
        self.counters.set("buffer_samples", len(self._packed) + len(self._encoded))

    def start(self) -> None:
        self._sender = asyncio.create_task(self._keep_sending())

    async def flush(self, seconds: float) -> None:
        """Send what is buffered and then a final heartbeat, taking no longer than `seconds`."""
        self._closing.set()
        deadline = asyncio.get_running_loop().time() + seconds
        await asyncio.wait([self._sender], timeout=seconds * 0.8)
        self._sender.cancel()
        if self._encoder:
            self._encoder.cancel()
        if lost := len(self._packed) + len(self._encoded):
            log.warning("samples lost at shutdown: the queue did not take them", count=lost)
            self.counters.count(Drop.SHUTDOWN, lost)
            self._packed.clear()
            self._encoded.clear()
            self._size = 0
        with suppress(QueueUnavailable, TimeoutError):
            async with asyncio.timeout_at(deadline):
                await self.queue.send([self._heartbeat(final=True)])

    async def _encode(self) -> None:
        """Goes on while the queue is away, so that the buffer holds more."""
        while self._packed:
            run, total = _batch(self._packed)
            encoded = await self.encode(run)
            self._encoded += encoded
            self._size += sum(sample.size + _OVERHEAD for sample in encoded) - total
            del self._packed[: len(run)]

    async def _keep_sending(self) -> None:
        while self._size or not self._closing.is_set():
            try:
                sent = await self._send_batch() if self._encoded else 0
                if time.monotonic() >= self._next_heartbeat:
                    await self.queue.send([self._heartbeat()])
                    self._next_heartbeat = time.monotonic() + self.heartbeat_interval
            except Exception as error:
                if not self.counters["queue_failing"]:
                    unexpected = not isinstance(error, QueueUnavailable)
                    log.warning("queue unavailable; buffering samples", error=str(error), exc_info=unexpected)
                self.counters.set("queue_failing", 1)
                await asyncio.sleep(0.5)
            else:
                if self.counters["queue_failing"]:
                    log.info("queue available again")
                    self.counters.set("queue_failing", 0)
                if sent < _BATCH_SIZE:
                    await self._linger()

    async def _linger(self) -> None:
        if self._closing.is_set() and self._encoder:
            await asyncio.wait([self._encoder])
        with suppress(TimeoutError):
            async with asyncio.timeout(min(_LINGER, self.heartbeat_interval)):
                await self._closing.wait()

    async def _send_batch(self) -> int:
        """Samples stay in the buffer, and so hold the watermark, until the queue has them."""
        batch, total = _batch(self._encoded)
        refused = await self.queue.send(batch)
        for _ in batch:
            self._encoded.popleft()
        self._size -= total
        self.counters.count("queued", len(batch) - len(refused))
        for reason in refused:
            self.counters.count(reason)
        return total

    def _heartbeat(self, final: bool = False) -> Heartbeat:
        now = time.time()
        waiting: list[Packed | Encoded] = [*self._packed, *self._encoded]
        return Heartbeat(
            boot_id=self.boot_id,
            role=self.role,
            sent_at=now,
            watermark=min([self.oldest_open() or now, *(sample.captured_at for sample in waiting)]),
            seen=self.counters["seen"],
            sampled=self.counters["sampled"],
            queued=self.counters["queued"],
            dropped=self.counters.dropped(),
            production_version=self.production_version,
            final=final,
            started_at=self._started_at,
            untied=self.counters["untied"],
        )


def _batch(samples: Iterable[T]) -> tuple[list[T], int]:
    """As many of the first samples as make a batch, and the room that they take."""
    batch, total = [], 0
    for sample in samples:
        batch.append(sample)
        total += sample.size + _OVERHEAD
        if total >= _BATCH_SIZE:
            break
    return batch, total
