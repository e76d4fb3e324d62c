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
from sampler.messages import Drop, Heartbeat, Notice
from sampler.queue import Queue, QueueUnavailable
from sampler.settings import MIB

log = structlog.get_logger()
T = TypeVar("T", Packed, Encoded)

# Samples gather for this long before they are sent, because the cost of a send is mostly fixed.
_LINGER_SECONDS = 0.2
_BATCH_SIZE = 4 * MIB
# A buffered sample takes this many bytes of memory in addition to its data.
_OVERHEAD = 256
# This many dropped turns are remembered until there is room to report them.
_MAX_GAPS = 10_000


@dataclass
class Outbox:
    """A buffer that is bounded in bytes, with one task that encodes samples and one that sends them.

    A heartbeat is sent after the samples that its watermark covers.
    """

    queue: Queue
    counters: Counters
    # Returns the capture time of the oldest sample that has not been `put` yet.
    oldest_open: Callable[[], float | None]
    max_size: int = 64 * MIB
    heartbeat_interval: float = 1
    production_version: str = ""
    role: str = "proxy"
    # The encoder may leave messages out, and then counts them as dropped itself.
    encode: Callable[[Sequence[Packed]], Awaitable[list[Encoded]]] = codec.encode_all
    # Returns the routes that a heartbeat reports as seen and not sampled.
    unsampled_routes: Callable[[], dict[str, int]] = dict

    def __post_init__(self) -> None:
        self.boot_id = os.urandom(8).hex()
        self._started_at = time.time()
        self._packed: list[Packed] = []
        self._encoded: deque[Encoded] = deque()
        self._size = 0
        # Each dropped turn's session and capture time, and whether the session is salted.
        self._gaps: deque[tuple[str, float, bool]] = deque(maxlen=_MAX_GAPS)
        self._encoder: asyncio.Task[None] | None = None
        self._next_heartbeat = 0.0
        self._closing = asyncio.Event()

    def put(self, sample: Packed) -> None:
        """Buffer a sample, or count it as dropped if the buffer is full. Never blocks."""
        if not self._has_room(sample):
            if sample.kind is not Notice:
                self.counters.count(Drop.BUFFER_FULL)
            self.report_gap(sample)
            return
        self._append(sample)

    def report_gap(self, dropped: Packed | Encoded) -> None:
        """Have evaluators told of a dropped turn, ahead of the next message for which there is room."""
        if dropped.is_turn:
            is_salted = isinstance(dropped, Encoded) or not dropped.awaits_salt
            self._gaps.append((dropped.key, dropped.captured_at, is_salted))

    def _has_room(self, message: Packed) -> bool:
        """Return whether a message fits, after buffering the gaps that must go before it."""
        size = message.size + _OVERHEAD
        if self._gaps and self._size + size <= self.max_size:
            self._buffer_gaps()
        return not self._gaps and self._size + size <= self.max_size

    def _buffer_gaps(self) -> None:
        while self._gaps:
            session, captured_at, is_salted = self._gaps[0]
            notice = codec.pack_gap(session, captured_at, salted=is_salted)
            if self._size + notice.size + _OVERHEAD > self.max_size:
                return
            self._gaps.popleft()
            self._append(notice)

    def _append(self, message: Packed) -> None:
        if not self._encoder or self._encoder.done():
            self._encoder = asyncio.create_task(self._encode())
        self._packed.append(message)
        self._size += message.size + _OVERHEAD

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
        lost = len(self._waiting_samples())
        if lost:
            log.warning("samples lost at shutdown: the queue did not take them", count=lost)
            self.counters.count(Drop.SHUTDOWN, lost)
        self._packed.clear()
        self._encoded.clear()
        self._size = 0
        with suppress(QueueUnavailable, TimeoutError):
            async with asyncio.timeout_at(deadline):
                await self.queue.send([self._heartbeat(final=True)])

    async def _encode(self) -> None:
        """Encode all packed samples. This goes on while the queue is down, so that the buffer holds more."""
        while self._packed:
            batch, packed_size = _first_batch(self._packed)
            encoded = await self.encode(batch)
            self._encoded += encoded
            encoded_size = sum(sample.size + _OVERHEAD for sample in encoded)
            self._size += encoded_size - packed_size
            del self._packed[: len(batch)]

    async def _keep_sending(self) -> None:
        """Send batches and heartbeats, through any outage, until the outbox is closing and empty."""
        while self._size or not self._closing.is_set():
            try:
                if not self._closing.is_set():
                    self._buffer_gaps()
                sent_bytes = await self._send_batch() if self._encoded else 0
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
                if sent_bytes < _BATCH_SIZE:
                    await self._linger()

    async def _linger(self) -> None:
        """Wait for more samples to gather, or only for the encoder if the outbox is closing."""
        if self._closing.is_set() and self._encoder:
            await asyncio.wait([self._encoder])
        with suppress(TimeoutError):
            async with asyncio.timeout(min(_LINGER_SECONDS, self.heartbeat_interval)):
                await self._closing.wait()

    async def _send_batch(self) -> int:
        """Send the oldest batch, and return its size in bytes.

        Samples stay in the buffer, and so hold the watermark back, until the queue has them.
        """
        batch, total = _first_batch(self._encoded)
        refused = await self.queue.send(batch)
        for _ in batch:
            self._encoded.popleft()
        self._size -= total
        samples = sum(message.kind is not Notice for message in batch)
        self.counters.count("queued", max(samples - len(refused), 0))
        for reason in refused[:samples]:
            self.counters.count(reason)
        if refused:
            # The queue does not say which it refused. Evaluators ignore a gap whose turn they have.
            for message in batch:
                self.report_gap(message)
        return total

    def _waiting_samples(self) -> list[Packed | Encoded]:
        waiting: list[Packed | Encoded] = [*self._packed, *self._encoded]
        return [message for message in waiting if message.kind is not Notice]

    def _heartbeat(self, final: bool = False) -> Heartbeat:
        now = time.time()
        capture_times = [sample.captured_at for sample in self._waiting_samples()]
        watermark = min([self.oldest_open() or now, *capture_times])
        return Heartbeat(
            boot_id=self.boot_id,
            role=self.role,
            sent_at=now,
            watermark=watermark,
            seen=self.counters["seen"],
            sampled=self.counters["sampled"],
            queued=self.counters["queued"],
            dropped=self.counters.dropped(),
            production_version=self.production_version,
            final=final,
            started_at=self._started_at,
            untied=self.counters["untied"],
            unsampled_routes=self.unsampled_routes(),
        )


def _first_batch(samples: Iterable[T]) -> tuple[list[T], int]:
    """Return as many of the first samples as make one batch, and the bytes of buffer that they take."""
    batch, total = [], 0
    for sample in samples:
        batch.append(sample)
        total += sample.size + _OVERHEAD
        if total >= _BATCH_SIZE:
            break
    return batch, total
