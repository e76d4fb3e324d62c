"""The feed of links as a Kafka topic of one partition, which every process reads outside any group."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition

from sampler.queue import cluster
from sampler.queue.contract import QueueUnavailable
from sampler.queue.link_feed import KEPT_LINKS, LINKS_AT_ONCE, Link, LinkFeed
from sampler.queue.settings import QueueSettings

_POLL_MILLISECONDS = 200


class KafkaLinkFeed(LinkFeed):
    """It creates its topic if that is missing."""

    def __init__(self, settings: QueueSettings) -> None:
        self._settings = settings
        self._partition = TopicPartition(f"{settings.topic}.links.v1", 0)
        self._clients: dict[str, AIOKafkaProducer | AIOKafkaConsumer] = {}
        self._position: int | None = None

    async def write(self, links: Sequence[Link]) -> None:
        async with self._using("producer"):
            producer = self._clients.get("producer") or await self._start_producer()
            topic = self._partition.topic
            await asyncio.gather(*[await producer.send(topic, link.encode(), partition=0) for link in links])

    async def read(self) -> tuple[list[Link], bool]:
        async with self._using("reader"):
            reader = self._clients.get("reader") or await self._start_reader()
            fetched = await reader.getmany(timeout_ms=_POLL_MILLISECONDS, max_records=LINKS_AT_ONCE)
            records = fetched.get(self._partition, [])
            self._position = position = await reader.position(self._partition)
            if records:
                end = reader.highwater(self._partition)
            else:
                # A reader that is cut off gets no records either, so the broker is asked for the end.
                end = (await reader.end_offsets([self._partition]))[self._partition]
        links = [Link.decode(record.value or b"") for record in records]
        return [link for link in links if link], position >= (end or 0)

    async def close(self) -> None:
        await asyncio.gather(*map(cluster.stop, self._clients.values()))
        self._clients.clear()

    async def _start_producer(self) -> AIOKafkaProducer:
        await self._create_topic()
        producer = AIOKafkaProducer(**cluster.client_options(self._settings), acks="all")
        self._clients["producer"] = producer
        await producer.start()
        return producer

    async def _start_reader(self) -> AIOKafkaConsumer:
        await self._create_topic()
        reader = AIOKafkaConsumer(
            **cluster.client_options(self._settings),
            auto_offset_reset="earliest",
            fetch_max_wait_ms=_POLL_MILLISECONDS,
        )
        self._clients["reader"] = reader
        await reader.start()
        reader.assign([self._partition])
        if self._position is None:
            first = (await reader.beginning_offsets([self._partition]))[self._partition]
            end = (await reader.end_offsets([self._partition]))[self._partition]
            self._position = max(first, end - KEPT_LINKS)
        reader.seek(self._partition, self._position)
        return reader

    async def _create_topic(self) -> None:
        config = {"retention.ms": int(self._settings.retention * 1000)}
        await cluster.create_missing(self._settings, {self._partition.topic: 1}, [config])

    @asynccontextmanager
    async def _using(self, name: str) -> AsyncIterator[None]:
        """Put a deadline on the use of a client, and discard the client if it fails."""
        try:
            async with cluster.reaching(self._settings):
                yield
        except QueueUnavailable as error:
            if client := self._clients.pop(name, None):
                await cluster.stop(client)
            raise QueueUnavailable(
                f"{error} Proxies and listeners must also read and write the topic {self._partition.topic}."
            ) from error
