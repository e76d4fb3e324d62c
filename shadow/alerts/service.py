"""The server's alerting: it runs the checks, keeps the incidents and notifies the receivers."""

import asyncio
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import fields, replace
from datetime import UTC, datetime, timedelta

import structlog

from shadow.alerts import health, lifecycle, receivers, rules
from shadow.alerts.baselines import Baselines, MetricBaseline
from shadow.alerts.cached_journal import CachedJournal
from shadow.alerts.examples import illustrate
from shadow.alerts.forecast import detection_forecast
from shadow.alerts.incident import (
    INCIDENTS,
    Acknowledgement,
    Incident,
    LiveIncident,
    Scope,
    Signal,
    SignalKey,
    Silence,
)
from shadow.alerts.monitors import DriftMonitors
from shadow.alerts.notifier import Notifier
from shadow.config import Config
from shadow.config.alerts import Severity
from shadow.core.errors import Conflict, NotFound
from shadow.gate import watermark
from shadow.gate.gates import Gates
from shadow.storage.comparisons import Comparison
from stats.store import Store, StoreError

log = structlog.get_logger()

_PRODUCTION, _PIPELINE = Scope("production"), Scope("pipeline")
# How long paging waits for a store that hangs.
_WRITE_SECONDS = 2
# Limits are checked less often than drift, because they span minutes and take most of a check's queries.
_CHECKS_PER_LIMIT_CHECK = 3


