"""Runs seals in tests: whether the machine allows one, and how to be a user who is not root."""

import asyncio
import os
import stat
import sys
from functools import cache
from pathlib import Path

from shadow.seal.process import why_no_seal
from tests.absent import ROOT, need_program, skip

NOBODY = 65534


@cache
def obstacle():
    """Why no seal can be made here, or None."""
    return asyncio.run(why_no_seal())


def need_seal():
    if obstacle():
        skip(f"no seal can be made here: {obstacle()}")


def not_as_root(folder):
    """The words that run a command as an ordinary user who owns `folder`. Empty if the tests' user is one."""
    if os.getuid():
        return []
    os.chown(folder, NOBODY, NOBODY)
    # Python and the checkout may lie under a private folder, so that user gets a view with a way to them.
    needed = {Path(path).resolve() for path in (sys.base_prefix, sys.prefix, *sys.path, ROOT, folder) if path}
    covers, binds = set(), []
    for path in sorted(filter(Path.exists, needed)):
        private = [parent for parent in path.parents if not parent.stat().st_mode & stat.S_IXOTH]
        if private:
            covers.add(private[-1])
            binds += [word for parent in reversed(path.parents) for word in ("--dir", parent)]
            binds += ["--bind", path, path]
    view = ["--dev-bind", "/", "/", *(word for cover in covers for word in ("--tmpfs", cover)), *binds]
    become = [need_program("setpriv"), f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
    return [*map(str, [need_program("bwrap"), *view, "--cap-add", "ALL", *become, "--inh-caps=-all"])]
