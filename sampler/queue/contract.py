"""The interface of both queues. Delivery is at least once, and in order for messages with the same key."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Self

from sampler.codec import Encoded
from sampler.messages import Drop, Message


class QueueUnavailable(Exception):
    """The queue cannot be used just now. The message says why, and what may fix it."""


@dataclass(frozen=True, slots=True)
class Delivery:
    """A message as its handler receives it, with its partition and the queue's number of partitions."""

    message: Message
    partition: int
    partitions: int
    # A handler awaits something through this to free its concurrency slot while it waits.
    wait_aside: Callable[[Awaitable[object]], Awaitable[object]] = field(
        default=lambda waiting: waiting, compare=False
    )


@dataclass(frozen=True, slots=True)
class DeadLetter:
    """A message that was set aside, because it could not be read or its handler raised."""

    # The id is a digest of the message, so it is the same however often that is delivered or resent.
    id: str
    reason: str
    failed_at: float
    partition: int
    size: int
    sample_id: str | None = None
    captured_at: float | None = None


Handler = Callable[[Delivery], Awaitable[None]]
OnDeadLetter = Callable[[DeadLetter], Awaitable[None]]


class Queue(ABC):
    """A durable queue of messages.

    Every method but `consume` and `close` raises QueueUnavailable if the queue cannot be used, and does so
    within about half a minute.
    """

    # Seconds between heartbeats, unless the config says otherwise.
    heartbeat_interval: float

    @abstractmethod
    async def send(self, messages: Sequence[Message | Encoded]) -> list[Drop]:
        """Store the messages durably and in order, heartbeats on every partition.

        Returns a reason for each message that was refused for good. After an error, some may be stored.
        """

    @abstractmethod
    async def consume(self, handler: Handler, *, concurrency: int, on_dead_letter: OnDeadLetter) -> None:
        """Run `handler` on every message, until cancelled and through any outage.

        Handlers start in partition order, and a message is acknowledged when its handler returns.
        A heartbeat is handled once everything before it on its partition is finished.
        """

    @abstractmethod
    async def check(self) -> str:
        """Check that the queue can be used, and describe it in a few words."""

    @abstractmethod
    async def backlog(self) -> int:
        """Count the messages that are not yet acknowledged. On Kafka, the count includes heartbeats."""

    @abstractmethod
    async def dead_letters(self) -> list[DeadLetter]:
        """Return the dead letters, oldest first."""

    @abstractmethod
    async def resend(self, ids: Collection[str] | None = None) -> list[DeadLetter]:
        """Move these dead letters, or all of them, back to the queue. Returns those that moved."""

    @abstractmethod
    async def close(self) -> None:
        """Close the connections, within a few seconds."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