class AlertService:
    """Keeps the incidents up to date. The server calls `check`, `notify` and `ping` periodically."""

    def __init__(self, store: Store, gates: Gates, config: Config) -> None:
        self.config = config
        self.dimensions: tuple[str, ...] = ()
        self.notifier = Notifier(store)
        self._store = store
        self._gates = gates
        self._monitors = DriftMonitors(store)
        self._incidents = CachedJournal(store, INCIDENTS)
        # When checks last began to succeed, and when the pending one was due.
        self._checks_succeeding_since: datetime | None = None
        self._check_pending_since: datetime | None = None
        self._check_finished_at: datetime | None = None
        self._pinged_at: datetime | None = None
        self._limits_checked_at: datetime | None = None
        self._lag = 0.0
        self._breaches: dict[Scope, list[Signal]] = {}
        self._recoveries: dict[SignalKey, str] = {}

    async def incidents(self) -> list[LiveIncident]:
        """Lists every incident, newest first."""
        await self._load()
        incidents = map(self._live, self._incidents.latest.values())
        return sorted(incidents, key=lambda incident: incident.fired_at, reverse=True)

    async def incident(self, incident_id: str) -> LiveIncident:
        """Returns the incident with this id. Raises NotFound."""
        return self._live(await self._stored(incident_id))

    async def acknowledge(self, incident_id: str, by: str) -> LiveIncident:
        """Records who first acknowledged an incident. Raises Conflict if it is already resolved."""
        incident, now = await self._stored(incident_id), datetime.now(UTC)
        if not incident.open:
            raise Conflict(f"Incident {incident_id} is already resolved.")
        await self._amend(
            [replace(incident, acknowledged=incident.acknowledged or Acknowledgement(by, now))], now
        )
        return await self.incident(incident_id)

    async def silence(self, incident_id: str, by: str, seconds: float) -> LiveIncident:
        """Silences an incident. Silencing a resolved one keeps it from paging if it comes back."""
        incident, now = await self._stored(incident_id), datetime.now(UTC)
        silence = Silence(by, now, now + timedelta(seconds=seconds))
        await self._amend([replace(incident, silenced=silence)], now)
        return await self.incident(incident_id)

    async def unsilence(self, incident_id: str, by: str) -> LiveIncident:
        """Ends an incident's silence now. Raises Conflict if it has none."""
        incident, now = await self._stored(incident_id), datetime.now(UTC)
        if incident.silenced is None or incident.silenced.until <= now:
            raise Conflict(f"Incident {incident_id} is not silenced.")
        await self._amend(lifecycle.lifted(self._incidents.latest.values(), incident, by, now), now)
        return await self.incident(incident_id)

    async def test(self, by: str, severity: Severity) -> tuple[Incident, dict[str, str | None]]:
        """Opens a real incident that resolves by itself, and returns it with each receiver's outcome.

        Raises Conflict if no receiver takes this severity.
        """
        settings, now = self.config.alerts, datetime.now(UTC)
        if not any(lifecycle.at_least(severity, receiver.min_severity) for receiver in settings.receivers):
            raise Conflict(f"No receiver takes a page of severity {severity}. Add [[alerts.receivers]].")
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
        """Reports production's baselines, and how soon each of the `drops` would page."""
        record, settings = await self._monitors.record(), self.config.drift
        metrics: list[MetricBaseline] = []
        for monitor in await self._monitors.production_monitors(record):
            metrics += detection_forecast(monitor.watch, settings, drops or {}, self._lag)
        return Baselines(
            settings.warm_up_units, settings.false_pages_per_month, tuple(metrics), tuple(record)
        )

    async def replace_baselines(self, by: str, reason: str) -> Baselines:
        """Discards production's baselines and begins a new warm-up."""
        await self._monitors.replace(by, reason, datetime.now(UTC))
        return await self.baselines()

    async def check(self, now: datetime) -> None:
        """Runs the drift detectors once and, when they are due, checks the limits. Raises StoreError."""
        self._check_pending_since = self._check_pending_since or now
        self._checks_succeeding_since = awake = self._checks_succeeding_since or now
        config, store = self.config, self._store
        await self._load()
        mark = await watermark.read(store, config.server.proxy_expiry, now)
        self._lag = max((now - mark.at).total_seconds(), 0) if mark.clock else 0
        comparisons = list(filter(None, (await self._gates.current()).values()))
        monitors = await self._monitors.advance(config, self.dimensions, comparisons, mark.at, now)

        pause = timedelta(seconds=_CHECKS_PER_LIMIT_CHECK * config.server.interval)
        if not self._limits_checked_at or now - self._limits_checked_at >= pause:
            self._breaches = await self._check_limits(comparisons, mark, now, awake)
            self._limits_checked_at = now
        signals = dict(self._breaches)
        self._recoveries = {}
        for monitor in monitors:
            self._recoveries |= monitor.recoveries
            signals[monitor.scope] = [*signals.get(monitor.scope, []), *monitor.signals]

        await self._raise_signals(signals, now)
        self._update_open_incidents(signals, [monitor.subject for monitor in monitors], now)
        await self._flush()
        self._check_pending_since, self._check_finished_at = None, now

    async def notify(self, now: datetime) -> None:
        """Delivers the pages that are due, and opens an incident if no check has finished for too long.

        It works while the store is down.
        """
        settings = self.config.alerts
        if (
            self._check_pending_since
            and (now - self._check_pending_since).total_seconds() > settings.pipeline.store
        ):
            self._checks_succeeding_since = None
            signal = health.blindness(self._check_pending_since, now)
            for incident in lifecycle.raise_signals(
                self._incidents.latest.values(), _PIPELINE, [signal], now, settings
            ):
                self._incidents.put(incident.id, lifecycle.restated(incident, now))
        await self.notifier.deliver(self._incidents, self.config, now)
        with suppress(StoreError, TimeoutError):
            async with asyncio.timeout(_WRITE_SECONDS):
                await self._flush()

    async def ping(self, now: datetime) -> None:
        """Pings the dead man's switch, if a check has finished since the last ping and no page is stuck."""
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
        """Writes what is still unsaved, unless the store fails or hangs."""
        with suppress(StoreError, TimeoutError):
            async with asyncio.timeout(_WRITE_SECONDS):
                await asyncio.gather(self._flush(), self._monitors.checkpoint())

    async def _check_limits(
        self, comparisons: Iterable[Comparison], mark: watermark.Watermark, now: datetime, awake: datetime
    ) -> dict[Scope, list[Signal]]:
        store, settings = self._store, self.config.alerts
        broken = [signal.source for signal in self._firing(_PRODUCTION)]
        faulty = self._firing(_PIPELINE)
        breaches = {
            _PRODUCTION: await rules.broken(store, settings.rules, mark.at, broken),
            _PIPELINE: await health.faults(store, self.config, mark, now, awake, faulty),
        }
        for comparison in comparisons:
            scope = Scope("candidate", comparison.candidate, comparison.id)
            breaches[scope] = await health.candidate_faults(store, comparison, settings.pipeline, now)
        return breaches

    async def _raise_signals(self, signals: Mapping[Scope, list[Signal]], now: datetime) -> None:
        """Puts each signal in an incident, and stores the new incidents with their examples."""
        for scope, scope_signals in signals.items():
            incidents = lifecycle.raise_signals(
                self._incidents.latest.values(), scope, scope_signals, now, self.config.alerts
            )
            new = [incident for incident in incidents if incident.id not in self._incidents.latest]
            for incident in incidents:
                if incident not in new:
                    self._incidents.put(incident.id, incident)
            for incident in new:
                # An incident that began and ended within one batch is stored as resolved, and pages nobody.
                if all(signal.ended_at for signal in incident.moved):
                    sources = [signal.source for signal in incident.moved]
                    incident = lifecycle.follow(incident, scope_signals, sources, now, self.config.alerts)
                await self._incidents.add(
                    incident.id, await illustrate(self._store, incident, self.config.drift)
                )
                log.warning(
                    "incident_opened", incident=incident.id, severity=incident.severity, title=incident.title
                )

    def _update_open_incidents(
        self, signals: Mapping[Scope, list[Signal]], watches: Collection[str], now: datetime
    ) -> None:
        for incident in self._open_incidents():
            incident = lifecycle.follow(
                incident, signals.get(incident.scope, []), watches, now, self.config.alerts
            )
            self._incidents.put(incident.id, incident)
            if not incident.open:
                log.info("incident_resolved", incident=incident.id)

    def _open_incidents(self) -> list[Incident]:
        return [incident for incident in self._incidents.latest.values() if incident.open]

    def _firing(self, scope: Scope) -> list[Signal]:
        firing = []
        for incident in self._open_incidents():
            if incident.scope == scope:
                firing += [signal for signal in incident.moved if not signal.ended_at]
        return firing

    async def _stored(self, incident_id: str) -> Incident:
        await self._load()
        if incident_id not in self._incidents.latest:
            raise NotFound(f"No incident has the id {incident_id}. `shadow alerts` lists them.")
        return self._incidents.latest[incident_id]

    def _live(self, stored: Incident) -> LiveIncident:
        settings, now = self.config.alerts, datetime.now(UTC)
        incident = lifecycle.restated(stored, now)
        recovery = lifecycle.recovery(incident, self._recoveries, settings)
        return LiveIncident(
            **{field.name: getattr(incident, field.name) for field in fields(incident)},
            undelivered=tuple(self.notifier.undelivered(incident, settings.receivers, now)),
            receivers=tuple(self.notifier.outcomes(incident, settings.receivers)),
            recovery=tuple(recovery),
            recovering=len(recovery) == len(incident.moved),
        )

    async def _amend(self, incidents: Iterable[Incident], now: datetime) -> None:
        for incident in incidents:
            self._incidents.put(incident.id, lifecycle.restated(incident, now))
        await self._incidents.flush()

    async def _load(self) -> None:
        # Deliveries load first, or a round of them in between would page every open incident again.
        await self.notifier.deliveries.load()
        await self._incidents.load()

    async def _flush(self) -> None:
        await self._incidents.flush()
        await self.notifier.deliveries.flush()
