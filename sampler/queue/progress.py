"""Tracks one partition's work: which offset may be committed, and which heartbeats are due."""

from bisect import bisect_left

from sampler.messages import Heartbeat

# The newest heartbeat of each boot id, with its offset.
Beats = dict[str, tuple[int, Heartbeat]]


class Progress:
    """The progress of one partition, whose messages start in offset order and finish in any order.

    A heartbeat is due once every message before it is finished.

    Heartbeats with no unfinished work between them fall due together, so only each process's newest is
    kept. Memory therefore follows the work in flight, however long one message holds the rest up.
    """

    def __init__(self) -> None:
        self._next_offset: int | None = None
        self._unfinished: list[int] = []
        # The heartbeats in entry i wait for the first i unfinished messages, so those in entry 0 are due.
        self._beats: list[Beats] = [{}]
        self._taken_offsets: list[int] = []

    def start(self, offset: int) -> None:
        """Record that work on the message at this offset has begun."""
        self._next_offset = offset + 1
        self._unfinished.append(offset)
        self._beats.append({})

    def finish(self, offset: int) -> None:
        """Record that a message is finished. The heartbeats just after it join those just before it."""
        index = bisect_left(self._unfinished, offset)
        del self._unfinished[index]
        self._beats[index].update(self._beats.pop(index + 1))

    def beat(self, offset: int, heartbeat: Heartbeat) -> None:
        """Record a heartbeat, which becomes due once every message before it is finished."""
        self._next_offset = offset + 1
        self._beats[-1][heartbeat.boot_id] = (offset, heartbeat)

    @property
    def has_due_beats(self) -> bool:
        return bool(self._beats[0])

    def take_due_beats(self) -> list[Heartbeat]:
        """Remove and return the due heartbeats, oldest first. They stay unfinished until the next call."""
        due = sorted(self._beats[0].values(), key=lambda beat: beat[0])
        self._beats[0] = {}
        self._taken_offsets = [offset for offset, _ in due]
        return [heartbeat for _, heartbeat in due]

    @property
    def committable(self) -> int | None:
        """The offset before which every message is finished, or None before the first message."""
        due = [offset for offset, _ in self._beats[0].values()]
        return min(self._taken_offsets + due + self._unfinished[:1], default=self._next_offset)
