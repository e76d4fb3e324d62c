"""Asks a candidate again, later, for the answers that could not be had from it."""

import asyncio
import time
from collections.abc import Callable

import structlog

from sampler import Retry, Sample
from sampler.queue import DeadLetter, Delivery, Queue, QueueUnavailable
from shadow.core.retry import retry_forever
from shadow.core.skips import Skip, SkipReason
from shadow.evaluation.results import Evaluation
from shadow.storage import transcripts
from shadow.storage.paces import pace_taken
from shadow.storage.transcripts import Transcript
from shadow.tools.gateway import Gateway
from shadow.worker.budget import Budget
from shadow.worker.pipeline import Pipeline
from shadow.worker.result_writer import ResultWriter
from shadow.worker.rows import candidate_rows, sample_row
from stats import Pace
from stats.store import PRODUCTION, Store, StoreError, moment

log = structlog.get_logger()

# A sample waits for a quarter of its age, within these bounds.
_SHORTEST_PAUSE, _LONGEST_PAUSE = 3, 1800


class Retries:
    """A loss is stored at once, and counts against a promotion until a retry's answer replaces it."""

    def __init__(
        self,
        queue: Queue,
        store: Store,
        writer: ResultWriter,
        budget: Budget,
        gateway: Gateway | None,
        current_pipeline: Callable[[], Pipeline],
    ) -> None:
        self._queue, self._store, self._writer = queue, store, writer
        self._budget, self._gateway = budget, gateway
        self._current_pipeline = current_pipeline

    async def run(self, concurrency: int) -> None:
        """Runs until it is cancelled."""
        await self._queue.consume(self._receive, concurrency=concurrency, on_dead_letter=_leave_as_lost)

    async def schedule(self, sample: Sample, skips: dict[str, Skip]) -> None:
        """Queues a retry for each skip that may pass. `skips` is by comparison."""
        now, max_age = time.time(), self._current_pipeline().config.evaluator.max_age
        retries = []
        for comparison, skip in skips.items():
            pause = min(
                max((now - sample.captured_at) / 4, _SHORTEST_PAUSE, skip.retry_after), _LONGEST_PAUSE
            )
            not_before = now if skip.reason is SkipReason.CANDIDATE_BUSY else now + pause
            if skip.reason.may_pass and not_before < sample.captured_at + max_age:
                retries.append(Retry(sample, comparison, not_before))
        if retries:
            try:
                await self._queue.send(retries)
            except QueueUnavailable as error:
                log.warning("retry_not_queued", error=str(error))

    async def _receive(self, delivery: Delivery) -> None:
        retry = delivery.message
        assert isinstance(retry, Retry)
        await delivery.wait_aside(asyncio.sleep(min(retry.not_before - time.time(), _LONGEST_PAUSE)))
        sample, pipeline = retry.sample, self._current_pipeline()
        comparisons = pipeline.comparison_ids(sample)
        name = next((name for name in comparisons if comparisons[name] == retry.comparison), None)
        if name is None:
            return
        with structlog.contextvars.bound_contextvars(sample=sample.id):
            evaluation = await self._evaluate(retry, name, pipeline)
            if evaluation is None:
                return
            rows = candidate_rows(evaluation, comparisons)
            if evaluation.pairs:
                rows.append(sample_row(sample, evaluation, pipeline.panel.fingerprint))
                log.info("stored_on_retry", candidate=name)
            await self._writer.write([*rows, *self._budget.take_rows()])
            if evaluation.skips:
                await self.schedule(sample, {retry.comparison: evaluation.skips[name]})

    async def _evaluate(self, retry: Retry, name: str, pipeline: Pipeline) -> Evaluation | None:
        """Returns None where there is nothing to store."""
        sample = retry.sample
        production = await retry_forever(StoreError, lambda: self._production_if_unanswered(retry))
        if production is None:
            return None
        recording = await self._gateway.recording(sample) if self._gateway else ()
        if recording is None:
            return None
        async with self._budget.admit(sample) as admitted:
            if not admitted:
                await self.schedule(sample, {retry.comparison: Skip(SkipReason.CANDIDATE_THROTTLED)})
                return None
            case = await pipeline.read(sample, recording)
            # A loss that could leave the judged pairs, or join them, by being retried would bias them.
            unjudged = [name] if await self._first_pace(retry) is Pace.UNJUDGED else []
            return await pipeline.score(case, await pipeline.ask(case, again=[name]), production, unjudged)

    async def _first_pace(self, retry: Retry) -> Pace | None:
        sample = retry.sample
        since, until = moment(sample.captured_at - 1), moment(sample.captured_at + 1)
        return await retry_forever(
            StoreError, lambda: pace_taken(self._store, retry.comparison, since, until, sample=sample.id)
        )

    async def _production_if_unanswered(self, retry: Retry) -> Transcript | None:
        """Returns None if another delivery got the answer, or if the sample has since been forgotten."""
        sample = retry.sample
        found = await transcripts.read(
            self._store, [(moment(sample.captured_at), sample.id)], [retry.comparison]
        )
        return None if (sample.id, retry.comparison) in found else found.get((sample.id, PRODUCTION))


async def _leave_as_lost(letter: DeadLetter) -> None:
    log.warning("retry_abandoned", reason=letter.reason)
