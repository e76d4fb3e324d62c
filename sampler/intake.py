"""Samples exchanges that were captured elsewhere, and sends them to the queue as the proxy does its own."""

import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace

from sampler import codec
from sampler.codec import Packed
from sampler.counters import Totals
from sampler.decision import Decision, Selector
from sampler.messages import Drop, Sample
from sampler.outbox import Outbox
from sampler.queue import LinkFeed, Queue
from sampler.salt import Salt
from sampler.sampling import Ceiling, digest
from sampler.sanitizer import Sanitizer, without_header_credentials
from sampler.settings import ProductionSettings, ProxySettings, SamplingSettings

# The store keeps times to the millisecond, so samples that far apart keep their order in it.
_TIME_STEP = 0.001
_MAX_SECONDS_AHEAD = 2
# While two versions of production serve together, heartbeats name one until it has been quiet this long.
_VERSION_QUIET_SECONDS = 120
# Senders post in batches, so a turn may be reported well after the one that follows it.
_LINK_WAIT_SECONDS = 30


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
        link_feed: LinkFeed | None = None,
    ) -> None:
        self._queue = queue
        self._counters = Totals().counters()
        self._selector = Selector(self._counters, Ceiling(), link_feed)
        self._selector.links.wait_seconds = _LINK_WAIT_SECONDS
        # The follow-ups that wait for their links, oldest first, with their sizes.
        self._held: OrderedDict[Decision, int] = OrderedDict()
        self._held_bytes = 0
        self._logged_ids_match = False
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
        self._limits = proxy
        self._policy = self._selector.configure(sampling)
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
        await self._selector.links.stop(1)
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
        is_replay = any(name.lower() == "x-shadow" for name, _ in sample.request.headers)
        turn = None if is_replay else self._policy.turn_of(sample.request, is_picked=is_sampled)
        if not is_sampled or is_replay:
            self._counters.count("seen")
        if turn is None:
            return
        if sample.session:
            if self._admit(sample.session, is_sampled):
                self._queue_sample(sample)
            return

        def on_decision() -> None:
            self._held_bytes -= self._held.pop(decision, 0)
            if turn.follows and sample.rebuilt:
                self._check_logged_ids(sample, decision)
            if decision.is_taken:
                if decision.awaits_response:
                    decision.read_response(self._policy.issued_by(turn, sample.response))
                self._queue_sample(
                    replace(sample, session=decision.session, first_turn=decision.is_first_turn)
                )

        # Drawing by name, and not at random, gives a repeat no second chance.
        decision = Decision(self._selector, on_decision, digest(trace or sample.id), is_picked=is_sampled)
        decision.read_request(turn)
        if decision.awaits_key:
            decision.read_response(self._policy.issued_by(turn, sample.response))
        if decision.is_taken is None:
            self._hold(decision, len(sample.request.body) + len(sample.response.body))

    def _check_logged_ids(self, follow_up: Sample, decision: Decision) -> None:
        """Count the sampled share of a log's follow-ups as lost, until one has been linked.

        A gateway may log a response under another id than its follow-up names, and then none ever would be.
        """
        self._logged_ids_match |= decision.session is not None
        if not (self._logged_ids_match or decision.is_taken) and self._policy.takes(digest(follow_up.id)):
            self._selector.count_lost()

    def _hold(self, decision: Decision, size: int) -> None:
        """Account for a follow-up that waits, and decide the oldest at once while memory is short."""
        self._held[decision] = size
        self._held_bytes += size
        while self._held_bytes > self._limits.capture_size:
            next(iter(self._held)).give_up()

    def _queue_sample(self, sample: Sample) -> None:
        version = sample.production_version or self._version
        sample = replace(sample, captured_at=self._next_time(), production_version=version)
        packed = self._pack(replace(sample, watched_since=self._policy.since))
        if packed.size > self._limits.max_sample_size:
            self._counters.count(Drop.TOO_LARGE)
            self._outbox.report_gap(packed)
            return
        self._announce(version)
        self._outbox.put(packed)

    def lose(self, reason: str, name: str, *, trace: str = "", is_sampled: bool = False) -> None:
        """Count an exchange that gave no sample, if sampling would have picked it.

        Otherwise, at a rate of 1%, each loss would weigh as much as a hundred. A repeat has the same `name`.
        """
        if not is_sampled:
            self._counters.count("seen")
        if self._admit(digest(trace or name), is_sampled):
            self._counters.count_drop(reason)

    def add_counts(self, seen: int, dropped: Mapping[Drop, int]) -> None:
        """Count the requests that a sender which samples has seen, and the samples that it has dropped."""
        self._counters.count("seen", seen)
        for reason, count in dropped.items():
            self._counters.count("sampled", count)
            self._counters.count(reason, count)

    def _admit(self, lot: str, is_sampled: bool) -> bool:
        """Return whether the rate picks a request by this digest, and the ceiling has room for it."""
        return (is_sampled or self._policy.takes(lot)) and self._selector.admit(lot)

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
