"""Times `make demo` in a fresh copy of this commit, beside the released one.

Each installs its packages from the registry that pip is set up to use, without pip's own cache. With
`--alone`, the released commit is left out.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from loadtest import released
from loadtest.figures import Figure, show

_FIRST_WORDS = "Two new versions"


def clone(folder: Path) -> None:
    subprocess.run(["git", "clone", "--quiet", released.ROOT, folder], check=True)


def time_demo(name: str, check_out) -> float:
    """Shows the seconds that the install and the demo take, and returns their sum."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) / "shadow"
        check_out(folder)
        environment = os.environ | {"PIP_NO_CACHE_DIR": "1", "PYTHONUNBUFFERED": "1"}
        began, installed_at = time.monotonic(), None
        with subprocess.Popen(
            ["make", "demo"], cwd=folder, env=environment, stdout=subprocess.PIPE, text=True
        ) as make:
            for line in make.stdout:
                if line.startswith(_FIRST_WORDS):
                    installed_at = time.monotonic()
        ended_at = time.monotonic()
        if make.returncode or installed_at is None:
            sys.exit(f"`make demo` failed in {name}.")
        size = sum(file.lstat().st_size for file in (folder / ".venv" / "lib").rglob("*"))
    show(Figure(f"{name}: installed", size / 1e6, "MB"))
    show(Figure(f"{name}: until the demo's first words", installed_at - began, "s"))
    show(Figure(f"{name}: the demo", ended_at - installed_at, "s"))
    return ended_at - began


if __name__ == "__main__":
    seconds = time_demo("this commit", clone)
    if "--alone" not in sys.argv:
        released_seconds = time_demo("released", released.unpack)
        ratio = Figure("make demo, beside released", seconds / released_seconds, "x", at_most=0.5)
        show(ratio)
        sys.exit(ratio.missed)
