"""Ties a sealed candidate's calls to its replays, whether or not they carry baggage.

The gateway is this candidate's alone, so a call that comes while one replay is open is that replay's, unless
its route has been seen to be called in the background. A candidate that makes such calls is played alone.
"""

import asyncio
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from judges import Step
from sampler import Ending, Response
from sampler.tools import baggage
from shadow.core.skips import Skip
from shadow.storage.refused_routes import Tried
from shadow.tools.replays import Replay, Send, Taken
from shadow.tools.tried import TriedRoutes

# This many replays are played alone at first, to see whether the candidate's calls carry baggage.
_FIRST_ALONE = 4
# How long a replay stays open for calls that production made and the candidate has not made yet.
_LINGER_SECONDS = 0.1
# How long no replay is sent, to see whether a new route is called all the same.
_PROBE_SECONDS = 2.5
# After a timeout the candidate may still be at work. It gets this long a silence, within the longer time.
_QUIET_SECONDS, _LONGEST_SETTLING = 2, 30
# The most that a trip through the seal and the gateway is taken to add to a call.
_DETOUR_SECONDS = 0.01
_POLL_SECONDS = 0.01
_MAX_ROUTES, _MAX_PROBES = 1000, 20


@dataclass(frozen=True, slots=True)
class Refused(Taken):
    """A refused call, whose `identity` is its route."""

    tried: Tried


@dataclass(eq=False, slots=True)
class _Open:
    replay: Replay
    # The routes of the untied calls that it was given.
    adopted: set[str] = field(default_factory=set)
    # Whether an untied call came while others were open too.
    is_in_doubt: bool = False
    # For each allowed host that the gateway could not reach, what to say of it.
    outages: dict[str, Skip] = field(default_factory=dict)
    # Its calls to allowed hosts. An untied one is shared among the replays that are open.
    allowed_calls: float = 0

    def without_detours(self, response: Response) -> Response:
        """Takes the seal's delay off the latency, but never puts the candidate ahead of production."""
        production = self.replay.production_latency
        if not production or response.latency <= production:
            return response
        detours = 1 + self.allowed_calls + min(len(self.replay.taken), len(self.replay.recording))
        return replace(response, latency=max(production, response.latency - detours * _DETOUR_SECONDS))


