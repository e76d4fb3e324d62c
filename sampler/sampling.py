"""Which requests become samples: by route, by rate, and under a ceiling. Sessions are taken whole."""

import hashlib
import mmap
import random
import re
from collections.abc import Sequence
from functools import lru_cache

import jmespath
import orjson

from sampler.settings import SamplingSettings

_REMEMBERED_SESSIONS = 2**20


class Policy:
    def __init__(self, settings: SamplingSettings) -> None:
        self.settings = settings
        self._routes = _compile(settings.routes)
        # Nearly all requests have one of a few targets.
        self.covers = lru_cache(16)(self._covers)
        self._session_path = jmespath.compile(settings.session_path) if settings.session_path else None

    def _covers(self, method: str, target: bytes) -> bool:
        return self._routes.fullmatch(b"%b %b" % (method.encode(), target.partition(b"?")[0])) is not None

    def takes(self, session: str | None) -> bool:
        """For a session, every process gives the same answer, and a higher rate only adds sessions."""
        draw = int(session[:13], 16) / 16**13 if session else random.random()
        return draw < self.settings.rate

    def session_in(self, body: bytes | bytearray) -> str | None:
        if self._session_path is None:
            return None
        try:
            key = self._session_path.search(orjson.loads(body))
            return None if key in (None, "", [], {}) else digest(key if isinstance(key, str) else repr(key))
        except (ValueError, TypeError, ArithmeticError, RecursionError):
            return None


def digest(session_key: str) -> str:
    """A digest without a salt, so that every proxy samples alike. It is salted before it is queued."""
    return hashlib.blake2b(session_key.encode(errors="surrogatepass"), digest_size=16).hexdigest()


def _compile(routes: Sequence[str]) -> re.Pattern[bytes]:
    patterns = []
    for route in routes:
        method, path = route.split() if " " in route else ("POST", route)
        first, *rest = map(re.escape, path.rstrip("/").split("*"))
        # Atomic groups keep a route with several stars linear in the length of a hostile path.
        middle = "".join(f"(?>.*?{part})" for part in rest[:-1])
        last = f".*{rest[-1]}" if rest else ""
        patterns.append(f"{'[A-Z-]+' if method == '*' else method.upper()} {first}{middle}{last}/?")
    return re.compile("|".join(patterns).encode())


class Ceiling:
    """A bucket of one minute's samples, in memory that forked workers share.

    A session's first request decides for all of it: an admitted session's later turns overdraw the
    bucket, and new sessions wait for the debt to be paid. There is no lock, since a killed worker could
    keep it and a race costs one sample too many.
    """

    def __init__(self) -> None:
        self._bucket = memoryview(mmap.mmap(-1, 16)).cast("d")
        # A slot holds a session's fingerprint, with the decision in its lowest bit.
        self._sessions = memoryview(mmap.mmap(-1, 8 * _REMEMBERED_SESSIONS)).cast("Q")

    def admits(self, session: str | None, per_minute: int, now: float) -> bool:
        spent, then = self._bucket
        spent = max(0.0, spent - max(0.0, now - then) * per_minute / 60)
        admitted = spent + 1 <= per_minute
        if session:
            slot, fingerprint = int(session[-8:], 16) % _REMEMBERED_SESSIONS, int(session[:15], 16)
            if self._sessions[slot] >> 1 == fingerprint:
                admitted = bool(self._sessions[slot] & 1)
            self._sessions[slot] = fingerprint << 1 | admitted
        self._bucket[0], self._bucket[1] = spent + admitted, now
        return admitted
