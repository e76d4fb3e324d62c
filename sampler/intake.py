"""Samples exchanges that were captured elsewhere, and sends them to the queue as the proxy does its own."""

import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace

from sampler import codec
from sampler.codec import Packed
from sampler.counters import Totals
from sampler.messages import Drop, Headers, Sample
from sampler.outbox import Outbox
from sampler.queue import Queue
from sampler.salt import Salt
from sampler.sampling import Ceiling, Policy, digest
from sampler.sanitizer import Sanitizer, without_header_credentials
from sampler.settings import ProductionSettings, ProxySettings, SamplingSettings

# The store keeps times to the millisecond, so samples that far apart keep their order in it.
_TIME_STEP = 0.001
_MAX_SECONDS_AHEAD = 2
# While two versions of production serve together, heartbeats name one until it has been quiet this long.
_VERSION_QUIET_SECONDS = 120


class Intake:
    """The counterpart of `Sidecar` for exchanges that arrive finished.

    A sample's capture time becomes the time at which it is offered. So it is never behind the watermark,
    however late it was sent and whatever its sender's clock says. Each call of `offer`, `lose` or `pass_over`
    counts one request, and none of them blocks.
    """

    def __init__(
        self,
        production: ProductionSettings,
        proxy: ProxySettings,
        sampling: SamplingSettings,
        queue: Queue,
        *,
        load_salt: Callable[[], Awaitable[Salt]],
    ) -> None:
        self._queue = queue
        self._counters = Totals().counters()
        self._ceiling = Ceiling()
        self._sanitizer = Sanitizer(self._counters, load_salt)
        self._outbox = Outbox(queue, self._counters, lambda: None, encode=self._sanitizer.encode)
        self._last_captured_at = 0.0
        self._version = ""
        self._version_seen_at = 0.0
        self.configure(production, proxy, sampling)

    def configure(
        self, production: ProductionSettings, proxy: ProxySettings, sampling: SamplingSettings
    ) -> None:
        """Apply new settings from the next sample on."""
        self._limits, self._policy = proxy, Policy(sampling)
        self._sanitizer.configure(sampling.secret_names)
        self._outbox.max_size = proxy.buffer_size
        self._outbox.heartbeat_interval = proxy.heartbeat or self._queue.heartbeat_interval
        if production.version != self._version:
            self._version = self._outbox.production_version = production.version
            self._version_seen_at = 0.0

    def start(self) -> None:
        self._outbox.start()

    async def stop(self) -> None:
        """Flush the buffer, under its deadline."""
        await self._outbox.flush(self._limits.flush_timeout)

    def covers(self, method: str, target: str) -> bool:
        """Return whether this is one of the sampled routes."""
        return self._policy.covers(method, target.encode(errors="replace"))

    def pass_over(self) -> None:
        """Count a request that could not be a sample, such as one on another route."""
        self._counters.count("seen")

    def offer(self, sample: Sample, *, trace: str = "", is_sampled: bool = False) -> None:
        """Queue a sample if sampling picks it, or if its sender says that it `is_sampled` already.

        The sample may still hold credentials. It is picked with its session, or else with its trace.
        """
        # A replay that was logged like production's traffic must not be sampled, or it would never end.
        if _header(sample.request.headers, "x-shadow") is not None:
            self.pass_over()
            return
        session = sample.session or self._session_of(sample)
        if not self._admit(sample.id, session or (digest(trace) if trace else None), is_sampled):
            return
        version = sample.production_version or self._version
        sample = replace(sample, captured_at=self._next_time(), production_version=version, session=session)
        packed = self._pack(sample)
        if packed.size > self._limits.max_sample_size:
            self._counters.count(Drop.TOO_LARGE)
            return
        self._announce(version)
        self._outbox.put(packed)

    def lose(self, reason: str, name: str, *, trace: str = "", is_sampled: bool = False) -> None:
        """Count an exchange that gave no sample, if sampling would have picked it.

        Otherwise, at a rate of 1%, each loss would weigh as much as a hundred. A repeat has the same `name`.
        """
        if self._admit(name, digest(trace) if trace else None, is_sampled):
            self._counters.count_drop(reason)

    def add_counts(self, seen: int, dropped: Mapping[Drop, int]) -> None:
        """Count the requests that a sender which samples has seen, and the samples that it has dropped."""
        self._counters.count("seen", seen)
        for reason, count in dropped.items():
            self._counters.count("sampled", count)
            self._counters.count(reason, count)

    def _admit(self, name: str, group: str | None, is_sampled: bool) -> bool:
        """Count a request, and return whether the rate picks it and the ceiling has room for it."""
        if not is_sampled:
            self._counters.count("seen")
            # Drawing by name, and not at random, gives a repeat no second chance.
            if not self._policy.takes(group or digest(name)):
                return False
        self._counters.count("sampled")
        per_minute = self._policy.settings.max_per_minute
        if per_minute is None or self._ceiling.admits(group, per_minute, time.monotonic()):
            return True
        self._counters.count(Drop.CEILING)
        return False

    def _session_of(self, sample: Sample) -> str | None:
        name = self._policy.settings.session_header
        key = _header(sample.request.headers, name.lower()) if name else None
        return digest(key) if key else self._policy.session_in(sample.request.body)

    def _next_time(self) -> float:
        now = time.time()
        self._last_captured_at = min(max(now, self._last_captured_at + _TIME_STEP), now + _MAX_SECONDS_AHEAD)
        return self._last_captured_at

    def _announce(self, version: str) -> None:
        """Make heartbeats name the version that senders report, since that chooses the current comparison."""
        now = time.time()
        if version == self._outbox.production_version or now - self._version_seen_at > _VERSION_QUIET_SECONDS:
            self._outbox.production_version, self._version_seen_at = version, now

    def _pack(self, sample: Sample) -> Packed:
        """Take the credentials out of the headers and the query. The sanitizer does the bodies later."""
        sample, wire = without_header_credentials(sample, self._sanitizer.scrubber)
        salt = self._sanitizer.salt
        if sample.session and salt:
            sample = replace(sample, session=salt.session_of(sample), salted=True)
        packed = codec.pack(sample, wire)
        packed.awaits_salt = bool(sample.session and not sample.salted)
        return packed


def _header(headers: Headers, name: str) -> str | None:
    return next((value for key, value in headers if key.lower() == name), None)
