"""Takes messages from the queue, and acknowledges each once its result is in the store."""

import asyncio
import time
import uuid
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress

import structlog

from judges import load_litellm
from sampler import Heartbeat, Notice, Request, Sample, wait_for_salt
from sampler.queue import DeadLetter, Delivery, Queue, QueueUnavailable, open_retry_queue
from shadow.config import Config
from shadow.conversations.journal import StoredJournal
from shadow.core.skips import Skip, SkipReason
from shadow.evaluation.results import Evaluation
from shadow.seal.seals import Seals
from shadow.storage.comparisons import Comparison
from shadow.storage.samples import known_samples
from shadow.tools.coverage import EVALUATOR_INTERVAL
from shadow.tools.gateway import Gateway
from shadow.tools.recording import Recording
from shadow.worker import telemetry
from shadow.worker.budget import Budget
from shadow.worker.heartbeats import HeartbeatRecorder
from shadow.worker.pipeline import Pipeline
from shadow.worker.refused_routes import store_refused_routes
from shadow.worker.result_writer import ResultWriter
from shadow.worker.retries import Retries
from shadow.worker.rows import candidate_rows, production_rows, sample_row
from shadow.worker.session_order import SessionOrder
from shadow.worker.thinning import Thinning
from stats import Pace
from stats.store import SampleRow, Store, StoreError, moment

log = structlog.get_logger()

# The store keeps a capture time to the millisecond. A redelivery is that close to it, and a repeat is not.
_STORED_TIME_ERROR = 0.0015
_CLEARANCE_INTERVAL = 2


