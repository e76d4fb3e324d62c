"""The server's alerts: look for trouble, keep incidents, and get them to people."""

import asyncio
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import structlog

from shadow.alerts import health, lifecycle, receivers, rules
from shadow.alerts.baselines import Baselines
from shadow.alerts.book import Book
from shadow.alerts.courier import Courier
from shadow.alerts.examples import illustrate
from shadow.alerts.incident import INCIDENTS, Acknowledgement, Incident, Scope, Signal, Silence
from shadow.alerts.outlook import outlook
from shadow.alerts.settings import Severity
from shadow.alerts.watches import Watches
from shadow.comparison import Comparison
from shadow.config import Config
from shadow.errors import Refusal
from shadow.server import watermark
from shadow.server.gates import Gates
from stats.store.client import Store
from stats.store.engine import StoreError

log = structlog.get_logger()

_PRODUCTION, _PIPELINE = Scope("production"), Scope("pipeline")
# How long paging waits for a store that hangs.
_WRITE_SECONDS = 2
# Limits span minutes, and take most of a look's queries.
_LOOKS_PER_CHECK = 3


class Alerts:
    def __init__(self, store: Store, gates: Gates, config: Config) -> None:
        self.config = config
        self.dimensions: tuple[str, ...] = ()
        self.courier = Courier(store)
        self._store = store
        self._gates = gates
        self._watches = Watches(store)
        self._book = Book(store, INCIDENTS)
        # Since when looks have been finishing, and since when one has been owed.
        self._awake: datetime | None = None
        self._owed: datetime | None = None
        self._looked_at: datetime | None = None
        self._pinged_at: datetime | None = None
        self._checked_at: datetime | None = None
        self._lag = 0.0
        self._breaches: dict[Scope, list[Signal]] = {}

    async def incidents(self) -> list[Incident]:
        """Newest first."""
        await self._load()
        now = datetime.now(UTC)
        incidents = [lifecycle.restated(each, now) for each in self._book.latest.values()]
        return sorted(incidents, key=lambda each: each.fired_at, reverse=True)

    async def incident(self, incident_id: str) -> Incident:
        await self._load()
        if incident_id not in self._book.latest:
            raise Refusal(404, f"No incident has the id {incident_id}. `shadow alerts` lists them.")
        return lifecycle.restated(self._book.latest[incident_id], datetime.now(UTC))

    async def acknowledge(self, incident_id: str, by: str) -> Incident:
        incident, now = await self.incident(incident_id), datetime.now(UTC)
        if not incident.open:
            raise Refusal(409, f"Incident {incident_id} is already resolved.")
        return await self._amend(
            replace(incident, acknowledged=incident.acknowledged or Acknowledgement(by, now)), now
        )

    async def silence(self, incident_id: str, by: str, seconds: float) -> Incident:
        """A resolved incident can be silenced too, which keeps it from paging if it comes back."""
        incident, now = await self.incident(incident_id), datetime.now(UTC)
        silence = Silence(by, now, now + timedelta(seconds=seconds))
        return await self._amend(replace(incident, silenced=silence), now)

    async def test(self, by: str, severity: Severity) -> tuple[Incident, dict[str, str | None]]:
        """A real incident, which resolves by itself, and what each receiver made of it."""
        settings, now = self.config.alerts, datetime.now(UTC)
        if not any(lifecycle.at_least(severity, each.min_severity) for each in settings.receivers):
            raise Refusal(409, f"No receiver takes a page of severity {severity}. Add [[alerts.receivers]].")
        await self._load()
        summary = f"{by} sent this to test the receivers. Nothing is wrong."
        signal = Signal(
            kind="pipeline", metric="test", since=now, fired_at=now, severity=severity, summary=summary
        )
        (incident,) = lifecycle.raise_signals([], Scope("test"), [signal], now, settings)
        await self._book.add(incident.id, incident)
        await self.courier.deliver(self._book, self.config, now)
        await self._flush()
        return incident, self.courier.outcomes(incident, settings.receivers)

    async def baselines(self, drops: Mapping[str, float] | None = None) -> Baselines:
        record, settings = await self._watches.record(), self.config.drift
        watchers = await self._watches.own(record)
        metrics = tuple(
            each for own in watchers for each in outlook(own.watch, settings, drops or {}, self._lag)
        )
        return Baselines(settings.warm_up_units, settings.false_pages_per_month, metrics, tuple(record))

    async def replace_baselines(self, by: str, reason: str) -> Baselines:
        await self._watches.replace(by, reason, datetime.now(UTC))
        return await self.baselines()

    async def look(self, now: datetime) -> None:
        """One round of the detectors and, when they are due, the limits. Raises StoreError."""
        self._owed = self._owed or now
        self._awake = awake = self._awake or now
        config, store = self.config, self._store
        await self._load()
        mark = await watermark.read(store, config.server.proxy_expiry)
        self._lag = max((now - mark.at).total_seconds(), 0) if mark.clock else 0
        comparisons = [each for each in (await self._gates.current()).values() if each]
        watchers = await self._watches.advance(config, self.dimensions, comparisons, mark.at, now)

        pause = timedelta(seconds=_LOOKS_PER_CHECK * config.server.interval)
        if not self._checked_at or now - self._checked_at >= pause:
            self._breaches = await self._check_limits(comparisons, mark, now, awake)
            self._checked_at = now
        signals = dict(self._breaches)
        for watcher in watchers:
            signals[watcher.scope] = [*signals.get(watcher.scope, []), *watcher.signals]

        await self._raise(signals, now)
        self._follow(signals, [watcher.subject for watcher in watchers], now)
        await self._flush()
        self._owed, self._looked_at = None, now

    async def tell(self, now: datetime) -> None:
        """One round of deliveries. It needs no store, and pages when `look` has long been getting nowhere."""
        settings = self.config.alerts
        if self._owed and (now - self._owed).total_seconds() > settings.pipeline.store:
            self._awake = None
            signal = health.blindness(self._owed, now)
            for each in lifecycle.raise_signals(
                self._book.latest.values(), _PIPELINE, [signal], now, settings
            ):
                self._book.put(each.id, lifecycle.restated(each, now))
        await self.courier.deliver(self._book, self.config, now)
        with suppress(StoreError, TimeoutError):
            async with asyncio.timeout(_WRITE_SECONDS):
                await self._flush()

    async def ping(self, now: datetime) -> None:
        """Tell the dead man's switch that all is well: a look has finished, and no page is stuck."""
        settings, last = self.config.alerts, self._pinged_at
        if not settings.dead_man or not self._looked_at:
            return
        if last and (self._looked_at <= last or (now - last).total_seconds() < settings.dead_man.interval):
            return
        for incident in self._book.latest.values():
            failures = incident.state == "firing" and self.courier.outcomes(incident, settings.receivers)
            if failures and all(failures.values()):
                return
        self._pinged_at = now
        try:
            await receivers.ping(settings.dead_man)
        except receivers.Undelivered as error:
            log.warning("dead_man_ping_failed", error=str(error))

    async def close(self) -> None:
        with suppress(StoreError, TimeoutError):
            async with asyncio.timeout(_WRITE_SECONDS):
                await asyncio.gather(self._flush(), self._watches.checkpoint())

    async def _check_limits(
        self, comparisons: Iterable[Comparison], mark: watermark.Watermark, now: datetime, awake: datetime
    ) -> dict[Scope, list[Signal]]:
        store, settings = self._store, self.config.alerts
        broken = [each.source for each in self._firing(_PRODUCTION)]
        faulty = [each.metric for each in self._firing(_PIPELINE)]
        breaches = {
            _PRODUCTION: await rules.broken(store, settings.rules, mark.at, broken),
            _PIPELINE: await health.faults(store, self.config, mark, now, awake, faulty),
        }
        for each in comparisons:
            scope = Scope("candidate", each.candidate, each.id)
            breaches[scope] = await health.candidate_faults(store, each.id, settings.pipeline, now)
        return breaches

    async def _raise(self, signals: Mapping[Scope, list[Signal]], now: datetime) -> None:
        for scope, own in signals.items():
            incidents = lifecycle.raise_signals(
                self._book.latest.values(), scope, own, now, self.config.alerts
            )
            new = [each for each in incidents if each.id not in self._book.latest]
            for each in incidents:
                if each not in new:
                    self._book.put(each.id, each)
            for each in new:
                # What came and went within one batch is stored as resolved, and wakes nobody.
                if all(signal.ended_at for signal in each.moved):
                    sources = [signal.source for signal in each.moved]
                    each = lifecycle.follow(each, own, sources, now, self.config.alerts)
                await self._book.add(each.id, await illustrate(self._store, each, self.config.drift))
                log.warning("incident_opened", incident=each.id, severity=each.severity, title=each.title)

    def _follow(self, signals: Mapping[Scope, list[Signal]], watches: Collection[str], now: datetime) -> None:
        for each in [each for each in self._book.latest.values() if each.open]:
            each = lifecycle.follow(each, signals.get(each.scope, []), watches, now, self.config.alerts)
            self._book.put(each.id, each)
            if not each.open:
                log.info("incident_resolved", incident=each.id)

    def _firing(self, scope: Scope) -> list[Signal]:
        incidents = (each for each in self._book.latest.values() if each.open and each.scope == scope)
        return [signal for each in incidents for signal in each.moved if not signal.ended_at]

    async def _amend(self, incident: Incident, now: datetime) -> Incident:
        incident = lifecycle.restated(incident, now)
        self._book.put(incident.id, incident)
        await self._book.flush()
        return incident

    async def _load(self) -> None:
        # In this order, or a round of deliveries in between would take every open incident for news.
        await self.courier.book.load()
        await self._book.load()

    async def _flush(self) -> None:
        await self._book.flush()
        await self.courier.book.flush()
