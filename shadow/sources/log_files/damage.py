"""Estimates how many records a log lost with its damaged lines, since one line may hold a whole batch."""


class Damage:
    def __init__(self) -> None:
        self._damaged_sizes: list[int] = []
        self._records = self._size = 0
        self._place, self._records_in_place, self._largest_batch = "", 0, 1

    def note_intact(self, place: str, size: int, records: int) -> None:
        """Notes records that could be parsed. Those of one line come together, with one `place`."""
        if place != self._place:
            self._place, self._records_in_place = place, 0
        self._records_in_place += records
        self._largest_batch = max(self._largest_batch, self._records_in_place)
        self._records += records
        self._size += size

    def note_damaged(self, size: int) -> None:
        self._damaged_sizes.append(size)

    def hidden_records(self) -> int:
        """Counts what the damaged lines may have held beyond one record each.

        A line that was cut short does not show its size, so it is taken for the largest batch at least.
        """
        hidden = 0
        for size in self._damaged_sizes:
            by_size = size * self._records // self._size if self._size else 0
            hidden += max(by_size, self._largest_batch) - 1
        return hidden