class Ties:
    """The `Replays` of one sealed candidate. It lives in memory, whatever the store."""

    def __init__(self, tried: TriedRoutes) -> None:
        self._tried = tried
        self._open: dict[str, _Open] = {}
        self._untied: set[str] = set()
        self._background: set[str] = set()
        self._probed: set[str] = set()
        self._played = 0
        # False while the candidate is starting, or may be working on a request that it did not answer.
        self._has_answered = False
        self._last_call_at = 0.0
        self._door = asyncio.Lock()
        self._none_open = asyncio.Event()
        self._none_open.set()

    async def play(self, replay: Replay, send: Send) -> tuple[Response, tuple[Step, ...]]:
        async with self._door:
            if self._played < _FIRST_ALONE or self._untied - self._background:
                return await self._play_alone(replay, send)
        played = _Open(replay)
        response = await self._send(played, send)
        if not played.is_in_doubt:
            return response, await self._steps(played)
        replay = replay.again()
        async with self._door:
            return await self._play_alone(replay, send)

    async def find(self, replay_id: str) -> Replay | None:
        played = self._open.get(replay_id)
        return played.replay if played else None

    async def identify(self, ties: Mapping[str, str], name: str) -> str | None:
        """A declared tool is polled in the background only by GET, and never with a call of production's."""
        recorded = {entry.call.name for played in self._open.values() for entry in played.replay.recording}
        may_be_background = name.startswith(("GET /", "HEAD /")) and name not in recorded
        replay = self.owner(ties, name, may_be_background=may_be_background)
        return replay.id if replay else None

    async def add(self, replay: Replay, taken: Taken) -> None:
        replay.taken.append(taken)

    def owner(self, ties: Mapping[str, str], route: str, *, may_be_background: bool = True) -> Replay | None:
        """Notes a call, and returns the replay that made it, if that is known.

        Baggage that names a closed replay counts as none: a shared client may keep its first request's.
        """
        self._last_call_at = time.monotonic()
        if named := self._open.get(ties.get(baggage.REPLAY, "")):
            return named.replay
        if may_be_background and route in self._background:
            return None
        if not self._open:
            if may_be_background and self._has_answered and not ties and len(self._background) < _MAX_ROUTES:
                self._background.add(route)
            return None
        # No background route has an empty name, so this one keeps the candidate alone for good.
        self._untied.add(route if may_be_background and len(self._untied) < _MAX_ROUTES else "")
        if len(self._open) > 1:
            for played in self._open.values():
                played.is_in_doubt = True
            return None
        (only,) = self._open.values()
        if may_be_background:
            only.adopted.add(route)
        return only.replay

    def note_allowed_call(self, ties: Mapping[str, str], host: str) -> None:
        """Notes a call to an allowed host. It may be an SDK's retry, so an outage before it is forgotten."""
        callers = self._possible_callers(ties)
        for played in callers:
            played.allowed_calls += 1 / len(callers)
            if len(callers) == 1:
                played.outages.pop(host, None)

    def note_outage(self, ties: Mapping[str, str], host: str, outage: Skip) -> None:
        """Notes that an allowed host could not be reached, for every replay that may have called it."""
        for played in self._possible_callers(ties):
            played.outages[host] = outage

    def _possible_callers(self, ties: Mapping[str, str]) -> list[_Open]:
        self._last_call_at = time.monotonic()
        named = self._open.get(ties.get(baggage.REPLAY, ""))
        return [named] if named else list(self._open.values())

    async def _play_alone(self, replay: Replay, send: Send) -> tuple[Response, tuple[Step, ...]]:
        """The caller holds the door."""
        await self._none_open.wait()
        played = _Open(replay)
        response = await self._send(played, send)
        if response.ending is Ending.TIMEOUT:
            self._last_call_at = time.monotonic()
            await _wait_until(self._is_quiet, _LONGEST_SETTLING)
        await self._probe(played)
        return response, self._own_steps(played)

    async def _send(self, played: _Open, send: Send) -> Response:
        replay = played.replay
        self._open[replay.id] = played
        self._none_open.clear()
        try:
            response = await send(replay.id)
            self._has_answered = response.ending is Ending.COMPLETE
            self._played += self._has_answered
            await _wait_until(lambda: len(replay.taken) >= len(replay.recording), _LINGER_SECONDS)
            return played.without_detours(response)
        finally:
            del self._open[replay.id]
            if not self._open:
                self._none_open.set()

    async def _steps(self, played: _Open) -> tuple[Step, ...]:
        if played.adopted:
            async with self._door:
                await self._none_open.wait()
                await self._probe(played)
        return self._own_steps(played)

    async def _probe(self, played: _Open) -> None:
        """Waits to see whether the routes that are new are called with no replay open."""
        new = played.adopted - self._probed
        if new and len(self._probed) < _MAX_PROBES:
            self._probed |= new
            await _wait_until(lambda: new <= self._background, _PROBE_SECONDS)

    def _own_steps(self, played: _Open) -> tuple[Step, ...]:
        """Returns the steps, less those that proved to be background. Raises Skip after an outage."""
        if played.outages:
            raise next(iter(played.outages.values()))
        background, replay = played.adopted & self._background, played.replay
        replay.taken = [taken for taken in replay.taken if _route_of(taken) not in background]
        for taken in replay.taken:
            if isinstance(taken, Refused):
                self._tried.count_as_step(taken.tried)
        return replay.steps

    def _is_quiet(self) -> bool:
        return time.monotonic() > self._last_call_at + _QUIET_SECONDS


def _route_of(taken: Taken) -> str:
    return taken.identity if isinstance(taken, Refused) else taken.step.call.name


async def _wait_until(is_done: Callable[[], bool], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while not is_done() and time.monotonic() < deadline:
        await asyncio.sleep(_POLL_SECONDS)
