"""Copies the `.env` files that a sealed command may load, with their settings and without their secrets."""

import os
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from sampler import Scrubber
from shadow.config.candidates import could_be_secret
from shadow.tools.refusals import WITHHELD

_NAMES = (".env", ".env.*", "*.env")
# An assignment, which may be commented out. A quoted value may span lines.
_ASSIGNMENT = re.compile(
    r"""(?ms)^([# \t]*(?:export[ \t]+)?([\w.]+)[ \t]*=[ \t]*)("(?:\\.|[^"\\])*"|'[^']*'|[^\r\n]*)"""
    r"([^\n]*\n?)"
)
_PASSWORD_IN_URL = re.compile(r"(://[^/:@\s]*:)[^/@\s]+(?=@)")
# SDKs check how a key begins, as in sk_live_ and xoxb-.
_KEY_PREFIX = re.compile(r"(?:[a-z]{2,5}[_-]){0,2}")
_PLACE = re.compile(r"\w+://|[.~]?/\w+/|\./|\$\{?[A-Z_]+\}?$")


def censored_copies(
    folders: Iterable[Path], given: Collection[str], secret_names: Iterable[str]
) -> dict[str, str]:
    """Returns each such file's real path with its copy. `given` names the variables that the command has."""
    scrubber, copies = Scrubber(secret_names), {}
    for path in {path for folder in folders for name in _NAMES for path in folder.glob(name)}:
        with suppress(OSError):
            if path.is_file():
                copies[os.path.realpath(path)] = censored(path.read_text(errors="replace"), given, scrubber)
    return copies


def censored(text: str, given: Collection[str], scrubber: Scrubber) -> str:
    """Puts a made-up value in place of each secret, and leaves out those that the command is given."""

    def censor(assignment: re.Match[str]) -> str:
        start, name, written, end = assignment.groups()
        value = written.partition(" #")[0].strip().strip("\"'")
        if could_be_secret(value) and scrubber.is_secret(name, value) and not _PLACE.match(value):
            prefix = _KEY_PREFIX.match(value)
            safe = f"{prefix[0] if prefix else ''}{WITHHELD}"
        else:
            safe = _PASSWORD_IN_URL.sub(rf"\1{WITHHELD}", written)
        # A loader may let the file override the variable.
        return "" if name in given and safe != written else start + safe + end

    return _ASSIGNMENT.sub(censor, text)
