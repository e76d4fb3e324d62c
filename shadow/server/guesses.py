"""Limits how fast a token can be guessed."""

import time
from collections.abc import Hashable

from shadow.server.denial import Denied

MOST_GUESSES, WINDOW_SECONDS = 10, 60
_MOST_ADDRESSES = 10_000


class GuessLimit:
    """Counts each address's different wrong tokens, so a client with one stale token locks nobody out."""

    def __init__(self) -> None:
        self._window_ends = 0.0
        self._guesses: dict[str | None, set[Hashable]] = {}

    def check(self, address: str | None) -> None:
        """Raise Denied if this address has used up its guesses, even if it now has the right token."""
        if time.monotonic() >= self._window_ends:
            self._guesses = {}
        if len(self._guesses.get(address, ())) >= MOST_GUESSES or len(self._guesses) >= _MOST_ADDRESSES:
            raise Denied(429, "Too many wrong tokens. Wait a minute, then try again.")

    def note(self, address: str | None, guess: Hashable) -> None:
        """Count a wrong guess. The first one starts the window, which all addresses share."""
        if not self._guesses:
            self._window_ends = time.monotonic() + WINDOW_SECONDS
        self._guesses.setdefault(address, set()).add(guess)
