"""Brings what each receiver was last told in line with each incident, and keeps trying until it is."""

import asyncio
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta

import structlog

from shadow.alerts import receivers
from shadow.alerts.cached_journal import CachedJournal
from shadow.alerts.examples import excerpts
from shadow.alerts.incident import Incident, State
from shadow.alerts.lifecycle import at_least
from shadow.alerts.payloads import ALERTMANAGER_RESEND, Notification
from shadow.config import Config
from shadow.config.alerts import Receiver
from shadow.storage.events import Journal
from stats.store import Store, StoreError

log = structlog.get_logger()

_LONGEST_PAUSE = 60
# For so long, an incident that ended before a receiver heard of it is still news.
_NEWS = timedelta(hours=1)
_EXCERPT_SECONDS = 3


@dataclass(frozen=True, slots=True)
class Delivery:
    state: State
    silenced_until: datetime | None = None

    @classmethod
    def of(cls, incident: Incident) -> "Delivery":
        silence = incident.silenced if incident.state == "silenced" else None
        return cls(incident.state, silence.until if silence else None)


@dataclass(frozen=True, slots=True)
class _Failure:
    cause: str
    attempts: int
    retry_at: datetime


class Notifier:
    """At least once: a crash between a page and its record repeats the page, under the same id."""

    def __init__(self, store: Store) -> None:
        self.deliveries = CachedJournal(store, Journal("delivery", Delivery))
        # By receiver, since this process began.
        self.failed: Counter[str] = Counter()
        self._store = store
        self._failures: dict[str, _Failure] = {}
        self._sent_at: dict[str, datetime] = {}
        self._delivering = asyncio.Lock()

    async def deliver(self, incidents: CachedJournal[Incident], config: Config, now: datetime) -> None:
        async with self._delivering:
            await asyncio.gather(
                *(
                    self._update(incident, receiver, config, now)
                    for incident in incidents.latest.values()
                    for receiver in config.alerts.receivers
                    if self._is_due(incident, receiver, now)
                )
            )

    def outcomes(self, incident: Incident, among: Iterable[Receiver]) -> dict[str, str | None]:
        """For each receiver that takes it: why its last attempt failed, or None."""
        failures = {
            each.name: self._failures.get(_subject(incident, each))
            for each in among
            if at_least(incident.severity, each.min_severity)
        }
        return {name: failure.cause if failure else None for name, failure in failures.items()}

    def _is_due(self, incident: Incident, receiver: Receiver, now: datetime) -> bool:
        subject = _subject(incident, receiver)
        told, failure = self.deliveries.latest.get(subject), self._failures.get(subject)
        if failure and now < failure.retry_at:
            return False
        if told is None:
            ended = incident.resolved_at or now
            muted = incident.silenced and ended < incident.silenced.until
            return at_least(incident.severity, receiver.min_severity) and not muted and now - ended < _NEWS
        if receiver.kind == "alertmanager" and incident.open:
            sent_at = self._sent_at.get(subject)
            if not sent_at or (now - sent_at).total_seconds() >= ALERTMANAGER_RESEND:
                return True
        return told != Delivery.of(incident)

    async def _update(self, incident: Incident, receiver: Receiver, config: Config, now: datetime) -> None:
        subject, delivery = _subject(incident, receiver), Delivery.of(incident)
        told = self.deliveries.latest.get(subject)
        # To the other kinds every message is a page, and whoever acknowledges or silences wants no more.
        if incident.state in ("firing", "resolved") or receiver.kind in ("pagerduty", "alertmanager"):
            page = Notification(incident, config.server.url, await self._excerpts(incident, receiver))
            about = {"incident": incident.id, "state": incident.state, "receiver": receiver.name}
            try:
                await receivers.send(receiver, page, again=told == delivery)
            except receivers.Undelivered as error:
                attempts = self._failures[subject].attempts + 1 if subject in self._failures else 1
                pause = timedelta(seconds=min(2 ** (attempts - 1), _LONGEST_PAUSE))
                self._failures[subject] = _Failure(str(error), attempts, now + pause)
                self.failed[receiver.name] += 1
                log.warning("delivery_failed", **about, error=str(error), attempts=attempts)
                return
            if told != delivery:
                log.info("delivered", **about)
        self._failures.pop(subject, None)
        self._sent_at[subject] = now
        self.deliveries.put(subject, delivery)

    async def _excerpts(self, incident: Incident, receiver: Receiver) -> dict[str, str]:
        if receiver.include_text:
            with suppress(StoreError, TimeoutError):
                async with asyncio.timeout(_EXCERPT_SECONDS):
                    return await excerpts(self._store, incident)
        return {}


def _subject(incident: Incident, receiver: Receiver) -> str:
    return f"{incident.id}:{receiver.name}"
