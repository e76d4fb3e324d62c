"""One member of the evaluators' consumer group."""

import asyncio
from contextlib import suppress

import structlog
from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, TopicPartition
from aiokafka.errors import KafkaError

from sampler.queue import cluster
from sampler.queue.dispatcher import Dispatcher
from sampler.queue.settings import QueueSettings

log = structlog.get_logger()

_COMMIT_EVERY = 0.25


class Member(ConsumerRebalanceListener):  # type: ignore[misc]
    """A Kafka consumer that feeds its assigned partitions to a dispatcher, and commits what is finished."""

    def __init__(self, settings: QueueSettings, dispatcher: Dispatcher) -> None:
        self._topic = settings.topic
        self._dispatcher = dispatcher
        self._committed: dict[int, int] = {}
        self._fetched: dict[int, int] = {}
        self._committing = asyncio.Lock()
        self._consumer = AIOKafkaConsumer(
            # Joining takes as long as the slowest member needs to release its partitions, so the request
            # timeout is longer than the rebalance timeout.
            **cluster.client_options(settings) | {"request_timeout_ms": 40_000},
            group_id=settings.group,
            enable_auto_commit=False,
            auto_offset_reset="earliest",
            max_poll_interval_ms=int(settings.poll_interval * 1000),
            session_timeout_ms=10_000,
            rebalance_timeout_ms=15_000,
            heartbeat_interval_ms=1000,
            fetch_max_wait_ms=200,
            metadata_max_age_ms=30_000,
        )

    async def run(self) -> None:
        """Feed the dispatcher until cancelled. Raises when the membership is beyond repair."""
        committer = asyncio.create_task(self._keep_committing())
        try:
            self._consumer.subscribe([self._topic], listener=self)
            await self._consumer.start()
            while True:
                await self._poll()
        finally:
            committer.cancel()
            await self._release_partitions()
            await cluster.stop(self._consumer)

    async def _poll(self) -> None:
        # Polling goes on with every partition paused, since that is what keeps the membership.
        for assigned in self._consumer.assignment():
            if self._dispatcher.is_backed_up(assigned.partition):
                self._consumer.pause(assigned)
            else:
                self._consumer.resume(assigned)
        fetched = await self._consumer.getmany(timeout_ms=100)
        for records in fetched.values():
            for record in records:
                if record.offset <= self._fetched.get(record.partition, -1):
                    raise KafkaError("the partition's log was cut back, so its offsets repeat")
                self._fetched[record.partition] = record.offset
                self._dispatcher.add(record.partition, record.offset, record.value or b"")

    async def on_partitions_revoked(self, revoked: object) -> None:
        # aiokafka revokes every partition at each rebalance, also those that it then hands back.
        await self._release_partitions()

    async def on_partitions_assigned(self, assigned: set[TopicPartition]) -> None:
        self._fetched = {}
        self._dispatcher.partitions = len(self._consumer.partitions_for_topic(self._topic) or ())
        numbers = sorted(topic_partition.partition for topic_partition in assigned)
        log.info("partitions assigned", partitions=numbers)

    async def _release_partitions(self) -> None:
        await self._commit(await self._dispatcher.abandon())
        self._committed = {}

    async def _keep_committing(self) -> None:
        while True:
            await asyncio.sleep(_COMMIT_EVERY)
            await self._commit(self._dispatcher.committable())

    async def _commit(self, offsets: dict[int, int]) -> None:
        """Commit the offsets that have advanced.

        A failure is ignored: either a later commit covers these offsets, or their messages are delivered
        again.
        """
        with suppress(KafkaError, TimeoutError):
            async with asyncio.timeout(2), self._committing:
                advanced = {}
                for partition, offset in offsets.items():
                    if offset > self._committed.get(partition, -1):
                        advanced[partition] = offset
                if advanced:
                    commits = {
                        TopicPartition(self._topic, partition): offset
                        for partition, offset in advanced.items()
                    }
                    await self._consumer.commit(commits)
                    self._committed |= advanced
