"""Installs each framework from its lock files, apart from Shadow, and keeps it for later runs."""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

from uv import find_uv_bin

from tests.absent import need_program

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "shadow" / "frameworks"


def python_environment(folder):
    """Returns the `bin` folder of a virtual environment with the packages of `requirements.lock`."""
    lock = folder / "requirements.lock"

    def install(home):
        run(find_uv_bin(), "venv", "--quiet", "--python", sys.executable, home)
        run(find_uv_bin(), "pip", "sync", "--quiet", "--require-hashes", "--python", home, lock)

    return cached(lock, install) / "bin"


def node_modules(folder):
    """Returns a `node_modules` folder with the packages of `package-lock.json`."""
    npm, lock = need_program("npm"), folder / "package-lock.json"

    def install(home):
        shutil.copy(lock, home)
        shutil.copy(folder / "package.json", home)
        run(npm, "ci", "--prefix", home, "--ignore-scripts", "--no-audit", "--no-fund")

    return cached(lock, install) / "node_modules"


def cached(lock, install):
    """Returns the folder where a lock is installed. It is made again if the lock or Python has changed."""
    home = CACHE / lock.parent.name / lock.stem
    stamp = home / "installed"
    digest = hashlib.sha256(lock.read_bytes() + sys.version.encode()).hexdigest()
    if not stamp.exists() or stamp.read_text() != digest:
        shutil.rmtree(home, ignore_errors=True)
        home.mkdir(parents=True)
        install(home)
        stamp.write_text(digest)
    return home


def run(*command):
    subprocess.run(command, check=True)
