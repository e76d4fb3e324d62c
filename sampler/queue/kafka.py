"""The queue on Kafka: one topic partitioned by session, and a second for dead letters."""

import asyncio
import time
import zlib
from collections import defaultdict
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager

import orjson
import structlog
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.errors import MessageSizeTooLargeError, RecordListTooLargeError
from pydantic import TypeAdapter, ValidationError

from sampler import codec
from sampler.codec import Encoded
from sampler.messages import Drop, Heartbeat, Message
from sampler.queue import cluster
from sampler.queue.contract import DeadLetter, Handler, OnDeadLetter, Queue, QueueUnavailable
from sampler.queue.dispatcher import Dispatcher
from sampler.queue.member import Member
from sampler.queue.settings import QueueSettings
from sampler.settings import MIB

log = structlog.get_logger()

_TOO_LARGE = (MessageSizeTooLargeError, RecordListTooLargeError)
# A record on the dead-letter topic has one of these headers: a letter, or the offset of one that was resent.
_LETTER_HEADER, _RESENT_HEADER = "letter.v1", "resent.v1"


class KafkaQueue(Queue):
    """A queue on a Kafka cluster. It connects on first use, and creates its topics if they are missing."""

    heartbeat_interval = 5

    def __init__(self, settings: QueueSettings) -> None:
        self._settings = settings
        self._topic = settings.topic
        self._dead_partition = TopicPartition(cluster.dead_topic(settings), 0)
        self._producer: AIOKafkaProducer | None = None
        self._connecting = asyncio.Lock()

    async def send(self, messages: Sequence[Message | Encoded]) -> list[Drop]:
        async with self._producing() as producer:
            partition_count = len(await producer.partitions_for(self._topic))
            by_partition: dict[int, list[bytes]] = defaultdict(list)
            too_large = 0
            for message, data in zip(messages, map(codec.encode, messages), strict=True):
                if isinstance(message, Heartbeat):
                    for partition in range(partition_count):
                        by_partition[partition].append(data)
                elif len(data) > self._settings.max_message_size:
                    too_large += 1
                else:
                    by_partition[zlib.crc32(message.key.encode()) % partition_count].append(data)
            appends = [
                self._append(producer, partition, values) for partition, values in by_partition.items()
            ]
            refused = await asyncio.gather(*appends)
        return [Drop.TOO_LARGE] * (too_large + sum(refused))

    async def _append(self, producer: AIOKafkaProducer, partition: int, values: list[bytes]) -> int:
        """Write to one partition, in order. Returns how many values were above the topic's limit."""
        too_large = 0
        while values:
            batch = producer.create_batch()
            for value in values:
                if batch.append(key=None, value=value, timestamp=None) is None:
                    break
            batched, values = values[: batch.record_count()], values[batch.record_count() :]
            try:
                acknowledged = await producer.send_batch(batch, self._topic, partition=partition)
                await acknowledged
            except _TOO_LARGE:
                if len(batched) == 1:
                    too_large += 1
                else:
                    # The broker refused the batch as a whole, so each value is tried alone.
                    for value in batched:
                        too_large += await self._append(producer, partition, [value])
        return too_large

    async def consume(self, handler: Handler, *, concurrency: int, on_dead_letter: OnDeadLetter) -> None:
        dispatcher = Dispatcher(
            handler, on_dead_letter, self._store_dead_letter, concurrency, self._settings.in_flight_size
        )
        while True:
            try:
                await self._partitions()
                async with cluster.reaching(self._settings, seconds=None):
                    await Member(self._settings, dispatcher).run()
            except QueueUnavailable as error:
                log.warning("queue unavailable", error=str(error))
                await asyncio.sleep(2)

    async def check(self) -> str:
        partitions = await self._partitions()
        await self.backlog()
        return f"Kafka at {self._settings.kafka}, topic {self._topic} with {len(partitions)} partitions"

    async def backlog(self) -> int:
        partitions = await self._partitions()
        async with self._reading(self._settings.group) as reader, cluster.reaching(self._settings):
            first_offsets = await reader.beginning_offsets(partitions)
            end_offsets = await reader.end_offsets(partitions)
            backlog = 0
            for partition in partitions:
                committed = await reader.committed(partition) or 0
                backlog += end_offsets[partition] - max(first_offsets[partition], committed)
            return backlog

    async def _store_dead_letter(self, letter: DeadLetter, data: bytes) -> None:
        headers = [(_LETTER_HEADER, orjson.dumps(letter))]
        async with self._producing() as producer:
            try:
                await producer.send_and_wait(self._dead_partition.topic, data, partition=0, headers=headers)
            except _TOO_LARGE:
                log.warning(
                    "dead letter kept without its message, which is too large for the topic", id=letter.id
                )
                await producer.send_and_wait(self._dead_partition.topic, b"", partition=0, headers=headers)

    async def dead_letters(self) -> list[DeadLetter]:
        return list((await self._pending_letters()).values())

    async def resend(self, ids: Collection[str] | None = None) -> list[DeadLetter]:
        pending = await self._pending_letters()
        wanted = {offset: letter for offset, letter in pending.items() if ids is None or letter.id in ids}
        moved = []
        async for offset, _, data in self._dead_records():
            letter = wanted.get(offset)
            if data and letter:
                async with self._producing() as producer:
                    partition = letter.partition % len(await producer.partitions_for(self._topic))
                    await producer.send_and_wait(self._topic, data, partition=partition)
                    headers = [(_RESENT_HEADER, b"%d" % offset)]
                    await producer.send_and_wait(
                        self._dead_partition.topic, b"", partition=0, headers=headers
                    )
                moved.append(letter)
        return moved

    async def _pending_letters(self) -> dict[int, DeadLetter]:
        """Return the dead letters that have not expired or been resent since they last failed, by offset."""
        parse = TypeAdapter(DeadLetter).validate_json
        newest: dict[str, tuple[int, DeadLetter]] = {}
        resent = set()
        async for offset, headers, _ in self._dead_records():
            try:
                letter = parse(headers.get(_LETTER_HEADER, b""))
                newest[letter.id] = (offset, letter)
            except ValidationError:
                resent.add(headers.get(_RESENT_HEADER))
        expired_until = time.time() - self._settings.retention
        pending = {}
        for offset, letter in sorted(newest.values(), key=lambda entry: entry[0]):
            if b"%d" % offset not in resent and letter.failed_at > expired_until:
                pending[offset] = letter
        return pending

    async def _dead_records(self) -> AsyncIterator[tuple[int, dict[str, bytes], bytes]]:
        """Yield the offset, headers and value of each record that is now on the dead-letter topic."""
        await self._partitions()
        async with self._reading() as reader:
            async with cluster.reaching(self._settings):
                reader.assign([self._dead_partition])
                end = (await reader.end_offsets([self._dead_partition]))[self._dead_partition]
                position = await reader.position(self._dead_partition)
            while position < end:
                async with cluster.reaching(self._settings):
                    record = await reader.getone()
                position = record.offset + 1
                yield record.offset, dict(record.headers), record.value

    async def close(self) -> None:
        if self._producer:
            await self._discard(self._producer)

    async def _partitions(self) -> list[TopicPartition]:
        """Return the topic's partitions, first connecting and creating the topics if that is needed."""
        async with self._producing() as producer:
            return [
                TopicPartition(self._topic, number) for number in await producer.partitions_for(self._topic)
            ]

    @asynccontextmanager
    async def _producing(self) -> AsyncIterator[AIOKafkaProducer]:
        """Provide the shared producer, under a deadline.

        A producer that fails is replaced, so that it does not keep buffering messages that callers will send
        again.
        """
        producer = None
        try:
            async with cluster.reaching(self._settings):
                async with self._connecting:
                    producer = self._producer = self._producer or await self._connect()
                yield producer
        except QueueUnavailable:
            if producer:
                await self._discard(producer)
            raise

    async def _connect(self) -> AIOKafkaProducer:
        _keep_freed_memory()
        await cluster.create_topics(self._settings)
        producer = AIOKafkaProducer(
            **cluster.client_options(self._settings),
            acks="all",
            max_batch_size=MIB // 2,
            max_request_size=self._settings.max_message_size + MIB,
        )
        try:
            await producer.start()
        except BaseException:
            await cluster.stop(producer)
            raise
        return producer

    async def _discard(self, producer: AIOKafkaProducer) -> None:
        if self._producer is producer:
            self._producer = None
            await cluster.stop(producer)

    @asynccontextmanager
    async def _reading(self, group: str | None = None) -> AsyncIterator[AIOKafkaConsumer]:
        """Provide a consumer that only reads: it joins no group and commits nothing."""
        reader = AIOKafkaConsumer(
            **cluster.client_options(self._settings),
            group_id=group,
            enable_auto_commit=False,
            auto_offset_reset="earliest",
        )
        try:
            async with cluster.reaching(self._settings):
                await reader.start()
            yield reader
        finally:
            await cluster.stop(reader)


def _keep_freed_memory() -> None:
    """Make glibc keep freed memory, by allocating and freeing one large block.

    aiokafka copies a batch many times, and glibc would give the pages back to the kernel after each send.
    Once it has freed one large block, it keeps up to twice that much: see M_MMAP_THRESHOLD in mallopt(3).
    """
    bytes(8 * MIB)
