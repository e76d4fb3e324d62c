"""The queue between proxies and evaluators: Kafka, or one SQLite file."""

from pathlib import Path

from sampler.queue.contract import DeadLetter, Delivery, Queue, QueueUnavailable
from sampler.queue.link_feed import Link, LinkFeed
from sampler.queue.settings import QueueSettings

__all__ = [
    "DeadLetter",
    "Delivery",
    "Link",
    "LinkFeed",
    "Queue",
    "QueueSettings",
    "QueueUnavailable",
    "open_link_feed",
    "open_queue",
    "open_retry_queue",
    "open_tool_queue",
]


def open_queue(settings: QueueSettings, data_dir: Path) -> Queue:
    """Return the configured queue, an async context manager. It connects on first use, never here."""
    if settings.kafka:
        from sampler.queue.kafka import KafkaQueue

        return KafkaQueue(settings)
    from sampler.queue.embedded import EmbeddedQueue

    return EmbeddedQueue(settings, data_dir / "queue.sqlite")


def open_tool_queue(settings: QueueSettings, data_dir: Path) -> Queue:
    """Return the separate queue that carries recorded tool calls."""
    return _open_secondary(settings, data_dir, "tools")


def open_retry_queue(settings: QueueSettings, data_dir: Path) -> Queue:
    """Return the separate queue in which samples wait to be sent to a candidate again."""
    return _open_secondary(settings, data_dir, "retries")


def open_link_feed(settings: QueueSettings, data_dir: Path) -> LinkFeed:
    """Return the feed of sampled response ids, an async context manager. It connects on first use."""
    if settings.kafka:
        from sampler.queue.kafka_links import KafkaLinkFeed

        return KafkaLinkFeed(settings)
    from sampler.queue.embedded_links import EmbeddedLinkFeed

    return EmbeddedLinkFeed(data_dir / "links.v1.sqlite", settings.retention)


def _open_secondary(settings: QueueSettings, data_dir: Path, name: str) -> Queue:
    names = {"topic": f"{settings.topic}.{name}", "group": f"{settings.group}.{name}"}
    return open_queue(settings.model_copy(update=names), data_dir / name)
