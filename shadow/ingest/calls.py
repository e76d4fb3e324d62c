"""Gives each reported call to the intake, once."""

import time
from dataclasses import replace

import structlog

from sampler import Drop, Intake, Sample
from shadow.config.ingest import IngestSettings
from shadow.core.skips import Skip, SkipReason
from shadow.ingest.recent import RecentNames
from shadow.ingest.records import Call, Counts

log = structlog.get_logger()

_TOO_OLD = "a call ended over ingest.max_age ago. Check its sender's clock, or use `shadow replay`."


class Calls:
    """The way from every endpoint to the intake. An evaluator catches the repeats that this has forgotten."""

    def __init__(self, intake: Intake, settings: IngestSettings) -> None:
        self._intake = intake
        self.settings = settings
        self._taken = RecentNames()
        self._logged = RecentNames(100)

    def take(self, reported: Call | Counts) -> Skip | None:
        """Counts a call, and queues it if it is sampled. Returns what was wrong with it, if anything."""
        if reported.name is not None and not self._taken.add(reported.name):
            return None
        if isinstance(reported, Counts):
            self._intake.add_counts(reported.seen, reported.dropped)
            return None
        return self._take_call(reported)

    def warn_once(self, event: str, message: str) -> None:
        """Logs a problem the first time, since most senders never show our reply to anyone."""
        if self._logged.add(message):
            log.warning(event, error=message)

    def _take_call(self, call: Call) -> Skip | None:
        outcome = call.outcome
        if self._is_never_sampled(call):
            self._intake.pass_over()
            return None
        if isinstance(outcome, Sample) and self._is_too_old(outcome):
            outcome = Skip(SkipReason.TOO_OLD, _TOO_OLD)
        if isinstance(outcome, Sample):
            sample = replace(outcome, repeats_within=self.settings.max_age)
            self._intake.offer(sample, trace=call.trace, is_sampled=call.is_sampled)
            return None
        if isinstance(outcome, Drop):
            self._intake.lose(outcome, call.name, trace=call.trace)
            return None
        self._intake.lose(outcome.reason, call.name, trace=call.trace, is_sampled=call.is_sampled)
        self.warn_once("not_sampled", outcome.message)
        return outcome

    def _is_never_sampled(self, call: Call) -> bool:
        if call.is_sampled:
            return False
        if isinstance(call.outcome, Skip) and call.outcome.reason is SkipReason.OTHER_CALL:
            return True
        return call.route is not None and not self._intake.covers(*call.route)

    def _is_too_old(self, sample: Sample) -> bool:
        return time.time() - (sample.captured_at + sample.response.latency) > self.settings.max_age
