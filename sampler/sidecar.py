"""One worker's relay, sampler and outbox, joined."""

import socket

from sampler.capture import Sampler
from sampler.ledger import Ledger
from sampler.outbox import Outbox
from sampler.queue import Queue
from sampler.relay import Relay
from sampler.sampling import Ceiling
from sampler.settings import ProductionSettings, ProxySettings, SamplingSettings


class Sidecar:
    def __init__(
        self,
        production: ProductionSettings,
        proxy: ProxySettings,
        sampling: SamplingSettings,
        queue: Queue,
        ledger: Ledger,
        ceiling: Ceiling,
    ) -> None:
        self._queue = queue
        self._ledger = ledger
        self._sampler = Sampler(lambda sample: self._outbox.put(sample), ledger, ceiling)
        self._outbox: Outbox = Outbox(queue, ledger, self._sampler.oldest_open)
        self.relay = Relay(production, proxy, self._sampler.watch)
        self.configure(production, proxy, sampling)

    def configure(
        self, production: ProductionSettings, proxy: ProxySettings, sampling: SamplingSettings
    ) -> None:
        """Takes effect with the next request, and drops no connection."""
        self._flush_timeout = proxy.flush_timeout
        self.relay.reconfigure(production, proxy)
        self._sampler.configure(production, proxy, sampling)
        self._outbox.max_size = proxy.buffer_size
        self._outbox.heartbeat_interval = proxy.heartbeat or self._queue.heartbeat_interval
        self._outbox.production_version = production.version

    async def start(self, listener: socket.socket) -> None:
        self._outbox.start()
        await self.relay.start(listener)

    async def stop(self) -> None:
        """Drain open exchanges, then flush the buffer, each under its deadline."""
        await self.relay.drain()
        self._sampler.abandon()
        await self._outbox.flush(self._flush_timeout)

    def publish_gauges(self) -> None:
        """Those that change too often to be written each time."""
        self._ledger.set("open_requests", self.relay.open_requests)
        self._ledger.set("capture_bytes", self._sampler.held)
