"""Decides which requests become samples: by route, by rate and under a ceiling. Sessions are taken whole."""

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
    """The sampling rules: which routes are covered, where the session key is, and what the rate takes."""

    def __init__(self, settings: SamplingSettings) -> None:
        self.settings = settings
        self._routes = _compile_routes(settings.routes)
        # The result is cached, because nearly all requests have one of a few targets.
        self.covers = lru_cache(16)(self._covers)
        self._session_path = jmespath.compile(settings.session_path) if settings.session_path else None

    def _covers(self, method: str, target: bytes) -> bool:
        """Return whether the method and the path match one of the sampled routes."""
        path = target.partition(b"?")[0]
        return self._routes.fullmatch(b"%b %b" % (method.encode(), path)) is not None

    def takes(self, session: str | None) -> bool:
        """Return whether the sampling rate picks this session, or draw at random if there is none.

        For a session, every process gives the same answer, and a higher rate only adds sessions.
        """
        draw = int(session[:13], 16) / 16**13 if session else random.random()
        return draw < self.settings.rate

    def session_in(self, body: bytes | bytearray) -> str | None:
        """Return the digest of the session key at `session_path` in a JSON body, or None if there is none."""
        if self._session_path is None:
            return None
        try:
            key = self._session_path.search(orjson.loads(body))
            if key in (None, "", [], {}):
                return None
            return digest(key if isinstance(key, str) else repr(key))
        except (ValueError, TypeError, ArithmeticError, RecursionError):
            return None


def digest(session_key: str) -> str:
    """Hash a session key without a salt, so that every proxy samples alike.

    The digest is salted before it is queued.
    """
    return hashlib.blake2b(session_key.encode(errors="surrogatepass"), digest_size=16).hexdigest()


def _compile_routes(routes: Sequence[str]) -> re.Pattern[bytes]:
    """Compile the routes into one pattern for "METHOD /path". A route without a method means POST."""
    patterns = []
    for route in routes:
        method, path = route.split() if " " in route else ("POST", route)
        first, *rest = map(re.escape, path.rstrip("/").split("*"))
        # Atomic groups keep a route with several stars linear in the length of a hostile path.
        middle = "".join(f"(?>.*?{part})" for part in rest[:-1])
        last = f".*{rest[-1]}" if rest else ""
        method_pattern = "[A-Z-]+" if method == "*" else method.upper()
        patterns.append(f"{method_pattern} {first}{middle}{last}/?")
    return re.compile("|".join(patterns).encode())


class Ceiling:
    """A token bucket that limits the samples per minute, in memory that forked workers share.

    A session's first request decides for the whole session. The later turns of an admitted session may
    overdraw the bucket, and new sessions are then refused until it has refilled.

    There is no lock, because a killed worker could hold it for ever and a race costs only one sample too
    many.
    """

    def __init__(self) -> None:
        # The bucket holds two numbers: the tokens spent, and when that was last updated.
        self._bucket = memoryview(mmap.mmap(-1, 16)).cast("d")
        # A slot holds a session's fingerprint, with the decision in its lowest bit.
        self._sessions = memoryview(mmap.mmap(-1, 8 * _REMEMBERED_SESSIONS)).cast("Q")

    def admits(self, session: str | None, per_minute: int, now: float) -> bool:
        """Return whether there is room for this request, and spend a token if it is admitted."""
        spent, updated_at = self._bucket
        refilled = max(0.0, now - updated_at) * per_minute / 60
        spent = max(0.0, spent - refilled)
        admitted = spent + 1 <= per_minute
        if session:
            slot = int(session[-8:], 16) % _REMEMBERED_SESSIONS
            fingerprint = int(session[:15], 16)
            if self._sessions[slot] >> 1 == fingerprint:
                admitted = bool(self._sessions[slot] & 1)
            self._sessions[slot] = fingerprint << 1 | admitted
        self._bucket[0], self._bucket[1] = spent + admitted, now
        return admitted
