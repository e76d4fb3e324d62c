"""Carries exchanges from the request path to the listener, so that no request ever waits for it."""

import atexit
import json
import logging
import os
import threading
from collections import Counter, deque
from http import HTTPStatus

from shadow_asgi.exchanges import Drop, Encoder, Exchange
from shadow_asgi.listener import Listener

log = logging.getLogger("shadow_asgi")

# Exchanges gather for this long before they are posted, and a post that failed is repeated after it.
INTERVAL_SECONDS = 0.5
FLUSH_SECONDS = 2.0
_BATCH_SIZE = 2**20
_FIXES = {
    401: "Set SHADOW_INGEST_TOKEN to the listener's token.",
    403: "Set SHADOW_INGEST_TOKEN here and for the listener.",
    404: "Check that url is the address of ingest.listen.",
}


class Outbox:
    """One process's buffer, which is bounded in bytes, and the thread that empties it.

    The bound covers the exchanges that are still open as well as those that wait to be posted.
    """

    def __init__(self, listener: Listener, encoder: Encoder, max_size: int) -> None:
        self.pid = os.getpid()
        self.seen = 0
        self.held_bytes = 0
        self._listener, self._encoder, self._max_size = listener, encoder, max_size
        # The lock guards `held_bytes` and `_dropped`, and is never held across a wait.
        self._lock = threading.Lock()
        self._dropped: Counter[str] = Counter()
        self._waiting: deque[Exchange] = deque()
        self._reported_seen = 0
        self._unsent_report: bytes | None = None
        self._is_failing = False
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._keep_sending, name="shadow-asgi", daemon=True)

    def start(self) -> None:
        try:
            self._thread.start()
        except RuntimeError:
            log.warning("Shadow gets no samples from this process, which cannot start a thread.")
        else:
            atexit.register(self.close)

    def reserve(self, size: int) -> bool:
        """Takes `size` bytes of the buffer, and returns whether there was room."""
        with self._lock:
            has_room = self.held_bytes + size <= self._max_size
            if has_room:
                self.held_bytes += size
        return has_room

    def release(self, exchange: Exchange, reason: Drop | None = None) -> None:
        """Gives an exchange's bytes back, and counts it as dropped if there is a reason."""
        with self._lock:
            self.held_bytes -= exchange.size
            if reason:
                self._dropped[reason] += 1

    def put(self, exchange: Exchange) -> None:
        """Buffers a finished exchange, whose bytes are already reserved. Never blocks."""
        self._waiting.append(exchange)

    def close(self) -> None:
        """Posts what is left and ends the thread, blocking for at most FLUSH_SECONDS."""
        if self.pid != os.getpid() or not self._thread.is_alive():
            return
        atexit.unregister(self.close)
        self._closing.set()
        self._thread.join(FLUSH_SECONDS)
        if self._waiting:
            log.warning("Samples that Shadow had not taken at shutdown: %d.", len(self._waiting))

    def _keep_sending(self) -> None:
        while not self._closing.wait(INTERVAL_SECONDS):
            self._send_all()
        self._send_all()
        if self._waiting:
            lost = len(self._waiting)
            while self._waiting:
                self.release(self._waiting.popleft(), Drop.SHUTDOWN)
            log.warning("Samples lost at shutdown, because Shadow did not take them: %d.", lost)
        # The last exchanges may have been dropped since the last report.
        self._send_all()

    def _send_all(self) -> None:
        """Posts the counts and the exchanges that are waiting now. What is not taken stays for next time."""
        try:
            self._send_counts()
            left = len(self._waiting)
            while left:
                batch = self._first_batch(left)
                self._send_exchanges(batch)
                left -= len(batch)
        except OSError as error:
            if not self._is_failing:
                log.warning("Shadow at %s takes no samples, so they wait: %s", self._listener.url, error)
            self._is_failing = True
        else:
            self._is_failing = False

    def _send_counts(self) -> None:
        """Posts the rises of the counts. A report that was not taken goes again first, under the same id."""
        if self._unsent_report:
            _demand_success(self._listener.post([self._unsent_report]))
        self._unsent_report = self._next_report()
        if self._unsent_report:
            _demand_success(self._listener.post([self._unsent_report]))
            self._unsent_report = None

    def _next_report(self) -> bytes | None:
        """Returns what was seen and dropped since the last report, or None if nothing was."""
        # `seen` falls when an exchange is left to the listener, which then counts it.
        seen = max(0, self.seen - self._reported_seen)
        self._reported_seen += seen
        with self._lock:
            dropped, self._dropped = self._dropped, Counter()
        if not (seen or dropped):
            return None
        return json.dumps({"id": os.urandom(16).hex(), "counts": {"seen": seen, "dropped": dropped}}).encode()

    def _first_batch(self, at_most: int) -> list[Exchange]:
        batch: list[Exchange] = []
        size = 0
        while len(batch) < at_most and size < _BATCH_SIZE:
            batch.append(self._waiting[len(batch)])
            size += batch[-1].size
        return batch

    def _send_exchanges(self, batch: list[Exchange]) -> None:
        """Posts the first exchanges of the buffer, and then removes them. Raises OSError.

        An exchange keeps its id, so one that is posted again after a lost reply counts once.
        """
        lines = [self._line(exchange) for exchange in batch]
        pieces = [piece for line in lines for piece in line]
        status = self._listener.post(pieces) if pieces else HTTPStatus.OK
        is_too_large = status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE
        if is_too_large and len(batch) > 1:
            self._send_exchanges(batch[: len(batch) // 2])
            self._send_exchanges(batch[len(batch) // 2 :])
            return
        if not is_too_large:
            _demand_success(status)
        for line in lines:
            reason = Drop.TOO_LARGE if is_too_large else None
            self.release(self._waiting.popleft(), reason if line else Drop.UNCHECKED)

    def _line(self, exchange: Exchange) -> list[bytes]:
        """Encodes an exchange, or returns nothing if it cannot be checked for credentials."""
        try:
            return self._encoder.line(exchange)
        except Exception:  # One exchange must not end the thread, and the error's text may quote it.
            return []


def _demand_success(status: int) -> None:
    if not 200 <= status < 300:
        raise OSError(f"HTTP {status}. {_FIXES.get(status, 'See its log.')}")
