"""What is the same for every candidate that is sent requests: replay rules, pacing and retries."""

import asyncio
import random
import time
from abc import ABC, abstractmethod
from collections import deque
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from typing import Self

from aiolimiter import AsyncLimiter

from judges import Answer, Step
from sampler import Ending, Request, Response
from shadow.candidates.blame import BODY_CREDENTIAL, Blame, may_be_overload, production_skip
from shadow.candidates.case import Case
from shadow.candidates.clearance import Clearance
from shadow.candidates.pacing import Pacer, Turn
from shadow.candidates.replay_rules import make_safe
from shadow.config.candidates import CandidateSettings
from shadow.core.skips import Skip, SkipReason
from shadow.formats.prices import Prices
from shadow.formats.reader import Reader
from shadow.storage.refused_routes import Tried
from shadow.tools.refusals import was_refused

_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 5.0
CHECK_TIMEOUT = 10.0
# A replay may take this many times as long as the slowest of production's latest answers.
_TIMES_PRODUCTION, _LATEST = 2, 200
_WORTH_WAITING_FOR = (SkipReason.CANDIDATE_UNREACHABLE, SkipReason.CANDIDATE_THROTTLED)

Played = tuple[Response, tuple[Step, ...]]


@dataclass(frozen=True, slots=True)
class Reply:
    """What came of a replay, with the candidate's last response to it if there was one."""

    result: Answer | Skip
    response: Response | None


