"""The queue between proxies and evaluators: Kafka, or one SQLite file."""

from pathlib import Path

from sampler.queue.contract import DeadLetter, Delivery, Queue, QueueUnavailable
from sampler.queue.settings import QueueSettings

__all__ = [
    "DeadLetter",
    "Delivery",
    "Queue",
    "QueueSettings",
    "QueueUnavailable",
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


def _open_secondary(settings: QueueSettings, data_dir: Path, name: str) -> Queue:
    names = {"topic": f"{settings.topic}.{name}", "group": f"{settings.group}.{name}"}
    return open_queue(settings.model_copy(update=names), data_dir / name)
