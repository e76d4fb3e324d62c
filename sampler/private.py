"""Creates files and folders that only their owner can open, for whatever holds users' text or a secret."""

import os
import stat
from contextlib import suppress
from pathlib import Path


def private_opener(path: str, flags: int) -> int:
    """Open a file that is private from its first byte, even if it existed. It is an `opener` for `open`."""
    descriptor = os.open(path, flags, 0o600)
    close_to_others(Path(path))
    return descriptor


def make_private_folder(folder: Path) -> None:
    """Create the folder, or close it to other users if it exists."""
    if not folder.parent.exists():
        make_private_folder(folder.parent)
    folder.mkdir(mode=0o700, exist_ok=True)
    close_to_others(folder)


def close_to_others(path: Path) -> None:
    """Remove all permissions of the group and of others. A device, such as /dev/stdout, is left alone."""
    mode = path.stat().st_mode
    if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):
        return
    # Only the owner may change a mode, and a mounted volume often belongs to root.
    with suppress(PermissionError):
        path.chmod(stat.S_IMODE(mode) & ~0o077)