class PacedCandidate(ABC):
    """Open it with `async with`. Any number of calls may run at once."""

    def __init__(self, settings: CandidateSettings, reader: Reader, prices: Prices) -> None:
        self.settings = settings
        self.clearance = Clearance(settings)
        self._reader, self._prices = reader, prices
        self._limiter = AsyncLimiter(1, 60 / settings.max_per_minute) if settings.max_per_minute else None
        self._pacer, self._blame = Pacer(), Blame(settings)
        self._production_latencies: deque[float] = deque([0.0], maxlen=_LATEST)
        self._unavailable_since: float | None = None
        self._busy_until = 0.0
        self._connections = AsyncExitStack()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._connections.aclose()

    async def answer(
        self, case: Case, *, retry_for: float | None = None, longest_wait: float | None = None
    ) -> Answer | Skip:
        return (await self.reply(case, retry_for=retry_for, longest_wait=longest_wait)).result

    async def reply(
        self,
        case: Case,
        *,
        once: bool = False,
        setup: Request | None = None,
        retry_for: float | None = None,
        longest_wait: float | None = None,
    ) -> Reply:
        """Replays production's request, at a pace that the candidate can take.

        A caller that can ask again later may shorten `retry_for`, and limit the wait for a turn.
        With `once`, a request that the agent may have taken in is never sent again: where it would be, the
        result is a `candidate_busy` skip. `setup` is sent first, to create what the request names.
        """
        response, case = None, replace(case, once=once)
        try:
            request, removed = self._prepare(case)
            timeout = self._timeout_for(case)
            patience = _Patience(self.settings.retry_for if retry_for is None else retry_for)
            while setup:
                response, _ = await self._play(case, setup, timeout)
                if not await self._wait_if_unavailable(response, patience):
                    self._blame.require_set_up(response)
                    break
            while True:
                (response, steps), was_overloaded = await self._paced(case, request, timeout, longest_wait)
                if was_overloaded and once and not self._blame.unavailable(response):
                    raise Skip(SkipReason.CANDIDATE_BUSY, "it failed under more load than it can take.")
                if not was_overloaded and not await self._wait_if_unavailable(response, patience):
                    break
            # The refusal explains whatever else went wrong.
            if was_refused(steps):
                return Reply(await self._read(case, request, (response, steps)), response)
            if skip := self._blame.rejection(response, case.sample):
                raise skip
            answer = await self._read(case, request, (response, steps))
            return Reply(self._blame.handicap(answer, case.production, removed) or answer, response)
        except Skip as skip:
            return Reply(skip, response)

    async def ask(self, case: Case, timeout: float) -> Answer:
        """Sends a request of the caller's own making, with no replay rules and no pacing. Raises Skip."""
        assert case.request is not None
        request = self._adapt(case, case.request)
        patience = _Patience(self.settings.retry_for)
        while True:
            if self._limiter:
                await self._limiter.acquire()
            response, steps = await self._play(case, request, timeout)
            if not await self._wait_if_unavailable(response, patience):
                return await self._read(case, request, (response, steps))

    def tried(self) -> list[Tried]:
        """Returns the calls that its seal has refused, if it has one."""
        return []

    @abstractmethod
    async def check(self) -> str | None:
        """Returns a problem and its fix, or None. No agent runs."""

    @abstractmethod
    async def _play(self, case: Case, request: Request, timeout: float) -> Played:
        """Sends the request once. Raises Skip."""

    @abstractmethod
    def _priced_answer(self, case: Case, request: Request, played: Played) -> Answer:
        """Reads and prices what `_play` returned. It runs off the event loop. Raises Skip."""

    def _adapt(self, case: Case, request: Request) -> Request:
        """Makes the changes that this kind of candidate stands for. Raises Skip."""
        return request

    def _prepare(self, case: Case) -> tuple[Request, list[str]]:
        """Returns the request to send, and what it lacks that the candidate may need."""
        assert case.request is not None
        if case.sample and (skip := production_skip(case.sample.response)):
            raise skip
        request = make_safe(
            case.request, self.settings, to_agent=bool(self._reader.agent_format(case.request))
        )
        removed = [BODY_CREDENTIAL] if case.sample and case.sample.credentials_removed else []
        return self._adapt(case, request), removed

    def _timeout_for(self, case: Case) -> float:
        if case.production and not case.production.outcome.failed:
            self._production_latencies.append(case.production.latency or 0)
        return max(self.settings.timeout, _TIMES_PRODUCTION * max(self._production_latencies))

    async def _paced(
        self, case: Case, request: Request, timeout: float, longest_wait: float | None
    ) -> tuple[Played, bool]:
        """Sends the request in its turn, and says whether it failed under a load that was only a trial."""
        production = case.production or Answer()
        async with AsyncExitStack() as stack:
            turn = await self._take_turn(stack, production.latency, longest_wait)
            response, steps = await self._play(case, request, timeout)
            was_overloaded = False
            if not may_be_overload(response):
                self._pacer.answered(turn, response.latency, production.latency or response.latency)
            elif not (production.outcome.failed or was_refused(steps)):
                was_overloaded = self._pacer.failed(turn, timed_out=response.ending is Ending.TIMEOUT)
            return (response, steps), was_overloaded

    async def _take_turn(
        self, stack: AsyncExitStack, production_latency: float | None, longest_wait: float | None
    ) -> Turn:
        # Once one request has waited in vain, those behind it need not find out for themselves.
        is_busy = longest_wait is not None and time.monotonic() < self._busy_until
        try:
            async with asyncio.timeout(_FIRST_PAUSE if is_busy else longest_wait):
                if self._limiter:
                    await self._limiter.acquire()
                return await stack.enter_async_context(self._pacer.turn(production_latency))
        except TimeoutError:
            if not is_busy:
                self._busy_until = time.monotonic() + (longest_wait or 0)
            raise Skip(SkipReason.CANDIDATE_BUSY, "it has as many requests as it can take.") from None

    async def _wait_if_unavailable(self, response: Response, patience: "_Patience") -> bool:
        """Returns whether to send again, having paused. Raises Skip when patience runs out."""
        skip = self._blame.unavailable(response)
        if skip is None:
            self._unavailable_since = None
            return False
        # Timed from the outage's start, so that a dead candidate does not slow every sample.
        self._unavailable_since = self._unavailable_since or time.monotonic()
        pause = patience.next_pause(self._unavailable_since, skip.retry_after)
        if pause is None or skip.reason not in _WORTH_WAITING_FOR:
            raise skip
        await asyncio.sleep(pause)
        return True

    async def _read(self, case: Case, request: Request, played: Played) -> Answer:
        try:
            return await asyncio.to_thread(self._priced_answer, case, request, played)
        except Skip as unreadable:
            raise Skip(SkipReason.CANDIDATE_UNREADABLE, unreadable.message) from None


class _Patience:
    """Growing pauses between one request's attempts, for a bounded time."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._pause = _FIRST_PAUSE
        self._since = float("inf")

    def next_pause(self, unavailable_since: float, at_least: float) -> float | None:
        """Returns how long to pause, or None to give up."""
        self._since = min(self._since, unavailable_since)
        pause = max(self._pause * random.uniform(0.5, 1), at_least)
        self._pause = min(2 * self._pause, _LONGEST_PAUSE)
        return pause if time.monotonic() + pause <= self._since + self._seconds else None
