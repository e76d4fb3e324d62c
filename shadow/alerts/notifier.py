"""Sends each incident's current state to each receiver, and retries until the receiver has it."""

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
from shadow.alerts.incident import FailedDelivery, Incident, State
from shadow.alerts.lifecycle import at_least
from shadow.alerts.payloads import ALERTMANAGER_RESEND, Notification
from shadow.config import Config
from shadow.config.alerts import Receiver
from shadow.storage.events import Journal
from stats.store import Store, StoreError

log = structlog.get_logger()

_LONGEST_PAUSE = 60
# An incident that ended before it reached a receiver is still sent for this long.
_LATE_DELIVERY_WINDOW = timedelta(hours=1)
_EXCERPT_SECONDS = 3


@dataclass(frozen=True, slots=True)
class Delivery:
    """The state of an incident, as one receiver was last given it."""

    state: State
    silenced_until: datetime | None = None

    @classmethod
    def of(cls, incident: Incident) -> "Delivery":
        if incident.state == "silenced" and incident.silenced:
            return cls(incident.state, incident.silenced.until)
        return cls(incident.state)

    def is_cut_short(self, incident: Incident) -> bool:
        """Returns whether the receiver was given a silence that ends later than the incident's does."""
        return bool(
            self.silenced_until and incident.silenced and incident.silenced.until < self.silenced_until
        )


@dataclass(frozen=True, slots=True)
class _Failure:
    cause: str
    attempts: int
    retry_at: datetime


class Notifier:
    """The sender of pages, which delivers each one at least once.

    A crash between sending a page and recording it repeats the page, under the same id.
    """

    def __init__(self, store: Store) -> None:
        self.deliveries = CachedJournal(store, Journal("delivery", Delivery))
        # How many attempts have failed for each receiver since this process began.
        self.failed: Counter[str] = Counter()
        self._store = store
        self._failures: dict[str, _Failure] = {}
        self._sent_at: dict[str, datetime] = {}
        self._delivering = asyncio.Lock()

    async def deliver(self, incidents: CachedJournal[Incident], config: Config, now: datetime) -> None:
        """Makes one attempt at every delivery that is due. It first waits for any round under way."""
        async with self._delivering:
            updates = []
            for incident in incidents.latest.values():
                for receiver in config.alerts.receivers:
                    if self._is_due(incident, receiver, now):
                        updates.append(self._update(incident, receiver, config, now))
            await asyncio.gather(*updates)

    def outcomes(self, incident: Incident, among: Iterable[Receiver]) -> dict[str, str | None]:
        """Returns, for each receiver that takes the incident, why its last attempt failed, or None."""
        causes = {}
        for receiver in among:
            if at_least(incident.severity, receiver.min_severity):
                failure = self._failures.get(_subject(incident, receiver))
                causes[receiver.name] = failure.cause if failure else None
        return causes

    def undelivered(
        self, incident: Incident, among: Iterable[Receiver], now: datetime
    ) -> list[FailedDelivery]:
        """Lists the receivers whose last attempt at the incident failed."""
        failed = []
        for receiver in among:
            if failure := self._failures.get(_subject(incident, receiver)):
                retry_at = failure.retry_at if self._is_owed(incident, receiver, now) else None
                resumes_at = None if retry_at else _end_of_silence(incident)
                failed.append(
                    FailedDelivery(receiver.name, failure.cause, failure.attempts, retry_at, resumes_at)
                )
        return failed

    def _is_due(self, incident: Incident, receiver: Receiver, now: datetime) -> bool:
        failure = self._failures.get(_subject(incident, receiver))
        return not (failure and now < failure.retry_at) and self._is_owed(incident, receiver, now)

    def _is_owed(self, incident: Incident, receiver: Receiver, now: datetime) -> bool:
        subject = _subject(incident, receiver)
        delivered = self.deliveries.latest.get(subject)
        if delivered is None:
            ended = incident.resolved_at or now
            muted = incident.silenced and ended < incident.silenced.until
            return (
                at_least(incident.severity, receiver.min_severity)
                and not muted
                and now - ended < _LATE_DELIVERY_WINDOW
            )
        if receiver.kind == "alertmanager" and incident.open:
            sent_at = self._sent_at.get(subject)
            if not sent_at or (now - sent_at).total_seconds() >= ALERTMANAGER_RESEND:
                return True
        return delivered != Delivery.of(incident)

    async def _update(self, incident: Incident, receiver: Receiver, config: Config, now: datetime) -> None:
        subject, delivery = _subject(incident, receiver), Delivery.of(incident)
        delivered = self.deliveries.latest.get(subject)
        # Other kinds of receiver page on every message, so they are not sent acknowledgements or silences.
        if incident.state in ("firing", "resolved") or receiver.kind in ("pagerduty", "alertmanager"):
            page = Notification(incident, config.server.url, await self._excerpts(incident, receiver))
            about = {"incident": incident.id, "state": incident.state, "receiver": receiver.name}
            try:
                if delivered and delivered.is_cut_short(incident):
                    await receivers.end_silence(receiver, incident)
                await receivers.send(receiver, page, again=delivered == delivery)
            except receivers.Undelivered as error:
                attempts = self._failures[subject].attempts + 1 if subject in self._failures else 1
                pause = timedelta(seconds=min(2 ** (attempts - 1), _LONGEST_PAUSE))
                self._failures[subject] = _Failure(str(error), attempts, now + pause)
                self.failed[receiver.name] += 1
                log.warning("delivery_failed", **about, error=str(error), attempts=attempts)
                return
            if delivered != delivery:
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


def _end_of_silence(incident: Incident) -> datetime | None:
    """Returns when a silenced incident pages again, which an acknowledged one never does."""
    if incident.state == "silenced" and incident.silenced and not incident.acknowledged:
        return incident.silenced.until
    return None


def _subject(incident: Incident, receiver: Receiver) -> str:
    return f"{incident.id}:{receiver.name}"
