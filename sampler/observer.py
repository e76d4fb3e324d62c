"""Watches the relay's requests, and holds the captures of those that are or may become samples."""

import asyncio
import os
import time
from collections.abc import Callable, Iterator
from urllib.parse import urlsplit

from aiohttp import web

from sampler import codec
from sampler.capture import Capture
from sampler.codec import Packed
from sampler.counters import Counters
from sampler.decision import Selector
from sampler.headers import RawHeaders
from sampler.messages import Drop
from sampler.notices import StateTap, sets_state
from sampler.routes import Body
from sampler.sampling import digest
from sampler.sanitizer import Sanitizer
from sampler.settings import ProductionSettings, ProxySettings, SamplingSettings
from sampler.unsampled import UnsampledRoutes

# Looking a member up on its enum would add to the cost of every request.
_UNREAD = Body.UNREAD
# Finished captures are packed in batches, which costs less. If each were packed between two requests, packing
# and relaying would keep evicting each other from the processor's caches.
_BATCH_SECONDS = 0.02
_BATCH_SIZE = 512 * 1024


class Sampler:
    """The relay's observer, which chooses the requests to capture.

    It hands each finished sample to `deliver`, and counts every other outcome. Call `configure` before the
    first request.
    """

    def __init__(
        self, deliver: Callable[[Packed], None], sanitizer: Sanitizer, counters: Counters, selector: Selector
    ) -> None:
        self.deliver = deliver
        self.sanitizer = sanitizer
        self.counters = counters
        self.selector = selector
        # The open captures, oldest first. The dict serves as an ordered set.
        self.open: dict[Capture, None] = {}
        self.held_bytes = 0
        # The captures that may yet prove not to be samples, oldest first.
        self.undecided: dict[Capture, None] = {}
        self._finished: list[Capture] = []
        self._finished_size = 0
        self.ids = _random_ids()
        # The boot id of this worker's recorder of tool calls, if it has one.
        self.recorder: str | None = None

    def configure(
        self, production: ProductionSettings, limits: ProxySettings, sampling: SamplingSettings
    ) -> None:
        self.version = production.version
        # The limits are copied because every chunk is checked against them, and a settings model is slow to
        # read.
        self.max_sample_size, self.capture_size = int(limits.max_sample_size), int(limits.capture_size)
        self._max_sample_age = limits.max_sample_age
        self._batch_size = min(_BATCH_SIZE, self.capture_size // 8)
        self.policy = self.selector.configure(sampling)
        self.unsampled = UnsampledRoutes()
        self._keeps_host = production.gets_client_host
        self._prefix = urlsplit(production.url or "").path.rstrip("/").encode()

    def watch(
        self, request: web.BaseRequest, target: bytes, headers: RawHeaders
    ) -> Capture | StateTap | None:
        """Count a request, and return a capture for it if it is or may become a sample."""
        self.counters.count("seen")
        policy, settings, method = self.policy, self.policy.settings, request.method
        route = policy.routes.sampled(method, target)
        if not route and self._prefix:
            route = policy.routes.sampled(method, self._prefix + target)
        if not route:
            self.unsampled.count(method, target)
            return self._watch_state(request, target, headers)
        header_key = request.headers.get(settings.session_header) if settings.session_header else None
        named_key = header_key or route.named_key
        key = named_key or route.key
        session = digest(key) if key else None
        # On other routes only the body says what a request is and whose, so each is captured until then.
        is_decided = route.body is _UNREAD and not policy.reads_every_body
        if is_decided:
            if not policy.takes(session):
                return None
        elif not settings.rate or (named_key and self._passes_over(named_key)):
            return None
        # A replay that was routed back to this proxy must not be sampled, or it would be replayed for ever.
        if "X-Shadow" in request.headers:
            return None
        if is_decided and not self.selector.admit(session):
            return None
        host = request.headers.get("Host") if self._keeps_host else None
        capture = Capture(self, method, target, headers, host)
        if is_decided:
            capture.decision.take(session)
        else:
            capture.await_body(route, named_key)
        return capture

    def _watch_state(self, request: web.BaseRequest, target: bytes, headers: RawHeaders) -> StateTap | None:
        policy, method = self.policy, request.method
        if (
            not sets_state(policy, method, target)
            or not policy.settings.rate
            or "X-Shadow" in request.headers
        ):
            return None
        name = policy.settings.session_header
        return StateTap(self, method, target, headers, request.headers.get(name) if name else None)

    def report_gap(self, session: str, captured_at: float) -> None:
        """Tell evaluators that an exchange of this session was dropped."""
        self.deliver(codec.pack_gap(session, captured_at, salted=False))

    def _passes_over(self, named_key: str) -> bool:
        """Return whether a session is known to be unsampled, whatever its request's body says."""
        may_have_been_drawn = self.selector.ties_tools and self.policy.settings.session_response_path
        return not (may_have_been_drawn or self.policy.takes(digest(named_key)))

    def make_room(self) -> None:
        """Drop the oldest undecided captures while memory is short, since most of them are not samples."""
        while self.undecided and self.held_bytes > self.capture_size:
            next(iter(self.undecided)).drop(Drop.CAPTURE_FULL)

    def finish(self, capture: Capture, size: int) -> None:
        """Add a finished capture to the next batch.

        The capture stays open, and so holds the watermark back, until its batch is delivered.
        """
        if not self._finished:
            self._timer = asyncio.get_running_loop().call_later(_BATCH_SECONDS, self._deliver_batch)
        self._finished.append(capture)
        self._finished_size += size
        if self._finished_size > self._batch_size:
            self._deliver_batch()

    def _deliver_batch(self) -> None:
        self._timer.cancel()
        batch = self._finished
        self._finished, self._finished_size = [], 0
        for capture in batch:
            capture.deliver()

    def oldest_open(self) -> float | None:
        """Drop the captures older than `max_sample_age`, and return the capture time of the oldest left."""
        while self.open:
            capture = next(iter(self.open))
            if time.time() - capture.captured_at <= self._max_sample_age:
                return capture.captured_at
            capture.drop(Drop.OPEN_TOO_LONG)
        return None

    def abandon(self) -> None:
        """Deliver the finished captures and drop the unfinished ones, at shutdown."""
        if self._finished:
            self._deliver_batch()
        for capture in list(self.open):
            capture.drop(Drop.SHUTDOWN)


def _random_ids() -> Iterator[str]:
    """Yield ids of 32 hexadecimal digits, drawing many from each system call."""
    while True:
        yield from os.urandom(4096).hex(" ", 16).split()
