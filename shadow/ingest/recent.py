"""Remembers the newest names in bounded memory."""


class RecentNames:
    """A set that holds at least the last `size` names added to it, and at most twice as many."""

    def __init__(self, size: int = 100_000) -> None:
        self._size = size
        self._newer: set[int] = set()
        self._older: set[int] = set()

    def __contains__(self, name: str) -> bool:
        return hash(name) in self._newer or hash(name) in self._older

    def add(self, name: str) -> bool:
        """Adds a name, and returns whether it is new."""
        if name in self:
            return False
        if len(self._newer) >= self._size:
            self._older, self._newer = self._newer, set()
        self._newer.add(hash(name))
        return True
