"""Finds how many requests at once a candidate can take, so that our backlog is never its fault.

A request is *exposed* if it ran beside more requests than the candidate has been seen to cope with. If an
exposed request fails, the limit falls and the request is sent again. Every other failure counts. Few requests
are ever exposed, so a candidate that fails at random cannot hide behind this.

Requests also pile up when a candidate hangs. That load is its own doing, so it excuses no timeout.
"""

import asyncio
import math
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

_FIRST_LIMIT = 8
_FEWEST_TO_JUDGE = 4
# It takes this many answers under a trusted load to tell a slow candidate from one that is queueing.
_FEWEST_USUAL = 2
# A request is overdue once it has taken this many times as long as expected.
_OVERDUE = 2
# Latency that rises by this much under load means that requests are queueing.
_SLOWDOWN, _LEAST_DELAY = 1.25, 0.01
# This many failures in a row mean that the candidate's capacity has shrunk.
_BURST = 3
# After a setback, how many times the limit must be answered before a higher one is tried.
_SHORTEST_REST, _LONGEST_REST = 4, 40


@dataclass(eq=False, slots=True)
class Turn:
    """One request's time in flight."""

    # In seconds from its start, and then on the monotonic clock.
    due_after: float = math.inf
    due_at: float = math.inf
    most_at_once: int = 0
    # The same, counting only requests that were not overdue, and only until this one was.
    most_on_time: int = 0
    exposed: bool = False


@dataclass(slots=True)
class _Latencies:
    """The candidate's and production's total latency on the same requests."""

    count: int = 0
    candidate: float = 0.0
    production: float = 0.0

    def add(self, candidate: float, production: float) -> None:
        self.count += 1
        self.candidate += candidate
        self.production += production

    def is_slower_than(self, usual: "_Latencies") -> bool:
        """A candidate that is as quick as production is never slow, and nothing else is known at first."""
        expected = self.count * usual.expected(self.production / self.count)
        return self.candidate > _SLOWDOWN * expected + _LEAST_DELAY * self.count

    def expected(self, production: float) -> float:
        """Predicts the candidate's latency from production's. It may be slower by a factor or by a delay."""
        if not self.production:
            return production
        ratio, delay = self.candidate / self.production, (self.candidate - self.production) / self.count
        return max(production, ratio * production, production + delay)


class Pacer:
    def __init__(self) -> None:
        self.limit = _FIRST_LIMIT
        self._trusted = 1
        self._growth = 2.0
        self._rest = _SHORTEST_REST
        self._answers_until_trial = 0
        self._failures_in_a_row = 0
        self._usual, self._on_trial = _Latencies(), _Latencies()
        self._level_on_trial = 0
        self._trial_awaits_usual = False
        self._running: set[Turn] = set()
        self._waiting: deque[tuple[Turn, asyncio.Future[None]]] = deque()

    @asynccontextmanager
    async def turn(self, production_latency: float | None) -> AsyncIterator[Turn]:
        """Waits for room under the limit, in order of arrival."""
        turn, admitted = Turn(), asyncio.get_running_loop().create_future()
        if production_latency and self._usual.count:
            turn.due_after = _OVERDUE * self._usual.expected(production_latency) + _LEAST_DELAY
        self._waiting.append((turn, admitted))
        try:
            self._admit()
            await admitted
            yield turn
        finally:
            self._running.discard(turn)
            self._admit()

    def failed(self, turn: Turn, *, timed_out: bool) -> bool:
        """Notes a failure that overload could have caused. Returns whether it is excused."""
        self._failures_in_a_row += 1
        load = turn.most_on_time if timed_out else turn.most_at_once
        if self._failures_in_a_row >= _BURST and load > 1:
            self._trusted, turn.exposed = 1, True
        elif load < turn.most_at_once and load <= self._trusted:
            turn.exposed = False
        if turn.exposed:
            self._rest = _LONGEST_REST
            self._step_back(turn.most_at_once)
        return turn.exposed

    def answered(self, turn: Turn, latency: float, production_latency: float) -> None:
        self._failures_in_a_row = 0
        if not turn.exposed:
            self._usual.add(latency, production_latency)
            self._answers_until_trial -= 1
            if self._trial_awaits_usual:
                if self._usual.count >= _FEWEST_USUAL:
                    self._trial_awaits_usual, self.limit = False, self._level_on_trial
                    self._end_trial()
            elif self._answers_until_trial <= 0:
                self.limit = max(self.limit, math.ceil(self._growth * self._trusted))
        elif self._trusted < turn.most_at_once <= self.limit:
            self._on_trial.add(latency, production_latency)
            self._level_on_trial = max(self._level_on_trial, turn.most_at_once)
            if self._on_trial.count >= max(self._level_on_trial, _FEWEST_TO_JUDGE):
                self._end_trial()

    def _end_trial(self) -> None:
        level = self._level_on_trial
        if self._on_trial.is_slower_than(self._usual):
            if self._usual.count < _FEWEST_USUAL:
                self._trial_awaits_usual, self.limit = True, self._trusted
            else:
                self._step_back(level)
            return
        self._trusted = level
        self.limit = max(self.limit, math.ceil(self._growth * level))
        self._on_trial, self._level_on_trial = _Latencies(), 0

    def _step_back(self, too_many: int) -> None:
        if self._trusted > 1 and self.limit > self._trusted:
            self._growth, self._rest = 1.5, min(2 * self._rest, _LONGEST_REST)
        self.limit = min(self.limit, max(self._trusted, too_many // 2))
        self._answers_until_trial = self._rest * self._trusted
        self._trial_awaits_usual = False
        self._on_trial, self._level_on_trial = _Latencies(), 0

    def _admit(self) -> None:
        now = time.monotonic()
        while self._waiting and len(self._running) < self.limit:
            turn, admitted = self._waiting.popleft()
            if not admitted.cancelled():
                turn.due_at = now + turn.due_after
                self._running.add(turn)
                admitted.set_result(None)
        at_once = len(self._running)
        for turn in self._running:
            if at_once > turn.most_at_once:
                turn.most_at_once = at_once
                turn.exposed = at_once > self._trusted
        on_time = [turn for turn in self._running if now < turn.due_at]
        for turn in on_time:
            turn.most_on_time = max(turn.most_on_time, len(on_time))
