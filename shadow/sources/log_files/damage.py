"""Estimates how many records a log lost with its damaged lines, since one line may hold a whole batch."""

from shadow.sources.log_files.records import Record


class Damage:
    def __init__(self) -> None:
        # Each damaged line's size, and whether it begins as a batch does.
        self._damaged: list[tuple[int, bool]] = []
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

    def note_damaged(self, record: Record) -> None:
        self._damaged.append((record.size, record.begins_as_batch))

    def hidden_records(self) -> int:
        """Counts what the damaged lines may have held beyond one record each."""
        hidden = 0
        for size, begins_as_batch in self._damaged:
            by_size = size * self._records // self._size if self._size else 0
            if begins_as_batch:
                # A batch that was cut short does not show how long it was.
                hidden += max(by_size, self._largest_batch) - 1
            elif self._largest_batch > 1:
                hidden += max(by_size - 1, 0)
        return hidden
