"""The server's alerts: look for trouble, keep incidents, and get them to people."""

import asyncio
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import structlog

from shadow.alerts import health, lifecycle, receivers, rules
from shadow.alerts.baselines import Baselines
from shadow.alerts.cached_journal import CachedJournal
from shadow.alerts.examples import illustrate
from shadow.alerts.forecast import detection_forecast
from shadow.alerts.incident import INCIDENTS, Acknowledgement, Incident, Scope, Signal, Silence
from shadow.alerts.monitors import DriftMonitors
from shadow.alerts.notifier import Notifier
from shadow.config import Config
from shadow.config.alerts import Severity
from shadow.core.errors import Refusal
from shadow.gate import watermark
from shadow.gate.gates import Gates
from shadow.storage.comparisons import Comparison
from stats.store.client import Store
from stats.store.engine import StoreError

log = structlog.get_logger()

_PRODUCTION, _PIPELINE = Scope("production"), Scope("pipeline")
# How long paging waits for a store that hangs.
_WRITE_SECONDS = 2
# Limits span minutes, and take most of a look's queries.
_CHECKS_PER_LIMIT_CHECK = 3


class AlertService:
    def __init__(self, store: Store, gates: Gates, config: Config) -> None:
        self.config = config
        self.dimensions: tuple[str, ...] = ()
        self.notifier = Notifier(store)
        self._store = store
        self._gates = gates
        self._monitors = DriftMonitors(store)
        self._incidents = CachedJournal(store, INCIDENTS)
        # Since when looks have been finishing, and since when one has been owed.
        self._checks_succeeding_since: datetime | None = None
        self._check_pending_since: datetime | None = None
        self._check_finished_at: datetime | None = None
        self._pinged_at: datetime | None = None
        self._limits_checked_at: datetime | None = None
        self._lag = 0.0
        self._breaches: dict[Scope, list[Signal]] = {}

    async def incidents(self) -> list[Incident]:
        """Newest first."""
        await self._load()
        now = datetime.now(UTC)
        incidents = [lifecycle.restated(each, now) for each in self._incidents.latest.values()]
        return sorted(incidents, key=lambda each: each.fired_at, reverse=True)

    async def incident(self, incident_id: str) -> Incident:
        await self._load()
        if incident_id not in self._incidents.latest:
            raise Refusal(404, f"No incident has the id {incident_id}. `shadow alerts` lists them.")
        return lifecycle.restated(self._incidents.latest[incident_id], datetime.now(UTC))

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
        await self._incidents.add(incident.id, incident)
        await self.notifier.deliver(self._incidents, self.config, now)
        await self._flush()
        return incident, self.notifier.outcomes(incident, settings.receivers)

    async def baselines(self, drops: Mapping[str, float] | None = None) -> Baselines:
        record, settings = await self._monitors.record(), self.config.drift
        monitors = await self._monitors.own(record)
        metrics = tuple(
            each
            for own in monitors
            for each in detection_forecast(own.watch, settings, drops or {}, self._lag)
        )
        return Baselines(settings.warm_up_units, settings.false_pages_per_month, metrics, tuple(record))

    async def replace_baselines(self, by: str, reason: str) -> Baselines:
        await self._monitors.replace(by, reason, datetime.now(UTC))
        return await self.baselines()

    async def check(self, now: datetime) -> None:
        """One round of the detectors and, when they are due, the limits. Raises StoreError."""
        self._check_pending_since = self._check_pending_since or now
        self._checks_succeeding_since = awake = self._checks_succeeding_since or now
        config, store = self.config, self._store
        await self._load()
        mark = await watermark.read(store, config.server.proxy_expiry, now)
        self._lag = max((now - mark.at).total_seconds(), 0) if mark.clock else 0
        comparisons = [each for each in (await self._gates.current()).values() if each]
        monitors = await self._monitors.advance(config, self.dimensions, comparisons, mark.at, now)

        pause = timedelta(seconds=_CHECKS_PER_LIMIT_CHECK * config.server.interval)
        if not self._limits_checked_at or now - self._limits_checked_at >= pause:
            self._breaches = await self._check_limits(comparisons, mark, now, awake)
            self._limits_checked_at = now
        signals = dict(self._breaches)
        for monitor in monitors:
            signals[monitor.scope] = [*signals.get(monitor.scope, []), *monitor.signals]

        await self._raise(signals, now)
        self._follow(signals, [monitor.subject for monitor in monitors], now)
        await self._flush()
        self._check_pending_since, self._check_finished_at = None, now

    async def notify(self, now: datetime) -> None:
        """One round of deliveries. It needs no store, and pages when `look` has long been getting nowhere."""
        settings = self.config.alerts
        if (
            self._check_pending_since
            and (now - self._check_pending_since).total_seconds() > settings.pipeline.store
        ):
            self._checks_succeeding_since = None
            signal = health.blindness(self._check_pending_since, now)
            for each in lifecycle.raise_signals(
                self._incidents.latest.values(), _PIPELINE, [signal], now, settings
            ):
                self._incidents.put(each.id, lifecycle.restated(each, now))
        await self.notifier.deliver(self._incidents, self.config, now)
        with suppress(StoreError, TimeoutError):
            async with asyncio.timeout(_WRITE_SECONDS):
                await self._flush()

    async def ping(self, now: datetime) -> None:
        """Tell the dead man's switch that all is well: a look has finished, and no page is stuck."""
        settings, last = self.config.alerts, self._pinged_at
        if not settings.dead_man or not self._check_finished_at:
            return
        if last and (
            self._check_finished_at <= last or (now - last).total_seconds() < settings.dead_man.interval
        ):
            return
        for incident in self._incidents.latest.values():
            failures = incident.state == "firing" and self.notifier.outcomes(incident, settings.receivers)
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
                await asyncio.gather(self._flush(), self._monitors.checkpoint())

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
                self._incidents.latest.values(), scope, own, now, self.config.alerts
            )
            new = [each for each in incidents if each.id not in self._incidents.latest]
            for each in incidents:
                if each not in new:
                    self._incidents.put(each.id, each)
            for each in new:
                # What came and went within one batch is stored as resolved, and wakes nobody.
                if all(signal.ended_at for signal in each.moved):
                    sources = [signal.source for signal in each.moved]
                    each = lifecycle.follow(each, own, sources, now, self.config.alerts)
                await self._incidents.add(each.id, await illustrate(self._store, each, self.config.drift))
                log.warning("incident_opened", incident=each.id, severity=each.severity, title=each.title)

    def _follow(self, signals: Mapping[Scope, list[Signal]], watches: Collection[str], now: datetime) -> None:
        for each in [each for each in self._incidents.latest.values() if each.open]:
            each = lifecycle.follow(each, signals.get(each.scope, []), watches, now, self.config.alerts)
            self._incidents.put(each.id, each)
            if not each.open:
                log.info("incident_resolved", incident=each.id)

    def _firing(self, scope: Scope) -> list[Signal]:
        incidents = (each for each in self._incidents.latest.values() if each.open and each.scope == scope)
        return [signal for each in incidents for signal in each.moved if not signal.ended_at]

    async def _amend(self, incident: Incident, now: datetime) -> Incident:
        incident = lifecycle.restated(incident, now)
        self._incidents.put(incident.id, incident)
        await self._incidents.flush()
        return incident

    async def _load(self) -> None:
        # In this order, or a round of deliveries in between would take every open incident for news.
        await self.notifier.deliveries.load()
        await self._incidents.load()

    async def _flush(self) -> None:
        await self._incidents.flush()
        await self.notifier.deliveries.flush()
