"""Takes messages from the queue, and acknowledges each once its result is in the store."""

import asyncio
import gc
import time
import uuid
from contextlib import AsyncExitStack, nullcontext, suppress
from weakref import WeakValueDictionary

import structlog

from judges.catalog import load_litellm
from sampler.messages import Heartbeat, Sample
from sampler.queue import DeadLetter, Delivery, Queue, QueueUnavailable
from shadow.config import Config
from shadow.evaluator import telemetry
from shadow.evaluator.budget import Budget
from shadow.evaluator.heartbeats import HeartbeatRecorder
from shadow.evaluator.ledger import Ledger
from shadow.evaluator.pipeline import Pipeline
from shadow.evaluator.results import Result
from shadow.formats.reader import Unreadable
from shadow.tools.gateway import Gateway
from stats.store.client import Store
from stats.store.engine import StoreError
from stats.store.rows import SampleRow, moment

log = structlog.get_logger()

_PULSE_SECONDS = 5


class Evaluator:
    def __init__(self, config: Config, queue: Queue, store: Store, gateway: Gateway | None = None) -> None:
        self._gateway = gateway
        self._replays = gateway.replays if gateway else None
        self._queue = queue
        self._store = store
        self._boot_id = uuid.uuid4().hex
        self._ledger = Ledger(store)
        self._budget = Budget(config.budget, self._boot_id, config.gate.session_idle)
        self._pipeline = Pipeline(config, self._budget, self._replays)
        self._connections = AsyncExitStack()
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._registered: set[str] = set()
        self._warned: set[str | None] = set()
        self._heartbeats = HeartbeatRecorder(self._ledger)

    async def run(self) -> None:
        """Until cancelled. What is in flight then is not acknowledged, and is delivered again."""
        config = self._pipeline.config
        try:
            async with self._connections, asyncio.TaskGroup() as tasks:
                await self._connections.enter_async_context(self._pipeline.connected())
                tasks.create_task(self._ledger.run())
                tasks.create_task(self._budget.share(self._store, self._ledger))
                tasks.create_task(self._pulse(self._queue))
                if self._gateway:
                    tasks.create_task(self._gateway.run())
                    tasks.create_task(self._pulse(self._gateway.queue))
                await self._register(self._pipeline, config.production.version)
                await asyncio.to_thread(load_litellm)
                # Otherwise every full collection walks all of litellm, and stalls the replays being timed.
                gc.freeze()
                log.info("evaluating", candidates=[candidate.name for candidate in config.candidates])
                await self._queue.consume(
                    self._receive, concurrency=config.evaluator.concurrency, on_dead_letter=self._bury
                )
        finally:
            with suppress(StoreError):
                await self._store.insert(self._budget.take_rows())

    async def reload(self, config: Config) -> None:
        """Samples in flight finish under the config they began with."""
        pipeline = Pipeline(config, self._budget, self._replays)
        await self._connections.enter_async_context(pipeline.connected())
        self._pipeline, self._budget.settings, self._registered = pipeline, config.budget, set()
        if self._gateway:
            self._gateway.reload(config)
        await self._register(pipeline, config.production.version)

    async def _receive(self, delivery: Delivery) -> None:
        match delivery.message:
            case Sample() as sample:
                with (
                    structlog.contextvars.bound_contextvars(sample=sample.id),
                    telemetry.IN_FLIGHT.track_inprogress(),
                ):
                    await self._finish(sample, self._pipeline)
            case Heartbeat() as heartbeat:
                await self._heartbeats.record(heartbeat, delivery)

    async def _finish(self, sample: Sample, pipeline: Pipeline) -> None:
        result = await self._evaluate(sample, pipeline)
        if result is None:
            log.info("already_stored")
            return
        await self._register(pipeline, sample.production_version)
        await self._ledger.write([*result.rows(), *self._budget.take_rows()])
        (
            telemetry.DROPPED.labels(result.dropped) if result.dropped else telemetry.STAGES.labels("stored")
        ).inc()
        log.info("dropped" if result.dropped else "stored", reason=result.dropped or None)

    async def _evaluate(self, sample: Sample, pipeline: Pipeline) -> Result | None:
        # Handlers start in the queue's order, and a lock is fair: so a session's turns are replayed in order.
        turn = self._turns.setdefault(sample.session, asyncio.Lock()) if sample.session else nullcontext()
        async with AsyncExitStack() as stack:
            try:
                async with turn:
                    if await self._ledger.has(sample):
                        return None
                    left = sample.captured_at + pipeline.config.evaluator.max_age - time.time()
                    if left <= 0:
                        return pipeline.give_up(sample, "too_old")
                    async with asyncio.timeout(left):
                        recording = await self._gateway.recording(sample) if self._gateway else ()
                    if recording is None:
                        return pipeline.give_up(sample, "recording_incomplete")
                    if not await stack.enter_async_context(self._budget.admit(sample)):
                        return pipeline.give_up(sample, "budget")
                    answers = await pipeline.replay(sample, recording)
                self._warn_once(pipeline, answers.production.model or answers.task.model)
                async with asyncio.timeout(left):
                    return await pipeline.judge(sample, answers)
            except Unreadable as unreadable:
                log.warning("unreadable", reason=unreadable.reason, error=str(unreadable))
                return pipeline.give_up(sample, unreadable.reason)
            except TimeoutError:
                return pipeline.give_up(sample, "too_old")

    async def _register(self, pipeline: Pipeline, production_version: str) -> None:
        new = [
            each
            for each in pipeline.comparisons(production_version).values()
            if each.id not in self._registered
        ]
        # A straggler from before a reload must not make its comparison the current one again.
        if pipeline is self._pipeline:
            await self._ledger.write([comparison.row() for comparison in new])
            self._registered.update(comparison.id for comparison in new)

    def _warn_once(self, pipeline: Pipeline, agent_model: str | None) -> None:
        for warning in set(pipeline.panel.warnings(agent_model)) - self._warned:
            self._warned.add(warning)
            log.warning("panel_warning", warning=warning)

    async def _bury(self, letter: DeadLetter) -> None:
        name = letter.sample_id or letter.id
        # An unreadable message has no capture time to key it by, so a second failure would count again.
        if not await self._store.columns("known_samples", ids=[name]):
            row = SampleRow(moment(letter.captured_at or letter.failed_at), name, "dead_letter")
            await self._ledger.write([row])
        telemetry.DROPPED.labels("dead_letter").inc()

    async def _pulse(self, queue: Queue) -> None:
        """Heartbeats that wait in the queue like any other. Their age when they come out is the backlog."""
        while True:
            now = time.time()
            try:
                await queue.send([Heartbeat(self._boot_id, "evaluator", sent_at=now, watermark=now)])
            except QueueUnavailable as error:
                log.warning("waiting_for_service", error=str(error))
            await asyncio.sleep(_PULSE_SECONDS)
