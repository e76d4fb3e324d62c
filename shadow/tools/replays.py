"""The replays under way: which recording each plays, and the steps that its candidate has taken.

Each delivery of a sample to a candidate is a replay with an id of its own, which cannot be guessed.
"""

import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, field
from typing import Protocol

from pydantic import TypeAdapter

from judges.transcript import Step
from sampler.messages import Headers, Response, Sample
from sampler.tools import baggage
from shadow.evaluator.outages import patiently
from shadow.formats.bodies import header
from shadow.tools.recording import Recording
from stats.store.client import Store
from stats.store.engine import StoreError
from stats.store.rows import ToolStepRow, moment


@dataclass(frozen=True, slots=True)
class Taken:
    """A step, the identity of its call, and when the call arrived."""

    step: Step
    identity: str
    at: float


@dataclass(frozen=True, slots=True)
class Replay:
    id: str
    sample: str
    recording: Recording
    taken: list[Taken] = field(default_factory=list)


class Replays(Protocol):
    def begin(self, replay: Replay) -> AbstractAsyncContextManager[None]: ...

    async def find(self, replay_id: str) -> Replay | None: ...

    async def add(self, replay: Replay, taken: Taken) -> None: ...


async def play(
    replays: Replays | None,
    recording: Recording,
    send: Callable[[Headers], Awaitable[Response]],
    sample: Sample | None = None,
) -> tuple[Response, tuple[Step, ...]]:
    """Calls `send` with the header that ties tool calls to a recording. Steps need a gateway."""
    if replays is None:
        return await send(()), ()
    replay = Replay(secrets.token_hex(16), sample.id if sample else "", recording)
    given = [header(sample.request.headers, "baggage")] if sample else []
    async with replays.begin(replay):
        response = await send((("baggage", baggage.tied(given, baggage.REPLAY, replay.id)),))
        played = await replays.find(replay.id) or replay
    return response, tuple(each.step for each in sorted(played.taken, key=lambda each: each.at))


class InMemory:
    """For a process that is the only one to replay and to listen."""

    def __init__(self) -> None:
        self._open: dict[str, Replay] = {}

    @asynccontextmanager
    async def begin(self, replay: Replay) -> AsyncIterator[None]:
        self._open[replay.id] = replay
        try:
            yield
        finally:
            del self._open[replay.id]

    async def find(self, replay_id: str) -> Replay | None:
        return self._open.get(replay_id)

    async def add(self, replay: Replay, taken: Taken) -> None:
        replay.taken.append(taken)


_TAKEN = TypeAdapter(Taken)


@dataclass(frozen=True, slots=True)
class InStore:
    """For evaluators that share a store: a candidate's call may reach any of them."""

    store: Store
    recording_of: Callable[[str], Awaitable[Recording | None]]
    keep_for: float

    @asynccontextmanager
    async def begin(self, replay: Replay) -> AsyncIterator[None]:
        await self._write(replay, time.time(), "")
        yield

    async def find(self, replay_id: str) -> Replay | None:
        rows = await patiently(
            StoreError, lambda: self.store.fetch(ToolStepRow, "tool_steps", replay=replay_id)
        )
        if not rows:
            return None
        recording = await self.recording_of(rows[0].sample) or ()
        taken = [_TAKEN.validate_json(row.step) for row in rows if row.step]
        return Replay(replay_id, rows[0].sample, recording, taken)

    async def add(self, replay: Replay, taken: Taken) -> None:
        await self._write(replay, taken.at, _TAKEN.dump_json(taken).decode())

    async def _write(self, replay: Replay, at: float, step: str) -> None:
        row = ToolStepRow(
            replay.id, moment(at), secrets.token_hex(8), replay.sample, moment(at + self.keep_for), step
        )
        await patiently(StoreError, lambda: self.store.insert([row]))
