"""Writes down each pair's numbers as they come, so that an interrupted replay need not pay for them again.

The file is JSON Lines: a header, then one row or probe a line. It holds scores and redacted slice labels,
and no question, answer or session key.
"""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from sampler import make_private_folder, private_opener
from shadow.core.errors import UserError
from stats import Probe
from stats.store import PairRow

FORMAT = 1


@dataclass(frozen=True, slots=True)
class _Header:
    format: int
    started_at: float = 0.0


_HEADER = TypeAdapter(_Header)
_ENTRY: TypeAdapter[PairRow | Probe] = TypeAdapter(PairRow | Probe)


class ResumeLog:
    """One replay's finished rows, by sample. Every method raises UserError if the file cannot be used."""

    def __init__(self, path: Path, *, fresh: bool) -> None:
        self.started_at = time.time()
        self.earlier: dict[str, PairRow] = {}
        self.probes: tuple[Probe, ...] = ()
        self._path = path
        with self._explained():
            self._is_begun = not fresh and self._load()

    def append(self, rows: Iterable[PairRow]) -> None:
        self._write(replace(row, session="", thread="") for row in rows)

    async def read(self) -> Sequence[Probe]:
        """Returns the probes. With `add`, this makes the file the replay's ProbeLog."""
        return self.probes

    async def add(self, probe: Probe) -> None:
        self._write([probe])
        self.probes += (probe,)

    def finish(self) -> None:
        """Deletes the file, since the candidate behind a URL may have changed by the next replay."""
        with self._explained():
            self._path.unlink(missing_ok=True)

    def _begin(self) -> None:
        make_private_folder(self._path.parent)
        with open(self._path, "wb", opener=private_opener) as file:
            file.write(_HEADER.dump_json(_Header(FORMAT, self.started_at)))
        self._is_begun = True

    def _write(self, entries: Iterable[PairRow | Probe]) -> None:
        with self._explained():
            if not self._is_begun:
                self._begin()
            with open(self._path, "ab", opener=private_opener) as file:
                for entry in entries:
                    # The line break comes first, so that a line that a crash cut short spoils no other.
                    file.write(b"\n" + _ENTRY.dump_json(entry))

    def _load(self) -> bool:
        """Reads the rows of an earlier run, and returns whether it had any."""
        with suppress(FileNotFoundError, ValidationError), self._path.open("rb") as file:
            header = _HEADER.validate_json(file.readline())
            if header.format > FORMAT:
                raise UserError(f"{self._path}: a later release of Shadow wrote it. Upgrade, or add --fresh.")
            self.started_at = header.started_at
            for line in file:
                with suppress(ValidationError):
                    entry = _ENTRY.validate_json(line)
                    if isinstance(entry, Probe):
                        self.probes += (entry,)
                    else:
                        self.earlier[entry.sample] = entry
        return bool(self.earlier or self.probes)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise UserError(f"{self._path}: {error.strerror}. Check that data_dir is writable.") from None
