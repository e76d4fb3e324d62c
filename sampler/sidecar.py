"""Connects one worker's relay, sampler and outbox."""

import asyncio
import socket
import time
from collections.abc import Awaitable, Callable
from functools import partial

from aiohttp import web

from sampler.capture import Capture
from sampler.counters import Counters
from sampler.decision import Decision, Selector
from sampler.exchange import Tap
from sampler.headers import RawHeaders
from sampler.observer import Sampler
from sampler.outbox import Outbox
from sampler.queue import LinkFeed, Queue
from sampler.relay import Relay
from sampler.salt import Salt
from sampler.sampling import Ceiling
from sampler.sanitizer import Sanitizer
from sampler.settings import ProductionSettings, ProxySettings, SamplingSettings
from sampler.tools import baggage
from sampler.tools.provisional import ProvisionalTies, provisional_id
from sampler.tools.recorder import Recorder

# At shutdown, follow-ups wait this long for their links.
_LAST_LINK_SECONDS = 3


class Sidecar:
    """One proxy worker, which relays production's traffic and sends samples of it to the queue.

    With a `recorder`, it also adds baggage to each request, which ties production's tool calls to their
    sample.
    """

    def __init__(
        self,
        production: ProductionSettings,
        proxy: ProxySettings,
        sampling: SamplingSettings,
        queue: Queue,
        counters: Counters,
        ceiling: Ceiling,
        recorder: Recorder | None = None,
        *,
        load_salt: Callable[[], Awaitable[Salt]],
        link_feed: LinkFeed | None = None,
    ) -> None:
        self._queue = queue
        self._counters = counters
        self._sanitizer = Sanitizer(counters, load_salt)
        self._outbox = Outbox(
            queue,
            counters,
            lambda: self._sampler.oldest_open(),
            encode=self._sanitizer.encode,
            unsampled_routes=lambda: self._sampler.unsampled.busiest(),
        )
        selector = Selector(counters, ceiling, link_feed, ties_tools=bool(recorder))
        self._links = selector.links
        self._sampler: Sampler = Sampler(self._outbox.put, self._sanitizer, counters, selector)
        self._recorder = recorder
        if recorder:
            self._ties = recorder.ties = ProvisionalTies(self._links)
            recorder.outbox.encode = self._sanitizer.encode
            self._sampler.recorder = recorder.outbox.boot_id
        self.relay = Relay(production, proxy, self._sampler.watch, prepare=self._tie if recorder else None)
        self.configure(production, proxy, sampling)

    def configure(
        self, production: ProductionSettings, proxy: ProxySettings, sampling: SamplingSettings
    ) -> None:
        """Apply new settings from the next request on, without dropping any connection."""
        self._limits = proxy
        self.relay.reconfigure(production, proxy)
        self._sanitizer.configure(sampling.secret_names)
        self._sampler.configure(production, proxy, sampling)
        self._outbox.max_size = proxy.buffer_size
        self._outbox.heartbeat_interval = proxy.heartbeat or self._queue.heartbeat_interval
        self._outbox.production_version = production.version

    async def start(self, listener: socket.socket) -> None:
        self._outbox.start()
        if self._recorder:
            # A request whose tool calls must be tied cannot wait for the feed to be read.
            self._links.start()
        await self.relay.start(listener)

    async def stop(self) -> None:
        """Drain open exchanges, then flush the buffer, each under its deadline."""
        deadline = time.monotonic() + self._limits.drain_timeout
        await self.relay.drain()
        await self._links.stop(min(deadline - time.monotonic(), _LAST_LINK_SECONDS))
        self._sampler.abandon()
        last_steps = [self._outbox.flush(self._limits.flush_timeout)]
        if self._recorder:
            # The recorder stops after the relay, because production needs its tools to finish open exchanges.
            seconds_left = max(deadline - time.monotonic(), 0.1)
            last_steps.append(self._recorder.stop(seconds_left))
        await asyncio.gather(*last_steps)

    def _tie(self, request: web.BaseRequest, tap: Tap | None, headers: RawHeaders) -> bytes:
        """Name the request's sample in its baggage. Return as much of its body as was read for that."""
        if not isinstance(tap, Capture):
            baggage.tie(headers)
            return b""
        body = b""
        if tap.awaits_body and request.content.is_eof():
            body = request.content.read_nowait()
            tap.read_request(body)
        if tap.awaits_body:
            tap.id = provisional_id(tap.id)
            tap.on_request_read = partial(self._settle_tie, tap.id, tap.decision)
        else:
            tap.decision.forwarding()
        baggage.tie(headers, tap.id if tap.awaits_body or tap.decision.is_taken else baggage.UNSAMPLED)
        return body

    def _settle_tie(self, sample_id: str, decision: Decision) -> None:
        decision.forwarding()
        self._ties.settle(sample_id, is_taken=bool(decision.is_taken))

    def publish_gauges(self) -> None:
        """Write the gauges whose values change too often to be written at each change."""
        self._counters.set("open_requests", self.relay.open_requests)
        self._counters.set("capture_bytes", self._sampler.held_bytes)
        self._outbox.publish_gauges()
