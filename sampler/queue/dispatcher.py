"""Runs handlers on what either queue has fetched: in order, within bounds, and setting poison aside."""

import asyncio
import hashlib
import itertools
import time
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass, field
from typing import NamedTuple

import structlog

from sampler import codec
from sampler.messages import Heartbeat, Message, Sample
from sampler.queue.contract import DeadLetter, Delivery, Handler, OnDeadLetter
from sampler.queue.progress import Progress

log = structlog.get_logger()

_MOST_ASIDE = 10_000


class _Record(NamedTuple):
    turn: int
    offset: int
    data: bytes
    weight: int


@dataclass(slots=True)
class _Lane:
    partition: int
    waiting: deque[_Record] = field(default_factory=deque)
    progress: Progress = field(default_factory=Progress)
    tasks: set[asyncio.Task[None]] = field(default_factory=set)
    beating: bool = False


@dataclass
class Dispatcher:
    """The queue calls `add` until a partition `is_backed_up`, and commits what is `committable`."""

    handler: Handler
    on_dead_letter: OnDeadLetter
    bury: Callable[[DeadLetter, bytes], Awaitable[None]]
    concurrency: int
    max_bytes: int
    partitions: int = 1
    on_finished: Callable[[int], None] = lambda offset: None

    def __post_init__(self) -> None:
        self._lanes: dict[int, _Lane] = {}
        self._turns = itertools.count()
        self._running = 0
        self._bytes = 0
        # Handlers that wait without a slot, and those of them that want one again.
        self._aside = 0
        self._returning: deque[asyncio.Future[None]] = deque()

    def add(self, partition: int, offset: int, data: bytes) -> None:
        if partition not in self._lanes:
            self._lanes[partition] = _Lane(partition)
        lane = self._lanes[partition]
        weight = len(data) + min(max(codec.decoded_size(data), 0), codec.MAX_DECODED_SIZE)
        lane.waiting.append(_Record(next(self._turns), offset, data, weight))
        self._pass_heartbeats(lane)
        self._fill_slots()

    def is_backed_up(self, partition: int) -> bool:
        return partition in self._lanes and bool(self._lanes[partition].waiting)

    def committable(self) -> dict[int, int]:
        offsets = {partition: lane.progress.committable for partition, lane in self._lanes.items()}
        return {partition: offset for partition, offset in offsets.items() if offset is not None}

    async def abandon(self) -> dict[int, int]:
        """Cancel all work and forget every partition. Returns what was committable."""
        offsets = self.committable()
        tasks = [task for lane in self._lanes.values() for task in lane.tasks]
        self._lanes = {}
        for task in tasks:
            task.cancel()
        if tasks:
            await asyncio.wait(tasks, timeout=5)
        return offsets

    def _fill_slots(self) -> None:
        while self._running < self.concurrency:
            if self._returning:
                self._give_slot(self._returning.popleft())
                continue
            lanes = [lane for lane in self._lanes.values() if lane.waiting]
            if not lanes or self._aside >= _MOST_ASIDE:
                return
            lane = min(lanes, key=lambda lane: lane.waiting[0].turn)
            # A message above the whole allowance runs alone.
            if self._bytes and self._bytes + lane.waiting[0].weight > self.max_bytes:
                return
            self._start(lane, lane.waiting.popleft())
            self._pass_heartbeats(lane)

    def _give_slot(self, handler_waits_for: asyncio.Future[None]) -> None:
        if not handler_waits_for.cancelled():
            self._running += 1
            handler_waits_for.set_result(None)

    async def _wait_aside(self, waiting: Awaitable[object]) -> None:
        slot: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._running -= 1
        self._aside += 1
        try:
            self._fill_slots()
            await waiting
            self._returning.append(slot)
            self._fill_slots()
            await slot
        finally:
            self._aside -= 1
            # A handler that fails or is cancelled here gives a slot back as it ends, like any other.
            if slot.cancel() or slot.cancelled():
                self._running += 1

    def _start(self, lane: _Lane, record: _Record) -> None:
        def free_slot(_: object) -> None:
            self._running -= 1
            self._bytes -= record.weight
            self._fill_slots()

        self._running += 1
        self._bytes += record.weight
        lane.progress.start(record.offset)
        self._spawn(lane, self._work(lane, record)).add_done_callback(free_slot)

    async def _work(self, lane: _Lane, record: _Record) -> None:
        try:
            message = codec.decode(record.data)
        except codec.Undecodable as error:
            await self._set_aside(lane, record.data, str(error))
        else:
            await self._handle(lane, message, record.data)
        lane.progress.finish(record.offset)
        self.on_finished(record.offset)
        self._wake_heartbeats(lane)

    def _pass_heartbeats(self, lane: _Lane) -> None:
        while lane.waiting and codec.is_heartbeat(lane.waiting[0].data):
            try:
                heartbeat = codec.decode(lane.waiting[0].data)
            except codec.Undecodable:
                break  # It takes a slot, like any other poison.
            assert isinstance(heartbeat, Heartbeat)
            lane.progress.beat(lane.waiting.popleft().offset, heartbeat)
        self._wake_heartbeats(lane)

    def _wake_heartbeats(self, lane: _Lane) -> None:
        if lane.progress.has_due_beats and not lane.beating and self._lanes.get(lane.partition) is lane:
            lane.beating = True
            self._spawn(lane, self._handle_heartbeats(lane))

    async def _handle_heartbeats(self, lane: _Lane) -> None:
        while due := lane.progress.take_due_beats():
            await asyncio.gather(*(self._handle(lane, beat, codec.encode(beat)) for beat in due))
        lane.beating = False

    async def _handle(self, lane: _Lane, message: Message, data: bytes) -> None:
        try:
            await self.handler(Delivery(message, lane.partition, self.partitions, self._wait_aside))
        except (Exception, asyncio.CancelledError) as error:
            # A cancellation that only leaked out of the handler would otherwise block the partition for good.
            if (task := asyncio.current_task()) and task.cancelling():
                raise asyncio.CancelledError from error
            await self._set_aside(lane, data, f"{type(error).__name__}: {error}", message)

    async def _set_aside(self, lane: _Lane, data: bytes, reason: str, message: Message | None = None) -> None:
        sample = message if isinstance(message, Sample) else None
        letter = DeadLetter(
            id=hashlib.sha256(data).hexdigest()[:16],
            reason=reason[:300].encode(errors="replace").decode(),
            failed_at=time.time(),
            partition=lane.partition,
            size=len(data),
            sample_id=sample.id if sample else None,
            captured_at=sample.captured_at if sample else None,
        )
        log.warning("dead letter", id=letter.id, sample_id=letter.sample_id)
        await _insist(lambda: self.bury(letter, data))
        await _insist(lambda: self.on_dead_letter(letter))

    def _spawn(self, lane: _Lane, work: Coroutine[None, None, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        lane.tasks.add(task)
        task.add_done_callback(lane.tasks.discard)
        return task


async def _insist(step: Callable[[], Awaitable[None]]) -> None:
    pause = 0.25
    while True:
        try:
            return await step()
        except Exception as error:
            log.warning("cannot record a dead letter yet", error=str(error))
            await asyncio.sleep(pause := min(2 * pause, 10))
