"""Carries an idle process's heartbeats beside the embedded queue, without a commit to the disk for each."""

import hashlib
import os
import time
from pathlib import Path

from sampler import codec
from sampler.messages import Heartbeat

# A file that has not changed for this long was left by a process that has ended.
_ABANDONED_SECONDS = 60


class IdleHeartbeats:
    """One small file for each sender, which it overwrites and never syncs. Methods raise OSError.

    A heartbeat may go this way only if it repeats the last, so that losing it loses no count, and only while
    the queue is empty, so that it overtakes nothing.
    """

    def __init__(self, queue_path: Path) -> None:
        self._folder, self._prefix = queue_path.parent, f"{queue_path.stem}.heartbeat-"
        # What each file held when it was last read, and when it was first seen to hold that.
        self._seen: dict[str, tuple[bytes, float]] = {}

    def write(self, boot_id: str, encoded: bytes) -> None:
        # Emptying or replacing the file would make the file system write it out at once.
        with os.fdopen(os.open(self._path(boot_id), os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
            file.write(encoded)
            file.truncate()

    def withdraw(self, boot_id: str) -> None:
        """Remove a sender's file, so that it is not read after a later heartbeat in the queue."""
        self._path(boot_id).unlink(missing_ok=True)

    def read_new(self) -> list[Heartbeat]:
        """Return the heartbeats that were written since the last call, and remove abandoned files."""
        now, seen, heartbeats = time.monotonic(), {}, []
        names = [entry.name for entry in os.scandir(self._folder) if entry.name.startswith(self._prefix)]
        for name in names:
            path = self._folder / name
            last_data, since = self._seen.get(name, (None, now))
            try:
                data = path.read_bytes()
                if data != last_data:
                    seen[name] = data, now
                    heartbeats.append(codec.decode(data))
                elif now - since > _ABANDONED_SECONDS:
                    path.unlink()
                else:
                    seen[name] = data, since
            except (FileNotFoundError, codec.Undecodable):
                continue  # Its sender is withdrawing it or writing it.
        self._seen = seen
        return [heartbeat for heartbeat in heartbeats if isinstance(heartbeat, Heartbeat)]

    def _path(self, boot_id: str) -> Path:
        return self._folder / f"{self._prefix}{hashlib.sha256(boot_id.encode()).hexdigest()[:16]}"
