"""The queue between proxies and evaluators: Kafka, or one SQLite file."""

from pathlib import Path

from sampler.queue.contract import DeadLetter, Delivery, Queue, QueueUnavailable
from sampler.settings import QueueSettings

__all__ = ["DeadLetter", "Delivery", "Queue", "QueueUnavailable", "open_queue"]


def open_queue(settings: QueueSettings, data_dir: Path) -> Queue:
    """The configured queue, as an async context manager. It connects on first use, never here."""
    if settings.kafka:
        from sampler.queue.kafka import KafkaQueue

        return KafkaQueue(settings)
    from sampler.queue.embedded import EmbeddedQueue

    return EmbeddedQueue(settings, data_dir / "queue.sqlite")
