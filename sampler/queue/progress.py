"""How far one partition's work has got: what may be committed, and which heartbeats are due."""

from bisect import bisect_left

from sampler.messages import Heartbeat

# The newest heartbeat of each boot id, with its offset.
Beats = dict[str, tuple[int, Heartbeat]]


class Progress:
    """Told of messages in offset order, and of their ends in any order.

    Heartbeats with no unfinished work between them fall due together, so only each process's newest is
    kept. Memory therefore follows the work in flight, however long one message holds the rest up.
    """

    def __init__(self) -> None:
        self._next: int | None = None
        self._unfinished: list[int] = []
        # Entry i waits for the first i unfinished messages, so entry 0 is due.
        self._beats: list[Beats] = [{}]
        self._taken: list[int] = []

    def start(self, offset: int) -> None:
        self._next = offset + 1
        self._unfinished.append(offset)
        self._beats.append({})

    def finish(self, offset: int) -> None:
        index = bisect_left(self._unfinished, offset)
        del self._unfinished[index]
        self._beats[index].update(self._beats.pop(index + 1))

    def beat(self, offset: int, heartbeat: Heartbeat) -> None:
        self._next = offset + 1
        self._beats[-1][heartbeat.boot_id] = (offset, heartbeat)

    @property
    def has_due_beats(self) -> bool:
        return bool(self._beats[0])

    def take_due_beats(self) -> list[Heartbeat]:
        """Oldest first. They count as unfinished until the next call."""
        due, self._beats[0] = sorted(self._beats[0].values(), key=lambda beat: beat[0]), {}
        self._taken = [offset for offset, _ in due]
        return [heartbeat for _, heartbeat in due]

    @property
    def committable(self) -> int | None:
        """The offset before which all is finished, or None before the first message."""
        due = [offset for offset, _ in self._beats[0].values()]
        return min(self._taken + due + self._unfinished[:1], default=self._next)
