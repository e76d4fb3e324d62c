"""The replays under way: which recording each plays, and the steps that its candidate has taken.

Each sending of a sample to a candidate is a replay with an id of its own, which cannot be guessed.
"""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol

from pydantic import TypeAdapter

from judges import Step
from sampler import Response
from sampler.tools import baggage
from shadow.core.retry import retry_forever
from shadow.core.skips import Skip, SkipReason
from shadow.storage.tool_calls import replay_steps
from shadow.tools.recording import Recording
from stats.store import Store, StoreError, ToolStepRow, moment


@dataclass(frozen=True, slots=True)
class Taken:
    """A step, the identity of its call, and when the call arrived."""

    step: Step
    identity: str
    at: float


@dataclass(eq=False, slots=True)
class Replay:
    sample: str
    recording: Recording
    candidate: str = ""
    id: str = field(default_factory=lambda: secrets.token_hex(16))
    taken: list[Taken] = field(default_factory=list)
    once: bool = False
    production_latency: float | None = None

    def again(self) -> "Replay":
        """Returns a new replay of the same sample. Raises Skip if its request may be sent only once."""
        if self.once:
            raise Skip(SkipReason.CANDIDATE_BUSY, "a tool call named no replay, while several were open.")
        return Replay(self.sample, self.recording, self.candidate, production_latency=self.production_latency)

    @property
    def steps(self) -> tuple[Step, ...]:
        return tuple(taken.step for taken in sorted(self.taken, key=lambda taken: taken.at))


# Sends the request, tied to the replay with this id.
Send = Callable[[str], Awaitable[Response]]


class Player(Protocol):
    """What a candidate needs of the gateway."""

    async def play(self, replay: Replay, send: Send) -> tuple[Response, tuple[Step, ...]]:
        """Returns the candidate's response with all of its steps. Raises Skip if some may be missing."""


class Replays(Player, Protocol):
    """What a listener needs as well."""

    async def find(self, replay_id: str) -> Replay | None: ...

    async def identify(self, ties: Mapping[str, str], name: str) -> str | None:
        """Notes a call to the tool `name`. Returns the id of the replay that it names or must be of."""

    async def add(self, replay: Replay, taken: Taken) -> None: ...


class InMemory:
    """For a process that is the only one to replay and to listen.

    A call that names no replay spoils all that are open, and each of those is played again alone. A candidate
    that makes such a call then is played alone from there on, so that every call of its own is seen.
    """

    def __init__(self) -> None:
        self._open: dict[str, Replay] = {}
        self._spoiled: set[Replay] = set()
        self._alone: Replay | None = None
        self._drop_their_ties: set[str] = set()
        self._door = asyncio.Lock()
        self._none_open = asyncio.Event()
        self._none_open.set()

    async def play(self, replay: Replay, send: Send) -> tuple[Response, tuple[Step, ...]]:
        if replay.candidate not in self._drop_their_ties:
            async with self._door:
                pass
            response, spoiled = await self._send(replay, send)
            if not spoiled:
                return response, replay.steps
            replay = replay.again()
        async with self._door:
            await self._none_open.wait()
            self._alone = replay
            try:
                response, _ = await self._send(replay, send)
            finally:
                self._alone = None
        return response, replay.steps

    async def find(self, replay_id: str) -> Replay | None:
        return self._open.get(replay_id)

    async def identify(self, ties: Mapping[str, str], name: str) -> str | None:
        # A call that names a sample is production's, at the wrong address.
        if ties:
            return ties.get(baggage.REPLAY)
        if self._alone is None:
            self._spoiled.update(self._open.values())
            return None
        self._drop_their_ties.add(self._alone.candidate)
        return self._alone.id

    async def add(self, replay: Replay, taken: Taken) -> None:
        replay.taken.append(taken)

    async def _send(self, replay: Replay, send: Send) -> tuple[Response, bool]:
        """Returns the response, and whether a call that named no replay came meanwhile."""
        self._open[replay.id] = replay
        self._none_open.clear()
        try:
            return await send(replay.id), replay in self._spoiled
        finally:
            del self._open[replay.id]
            self._spoiled.discard(replay)
            if not self._open:
                self._none_open.set()


_TAKEN = TypeAdapter(Taken)
_UNTIED = "untied"


@dataclass(frozen=True, slots=True)
class InStore:
    """For evaluators that share a store: a candidate's call may reach any of them."""

    store: Store
    recording_of: Callable[[str], Awaitable[Recording | None]]
    # Whether every evaluator that was running at one time was still running at another.
    evaluators_lived: Callable[[float, float], Awaitable[bool]]
    keep_for: float

    async def play(self, replay: Replay, send: Send) -> tuple[Response, tuple[Step, ...]]:
        await self._write(replay, time.time(), "")
        began = time.time()
        response = await send(replay.id)
        ended = time.time()
        played, untied = await asyncio.gather(self.find(replay.id), self._steps(_UNTIED, began, ended))
        steps = played.steps if played else ()
        if self.store.last_trouble_at >= began:
            raise Skip(SkipReason.GATEWAY_FAULT, "the store was away while the candidate needed its tools.")
        if untied:
            raise Skip(
                SkipReason.CANDIDATE_UNTIED,
                "a tool call named no replay, so this one's steps may be incomplete. "
                "Have every candidate pass on the baggage header.",
            )
        looks_harmed = response.status != 200 or len(steps) < len(replay.recording)
        if looks_harmed and not await self.evaluators_lived(began, ended):
            raise Skip(SkipReason.GATEWAY_FAULT, "an evaluator stopped while the candidate needed its tools.")
        return response, steps

    async def find(self, replay_id: str) -> Replay | None:
        rows = await self._steps(replay_id, 0, time.time() + self.keep_for)
        if not rows:
            return None
        recording = await self.recording_of(rows[0].sample) or ()
        taken = [_TAKEN.validate_json(row.step) for row in rows if row.step]
        return Replay(rows[0].sample, recording, id=replay_id, taken=taken)

    async def identify(self, ties: Mapping[str, str], name: str) -> str | None:
        """Any evaluator's replay may have made an untied call, so it only spoils those that are open."""
        if not ties:
            await self._write(Replay("", (), id=_UNTIED), time.time(), "")
        return ties.get(baggage.REPLAY)

    async def add(self, replay: Replay, taken: Taken) -> None:
        await self._write(replay, taken.at, _TAKEN.dump_json(taken).decode())

    async def _steps(self, replay_id: str, since: float, until: float) -> list[ToolStepRow]:
        read = partial(replay_steps, self.store, replay_id, moment(since), moment(until))
        return await retry_forever(StoreError, read)

    async def _write(self, replay: Replay, at: float, step: str) -> None:
        row = ToolStepRow(
            replay.id, moment(at), secrets.token_hex(8), replay.sample, moment(at + self.keep_for), step
        )
        await retry_forever(StoreError, lambda: self.store.insert([row]))
