"""Runs handlers on what either queue has fetched: in order, within bounds, and with dead letters."""

import asyncio
import hashlib
import itertools
import time
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import structlog

from sampler import codec
from sampler.messages import Heartbeat, Message, Sample
from sampler.queue.contract import DeadLetter, Delivery, Handler, OnDeadLetter
from sampler.queue.progress import Progress

log = structlog.get_logger()

# No new handler starts while this many are suspended in `Delivery.wait_aside`.
_MAX_SUSPENDED = 10_000
# Fetching stops once waiting messages take this share of `max_bytes`, however many partitions there are.
_WAITING_SHARE = 0.25


class _Record(NamedTuple):
    """A fetched message that has not been decoded yet."""

    # The order in which the message was added, across all partitions.
    sequence: int
    offset: int
    data: bytes
    # The bytes that the message takes while it is handled, compressed and decompressed together.
    memory_size: int


@dataclass(slots=True)
class _PartitionState:
    """One partition's waiting messages, running tasks and progress."""

    partition: int
    waiting: deque[_Record] = field(default_factory=deque)
    progress: Progress = field(default_factory=Progress)
    tasks: set[asyncio.Task[None]] = field(default_factory=set)
    handling_heartbeats: bool = False


@dataclass
class Dispatcher:
    """A scheduler of handlers, which runs at most `concurrency` of them on at most `max_bytes` of messages.

    The queue calls `add` until a partition `is_backed_up`, and commits what is `committable`. A message that
    cannot be decoded, or whose handler raises, becomes a dead letter.
    """

    handler: Handler
    on_dead_letter: OnDeadLetter
    store_dead_letter: Callable[[DeadLetter, bytes], Awaitable[None]]
    concurrency: int
    max_bytes: int
    partitions: int = 1
    on_finished: Callable[[int], None] = lambda offset: None

    def __post_init__(self) -> None:
        self._states: dict[int, _PartitionState] = {}
        self._sequence = itertools.count()
        self._running = 0
        self._running_bytes = 0
        self._waiting_bytes = 0
        # A suspended handler has given up its slot in `wait_aside`.
        self._suspended = 0
        # Each of these futures belongs to a suspended handler that has finished waiting and needs a slot.
        self._resuming: deque[asyncio.Future[None]] = deque()

    def add(self, partition: int, offset: int, data: bytes) -> None:
        """Accept a partition's next message, and start its handler if there is room. Never blocks."""
        if partition not in self._states:
            self._states[partition] = _PartitionState(partition)
        state = self._states[partition]
        declared_size = max(codec.decoded_size(data), 0)
        memory_size = len(data) + min(declared_size, codec.MAX_DECODED_SIZE)
        state.waiting.append(_Record(next(self._sequence), offset, data, memory_size))
        self._waiting_bytes += len(data)
        self._register_heartbeats(state)
        self._fill_slots()

    async def handle_now(self, partition: int, heartbeats: Sequence[Heartbeat]) -> None:
        """Handle heartbeats together. Every message that was sent before them must be finished."""
        state = _PartitionState(partition)
        await asyncio.gather(*(self._handle(state, beat, codec.encode(beat)) for beat in heartbeats))

    def is_backed_up(self, partition: int) -> bool:
        """Return whether the partition has messages whose handlers have not started, or others have many."""
        if self._waiting_bytes > self.max_bytes * _WAITING_SHARE:
            return True
        return partition in self._states and bool(self._states[partition].waiting)

    def committable(self) -> dict[int, int]:
        """Return, for each partition that has one, the offset before which every message is finished."""
        offsets = {}
        for partition, state in self._states.items():
            offset = state.progress.committable
            if offset is not None:
                offsets[partition] = offset
        return offsets

    async def abandon(self) -> dict[int, int]:
        """Cancel all work and forget every partition. Returns what was committable."""
        offsets = self.committable()
        tasks: list[asyncio.Task[None]] = []
        for state in self._states.values():
            tasks.extend(state.tasks)
        self._states, self._waiting_bytes = {}, 0
        for task in tasks:
            task.cancel()
        if tasks:
            await asyncio.wait(tasks, timeout=5)
        return offsets

    def _fill_slots(self) -> None:
        """Give each free slot to a resuming handler, or else to the message that has waited longest."""
        while self._running < self.concurrency:
            if self._resuming:
                self._give_slot(self._resuming.popleft())
                continue
            backed_up = [state for state in self._states.values() if state.waiting]
            if not backed_up or self._suspended >= _MAX_SUSPENDED:
                return
            state = min(backed_up, key=lambda state: state.waiting[0].sequence)
            # A message larger than `max_bytes` still runs, but only when nothing else does.
            if self._running_bytes and self._running_bytes + state.waiting[0].memory_size > self.max_bytes:
                return
            self._start(state, self._take_next(state))
            self._register_heartbeats(state)

    def _take_next(self, state: _PartitionState) -> _Record:
        record = state.waiting.popleft()
        self._waiting_bytes -= len(record.data)
        return record

    def _give_slot(self, slot: asyncio.Future[None]) -> None:
        if not slot.cancelled():
            self._running += 1
            slot.set_result(None)

    async def _wait_aside(self, waiting: Awaitable[object]) -> None:
        """Free the calling handler's slot while it awaits `waiting`, and then wait for a slot again."""
        slot: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._running -= 1
        self._suspended += 1
        try:
            self._fill_slots()
            await waiting
            self._resuming.append(slot)
            self._fill_slots()
            await slot
        finally:
            self._suspended -= 1
            # A handler that fails or is cancelled here has no slot, yet `free_slot` will free one when it
            # ends. It is counted as running again to keep the count right.
            if slot.cancel() or slot.cancelled():
                self._running += 1

    def _start(self, state: _PartitionState, record: _Record) -> None:
        def free_slot(_: object) -> None:
            self._running -= 1
            self._running_bytes -= record.memory_size
            self._fill_slots()

        self._running += 1
        self._running_bytes += record.memory_size
        state.progress.start(record.offset)
        self._spawn(state, self._process(state, record)).add_done_callback(free_slot)

    async def _process(self, state: _PartitionState, record: _Record) -> None:
        try:
            message = codec.decode(record.data)
        except codec.Undecodable as error:
            await self._dead_letter(state, record.data, str(error))
        else:
            await self._handle(state, message, record.data)
        state.progress.finish(record.offset)
        self.on_finished(record.offset)
        self._start_due_heartbeats(state)

    def _register_heartbeats(self, state: _PartitionState) -> None:
        """Move the heartbeats at the front of the partition to its progress. They need no slot."""
        while state.waiting and codec.is_heartbeat(state.waiting[0].data):
            try:
                heartbeat = codec.decode(state.waiting[0].data)
            except codec.Undecodable:
                break  # A damaged heartbeat takes a slot and becomes a dead letter, like any other message.
            assert isinstance(heartbeat, Heartbeat)
            state.progress.beat(self._take_next(state).offset, heartbeat)
        self._start_due_heartbeats(state)

    def _start_due_heartbeats(self, state: _PartitionState) -> None:
        abandoned = self._states.get(state.partition) is not state
        if state.progress.has_due_beats and not state.handling_heartbeats and not abandoned:
            state.handling_heartbeats = True
            self._spawn(state, self._handle_heartbeats(state))

    async def _handle_heartbeats(self, state: _PartitionState) -> None:
        while due := state.progress.take_due_beats():
            await self.handle_now(state.partition, due)
        state.handling_heartbeats = False

    async def _handle(self, state: _PartitionState, message: Message, data: bytes) -> None:
        try:
            await self.handler(Delivery(message, state.partition, self.partitions, self._wait_aside))
        except (Exception, asyncio.CancelledError) as error:
            # Only a cancellation of this task is passed on. One that merely leaked out of the handler counts
            # as a failure, because it would otherwise block the partition for good.
            task = asyncio.current_task()
            if task and task.cancelling():
                raise asyncio.CancelledError from error
            await self._dead_letter(state, data, f"{type(error).__name__}: {error}", message)

    async def _dead_letter(
        self, state: _PartitionState, data: bytes, reason: str, message: Message | None = None
    ) -> None:
        """Store the message as a dead letter and report it. Blocks until both have succeeded."""
        sample = message if isinstance(message, Sample) else None
        letter = DeadLetter(
            id=hashlib.sha256(data).hexdigest()[:16],
            reason=reason[:300].encode(errors="replace").decode(),
            failed_at=time.time(),
            partition=state.partition,
            size=len(data),
            sample_id=sample.id if sample else None,
            captured_at=sample.captured_at if sample else None,
        )
        log.warning("dead letter", id=letter.id, sample_id=letter.sample_id)
        await _retry_until_done(lambda: self.store_dead_letter(letter, data))
        await _retry_until_done(lambda: self.on_dead_letter(letter))

    def _spawn(self, state: _PartitionState, work: Coroutine[None, None, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        state.tasks.add(task)
        task.add_done_callback(state.tasks.discard)
        return task


async def _retry_until_done(step: Callable[[], Awaitable[None]]) -> None:
    pause = 0.25
    while True:
        try:
            return await step()
        except Exception as error:
            log.warning("cannot record a dead letter yet", error=str(error))
            pause = min(2 * pause, 10)
            await asyncio.sleep(pause)
