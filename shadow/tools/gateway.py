"""An evaluator's part of the gateway: stores recorded calls, waits for whole recordings, and serves them.

Calls have a queue of their own. On the samples' queue, a waiting sample would hold up what it waits for.
"""

import asyncio
import base64
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager

import structlog

from sampler import Heartbeat, RecordedCall, Sample, Scrubber, codec
from sampler.queue import DeadLetter, Delivery, Queue, open_tool_queue
from shadow.config import Config
from shadow.core.batcher import Batcher
from shadow.core.clock import CLOCK_TOLERANCE, not_after_now
from shadow.core.retry import retry_forever
from shadow.storage.tool_calls import recorded_calls, recorders_since
from shadow.tools import recording
from shadow.tools.coverage import DEAD_LETTER, SKEW, Coverage, coverage, evaluators_coverage
from shadow.tools.listener import Listener
from shadow.tools.recording import Recording
from shadow.tools.replays import InMemory, InStore, Replays
from stats.store import RecorderRow, Row, Store, StoreError, ToolCallRow, moment

log = structlog.get_logger()

_CALLS_AT_ONCE = 1000
# A candidate's steps are raw text, and of no use once its replay has ended.
_STEP_SECONDS = 6 * 3600


class Gateway:
    def __init__(self, config: Config, queue: Queue, store: Store) -> None:
        self.queue = queue
        self._store = store
        self._retention, self._expiry = config.queue.retention, config.server.proxy_expiry
        self._interval = config.proxy.heartbeat or queue.heartbeat_interval
        self._writes = Batcher(self._insert, pause=0.25)
        self._recorders = Batcher(self._read_recorders, pause=0.25)
        self._calls = Batcher(self._read_calls, pause=0.1)
        # The watermark last heard on each partition.
        self._reached: dict[int, float] = defaultdict(float)
        # Only one process can open the embedded store, so its steps need not travel.
        self.replays: Replays = (
            InStore(store, self._stored, self._evaluators_lived, min(_STEP_SECONDS, self._retention))
            if config.store.url
            else InMemory()
        )
        scrubber = Scrubber(config.sampling.secret_names)
        self.listeners = {tool.name: Listener(tool, self.replays, scrubber) for tool in config.tools}

    def reload(self, config: Config) -> None:
        if [(tool.name, tool.replay_listen) for tool in config.tools] != [
            (name, listener.settings.replay_listen) for name, listener in self.listeners.items()
        ]:
            log.warning("changes to the names and listeners of [[tools]] need a restart")
        for tool in config.tools:
            if tool.name in self.listeners:
                self.listeners[tool.name].settings = tool

    async def run(self) -> None:
        """Until cancelled."""
        async with asyncio.TaskGroup() as tasks:
            for batcher in (self._writes, self._recorders, self._calls):
                tasks.create_task(batcher.run())
            await self.queue.consume(self._receive, concurrency=_CALLS_AT_ONCE, on_dead_letter=self._bury)

    async def recording(self, sample: Sample) -> Recording | None:
        """Waits until it is whole. None if it never will be."""
        found = Coverage.PENDING
        while found is Coverage.PENDING:
            found = coverage(
                sample, await self._recorders.submit(sample.captured_at), self._expiry, self._interval
            )
        if found is Coverage.BROKEN or time.time() > sample.captured_at + self._retention:
            return None
        rows = await self._calls.submit(sample.id)
        return await self._parse([row for row in rows if row.sample == sample.id])

    async def _evaluators_lived(self, began: float, ended: float) -> bool:
        found = Coverage.PENDING
        while found is Coverage.PENDING:
            found = evaluators_coverage(await self._recorders.submit(began), began, ended)
        return found is Coverage.WHOLE

    async def _stored(self, sample: str) -> Recording | None:
        """Not batched: a candidate is waiting, and being timed."""
        return await self._parse(await retry_forever(StoreError, lambda: self._read_calls([sample])))

    async def _parse(self, rows: Sequence[ToolCallRow]) -> Recording | None:
        tools = {name: listener.settings for name, listener in self.listeners.items()}
        messages = (codec.decode(base64.b64decode(row.message)) for row in rows)
        calls = (message for message in messages if isinstance(message, RecordedCall))
        return await asyncio.to_thread(recording.from_messages, calls, tools)

    async def _receive(self, delivery: Delivery) -> None:
        match delivery.message:
            case RecordedCall() as call:
                (encoded,) = await codec.encode_all([codec.pack(call)])
                expires_at = moment(call.captured_at + self._retention)
                await self._writes.submit(
                    ToolCallRow(call.sample, call.id, expires_at, base64.b64encode(encoded.data).decode())
                )
            case Heartbeat() as sent:
                beat = not_after_now(sent)
                self._reached[delivery.partition] = beat.watermark
                await self._writes.submit(_row(beat, delivery.partition, delivery.partitions))

    async def _bury(self, letter: DeadLetter) -> None:
        """Nothing says whose call it was, so it spoils every sample that it may belong to."""
        # The sample of an expired call has expired too.
        if not letter.reason.startswith("expired"):
            since, now = max(0, self._reached[letter.partition] - self._expiry), letter.failed_at
            lost = Heartbeat(
                letter.id, DEAD_LETTER, now, now, dropped={DEAD_LETTER: 1}, final=True, started_at=since
            )
            await self._writes.submit(_row(lost, letter.partition, letter.partition + 1))

    async def _insert(self, rows: list[Row]) -> None:
        await self._store.insert(sorted(rows, key=lambda row: row.table))

    async def _read_recorders(self, times: list[float]) -> list[RecorderRow]:
        rows = await recorders_since(self._store, moment(min(times) - SKEW - self._expiry))
        # A heartbeat from a clock that ran fast vouches for nothing.
        return [row for row in rows if row.last_at.timestamp() <= time.time() + CLOCK_TOLERANCE]

    async def _read_calls(self, samples: list[str]) -> list[ToolCallRow]:
        return await recorded_calls(self._store, samples)


def _row(beat: Heartbeat, partition: int, partitions: int) -> RecorderRow:
    return RecorderRow(
        beat.boot_id,
        partition,
        lost=sum(beat.dropped.values()),
        role=beat.role,
        started_at=moment(beat.started_at),
        first_at=moment(beat.sent_at),
        last_at=moment(beat.sent_at),
        watermark=moment(beat.watermark),
        partitions=partitions,
        final=beat.final,
        untied=beat.untied,
    )


@asynccontextmanager
async def open_gateway(config: Config, store: Store) -> AsyncIterator[Gateway]:
    """Raises UserError if an address is taken."""
    async with AsyncExitStack() as stack:
        queue = await stack.enter_async_context(open_tool_queue(config.queue, config.data_dir))
        gateway = Gateway(config, queue, store)
        for listener in gateway.listeners.values():
            await stack.enter_async_context(listener.listening(shared=bool(config.store.url)))
        yield gateway
