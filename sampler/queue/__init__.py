"""The queue between proxies and evaluators: Kafka, or one SQLite file."""

from pathlib import Path

from sampler.queue.contract import DeadLetter, Delivery, Queue, QueueUnavailable
from sampler.settings import QueueSettings

__all__ = ["DeadLetter", "Delivery", "Queue", "QueueUnavailable", "open_queue", "open_tool_queue"]


def open_queue(settings: QueueSettings, data_dir: Path) -> Queue:
    """The configured queue, as an async context manager. It connects on first use, never here."""
    if settings.kafka:
        from sampler.queue.kafka import KafkaQueue

        return KafkaQueue(settings)
    from sampler.queue.embedded import EmbeddedQueue

    return EmbeddedQueue(settings, data_dir / "queue.sqlite")


def open_tool_queue(settings: QueueSettings, data_dir: Path) -> Queue:
    """The queue beside it that carries recorded tool calls."""
    names = {"topic": f"{settings.topic}.tools", "group": f"{settings.group}.tools"}
    return open_queue(settings.model_copy(update=names), data_dir / "tools")