class Worker:
    """Building one raises UserError if the config's judges or graders cannot be used."""

    def __init__(self, config: Config, queue: Queue, store: Store, gateway: Gateway | None = None) -> None:
        config.build_panel()
        self._config, self._queue, self._store, self._gateway = config, queue, store, gateway
        self._boot_id = uuid.uuid4().hex
        self._writer = ResultWriter(store)
        self._heartbeats = HeartbeatRecorder(store, self._writer)
        self._budget = Budget(config.budget, self._boot_id, config.gate.session_idle)
        self._connections = AsyncExitStack()
        self._started = False
        self._order = SessionOrder()
        # The capture time of each sample in flight, by its id.
        self._unfinished: dict[str, float] = {}
        self._registered: dict[str, Comparison] = {}
        self._warned: set[str] = set()

    async def run(self) -> None:
        """Runs until it is cancelled. What is in flight then is not acknowledged, and is delivered again."""
        try:
            async with self._connections, asyncio.TaskGroup() as tasks:
                tasks.create_task(self._writer.run())
                tasks.create_task(self._budget.share(self._store, self._writer))
                tasks.create_task(self._send_heartbeats(self._queue))
                if self._gateway:
                    tasks.create_task(self._gateway.run())
                    tasks.create_task(self._send_heartbeats(self._gateway.queue))
                litellm_loaded = tasks.create_task(asyncio.to_thread(load_litellm))
                await self._start()
                await litellm_loaded
                log.info("evaluating", candidates=[candidate.name for candidate in self._config.candidates])
                tasks.create_task(self._journal.run())
                tasks.create_task(self._thinning.run())
                tasks.create_task(
                    store_refused_routes(lambda: self._pipeline.tried(), self._writer, self._boot_id)
                )
                concurrency = self._config.evaluator.concurrency
                tasks.create_task(self._retries.run(concurrency))
                tasks.create_task(self._seek_clearances())
                await self._queue.consume(
                    self._receive, concurrency=concurrency, on_dead_letter=self._record_dead_letter
                )
        finally:
            with suppress(StoreError):
                await self._store.insert([*self._budget.take_rows(), *self._heartbeats.take_rows()])

    async def reload(self, config: Config) -> None:
        """Takes up a new config. Samples in flight finish under the one that they began with."""
        if self._started:
            await self._use(config)
        self._config = config
        if self._gateway:
            self._gateway.reload(config)

    async def _start(self) -> None:
        config = self._config
        self._salt = await wait_for_salt(config.queue, config.data_dir)
        self._journal = StoredJournal(self._store, self._salt, config.queue.retention)
        self._thinning = Thinning(self._store, self._salt)
        await self._thinning.read()
        queue = await self._connections.enter_async_context(open_retry_queue(config.queue, config.data_dir))
        self._retries = Retries(
            queue, self._store, self._writer, self._budget, self._gateway, lambda: self._pipeline
        )
        self._seals = await self._connections.enter_async_context(Seals(config))
        self._started = True
        await self._use(self._config)

    async def _use(self, config: Config) -> None:
        pipeline = Pipeline(
            config, self._budget, self._salt, self._journal, self._seals, self._store, self._gateway
        )
        self._seals.reload(config)
        await self._connections.enter_async_context(pipeline.connected())
        self._pipeline, self._budget.settings, self._registered = pipeline, config.budget, {}
        await self._register(pipeline, config.production.version)

    async def _receive(self, delivery: Delivery) -> None:
        match delivery.message:
            case Notice() as notice:
                async with self._order.turn(notice, delivery):
                    await self._pipeline.note(notice)
            case Sample() as sample:
                with structlog.contextvars.bound_contextvars(sample=sample.id):
                    await self._finish_once(sample, delivery)
            case Heartbeat() as heartbeat:
                await self._heartbeats.record(heartbeat, delivery)

    async def _finish_once(self, sample: Sample, delivery: Delivery) -> None:
        """Finishes a sample, unless it repeats one in flight. Copies have one key, and so one evaluator."""
        if self._unfinished.setdefault(sample.id, sample.captured_at) != sample.captured_at:
            await self._record_repeat(sample)
            return
        try:
            await self._finish(sample, delivery, self._pipeline)
        finally:
            self._unfinished.pop(sample.id, None)

    async def _finish(self, sample: Sample, delivery: Delivery, pipeline: Pipeline) -> None:
        dropped, request = "", sample.request
        try:
            evaluated = await self._evaluate(sample, delivery, pipeline)
            if evaluated is None:
                log.info("already_stored")
                return
            evaluation, request = evaluated
        except Skip as skip:
            if skip.message:
                log.warning("unreadable", reason=skip.reason, error=skip.message)
            evaluation, dropped = pipeline.give_up(sample, skip.reason), skip.reason
        comparisons = pipeline.comparison_ids(sample)
        entry = sample_row(sample, evaluation, pipeline.panel.fingerprint, dropped)
        rows = [entry, *production_rows(evaluation), *candidate_rows(evaluation, comparisons)]
        with telemetry.IN_FLIGHT.track_inprogress():
            # Only a sample that has its options can be replayed from the store.
            if evaluation.production and not sample.agent_run:
                rows.append(await pipeline.request_options(sample, request))
            await self._register(pipeline, sample.production_version)
            await self._writer.write([*rows, *self._budget.take_rows()])
            await self._retries.schedule(
                sample, {comparisons[name]: skip for name, skip in evaluation.skips.items()}
            )
        if entry.dropped:
            telemetry.DROPPED.labels(entry.dropped).inc()
            log.info("dropped", reason=entry.dropped)
        else:
            telemetry.STAGES.labels("stored").inc()
            log.info("stored")

    async def _evaluate(
        self, sample: Sample, delivery: Delivery, pipeline: Pipeline
    ) -> tuple[Evaluation, Request] | None:
        """Returns the evaluation with the request that was replayed, or None if the sample is stored already.

        Raises Skip for a sample that cannot be scored.
        """
        async with AsyncExitStack() as in_flight:
            async with self._order.turn(sample, delivery):
                in_flight.enter_context(telemetry.IN_FLIGHT.track_inprogress())
                if (stored_at := await self._writer.stored_at(sample)) is not None:
                    if abs(stored_at - sample.captured_at) > _STORED_TIME_ERROR:
                        await self._record_repeat(sample)
                    return None
                try:
                    recording = await self._admit(sample, pipeline, in_flight)
                except Skip:
                    await pipeline.pass_over(sample)
                    raise
                case = await pipeline.read(sample, recording)
                paces = await self._thinning.paces(
                    sample, pipeline.comparison_ids(sample), pipeline.config.gate
                )
                thinned = [name for name, pace in paces.items() if pace is Pace.THINNED]
                unjudged = [name for name, pace in paces.items() if pace is Pace.UNJUDGED]
                answers = await pipeline.ask(case, thinned=thinned)
            self._warn_once(pipeline, (case.production.model if case.production else None) or case.task.model)
            async with _until_too_old(sample, pipeline.config):
                evaluation = await pipeline.score(case, answers, unjudged=unjudged)
        telemetry.STAGES.labels("judged").inc()
        return evaluation, case.request or sample.request

    async def _admit(self, sample: Sample, pipeline: Pipeline, in_flight: AsyncExitStack) -> Recording:
        """Waits for the sample's recording and for room in the budget. Raises Skip."""
        async with _until_too_old(sample, pipeline.config):
            recording = await self._gateway.recording(sample) if self._gateway else ()
        if recording is None:
            raise Skip(SkipReason.RECORDING_INCOMPLETE)
        if not await in_flight.enter_async_context(self._budget.admit(sample)):
            raise Skip(SkipReason.BUDGET)
        return recording

    async def _register(self, pipeline: Pipeline, production_version: str) -> None:
        # A straggler from before a reload must not make its comparison the current one again.
        if pipeline is self._pipeline:
            comparisons = pipeline.comparisons(production_version).values()
            new = [
                comparison for comparison in comparisons if self._registered.get(comparison.id) != comparison
            ]
            await self._writer.write([comparison.row() for comparison in new])
            self._registered.update({comparison.id: comparison for comparison in new})

    async def _seek_clearances(self) -> None:
        """Takes up a candidate that comes behind a seal after the evaluator has started."""
        while True:
            await asyncio.sleep(_CLEARANCE_INTERVAL)
            pipeline = self._pipeline
            await pipeline.seek_clearances()
            await self._register(pipeline, pipeline.config.production.version)

    def _warn_once(self, pipeline: Pipeline, agent_model: str | None) -> None:
        for warning in set(pipeline.panel.warnings(agent_model)) - self._warned:
            self._warned.add(warning)
            log.warning("panel_warning", warning=warning)

    async def _record_repeat(self, sample: Sample) -> None:
        """Accounts for a second copy of an exchange, which a listener counted as another sample."""
        row = SampleRow(moment(sample.captured_at), f"{sample.id}-repeat", SkipReason.REPEAT)
        await self._writer.write([row])
        telemetry.DROPPED.labels(SkipReason.REPEAT).inc()

    async def _record_dead_letter(self, letter: DeadLetter) -> None:
        name = letter.sample_id or letter.id
        # An unreadable message has no capture time to key it by, so a second failure would count again.
        if not await known_samples(self._store, [name]):
            row = SampleRow(moment(letter.captured_at or letter.failed_at), name, SkipReason.DEAD_LETTER)
            await self._writer.write([row])
        telemetry.DROPPED.labels(SkipReason.DEAD_LETTER).inc()

    async def _send_heartbeats(self, queue: Queue) -> None:
        """Heartbeats wait in the queue like any message. Their age when they come out is the backlog."""
        while True:
            now = time.time()
            try:
                await queue.send([Heartbeat(self._boot_id, "evaluator", sent_at=now, watermark=now)])
            except QueueUnavailable as error:
                log.warning("waiting_for_service", error=str(error))
            await asyncio.sleep(EVALUATOR_INTERVAL)


@asynccontextmanager
async def _until_too_old(sample: Sample, config: Config) -> AsyncIterator[None]:
    """Raises Skip once the sample reaches `evaluator.max_age`."""
    seconds_left = sample.captured_at + config.evaluator.max_age - time.time()
    if seconds_left <= 0:
        raise Skip(SkipReason.TOO_OLD)
    try:
        async with asyncio.timeout(seconds_left):
            yield
    except TimeoutError:
        raise Skip(SkipReason.TOO_OLD) from None
