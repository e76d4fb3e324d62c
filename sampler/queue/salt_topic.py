"""Shares the salt between the processes on one Kafka cluster, as the first record of a topic."""

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition

from sampler.queue import cluster
from sampler.queue.contract import QueueUnavailable
from sampler.queue.settings import QueueSettings

_KEEP_FOR_EVER = {"retention.ms": "-1", "retention.bytes": "-1", "cleanup.policy": "delete"}


async def read_or_create(settings: QueueSettings, proposal: str) -> str:
    """Return the topic's first record, after writing `proposal` if the topic is empty.

    If several processes propose a salt at once, they all get the same one. Raises QueueUnavailable if the
    topic cannot be created, read or written.
    """
    partition = TopicPartition(f"{settings.topic}.salt.v1", 0)
    try:
        async with cluster.reaching(settings):
            await cluster.create_missing(settings, {partition.topic: 1}, [_KEEP_FOR_EVER])
            return await _first_record(settings, partition, proposal)
    except QueueUnavailable as error:
        raise QueueUnavailable(
            f"{error} The salt is kept in the topic {partition.topic}: if this user may not create, read "
            "and write it, set SHADOW_SALT to one long random value for every Shadow process."
        ) from error


async def _first_record(settings: QueueSettings, partition: TopicPartition, proposal: str) -> str:
    reader = AIOKafkaConsumer(**cluster.client_options(settings), auto_offset_reset="earliest")
    try:
        await reader.start()
        reader.assign([partition])
        ends = await reader.end_offsets([partition])
        if await reader.position(partition) == ends[partition]:
            await _append(settings, partition, proposal)
        record = await reader.getone()
        return str(record.value.decode())
    finally:
        await cluster.stop(reader)


async def _append(settings: QueueSettings, partition: TopicPartition, secret: str) -> None:
    producer = AIOKafkaProducer(**cluster.client_options(settings), acks="all")
    try:
        await producer.start()
        await producer.send_and_wait(partition.topic, secret.encode(), partition=partition.partition)
    finally:
        await cluster.stop(producer)
