"""Finds the session key in a request's body that is too large to keep, so that its loss can be reported."""

import re

import orjson

from sampler import turns

_NAMES = ("appName", "app_name", "userId", "user_id", "sessionId", "session_id", "contextId", "context_id")
_MAX_VALUE_SIZE = 512
# A field may straddle two pieces of the body.
_OVERLAP = 2 * _MAX_VALUE_SIZE


class KeyScan:
    """Keeps the first text of each field that may hold a key, at any depth."""

    def __init__(self, session_path: str | None) -> None:
        self._own_name = re.findall(r"\w+", session_path or "")[-1:]
        names = "|".join([*_NAMES, "id", *self._own_name]).encode()
        # Inside a user's text the quotes would be escaped, so only a real field matches.
        self._field = re.compile(rb'"(%b)"\s{0,8}:\s{0,8}("[^"]{1,%d}")' % (names, _MAX_VALUE_SIZE))
        self._found: dict[str, str] = {}
        self._tail = b""

    def feed(self, data: bytes | bytearray) -> None:
        text = self._tail + data
        self._tail = text[-_OVERLAP:]
        for field in self._field.finditer(text):
            try:
                self._found.setdefault(field[1].decode(), orjson.loads(field[2]))
            except ValueError:
                continue

    def key(self) -> str | None:
        found = self._found
        own = next((found[name] for name in self._own_name if name in found), None)
        context = found.get("contextId") or found.get("context_id")
        return own or turns.adk_key(found) or context or found.get("id")
