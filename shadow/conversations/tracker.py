"""Follows production's conversations, and gives each case the history that production's server held."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from weakref import WeakValueDictionary

from judges import Task, Turn
from sampler import Notice, Request, Response, Sample, codec
from shadow.candidates.blame import production_skip
from shadow.candidates.case import Case
from shadow.config import Config
from shadow.conversations import chains
from shadow.conversations.case import (
    MAX_SIZE,
    MAX_TURNS,
    SkippedCase,
    TurnCase,
    began_earlier,
    has_gap,
    not_kept,
    parts_of,
)
from shadow.conversations.changes import Changes, gaps_key, read_notice
from shadow.conversations.dialects.choice import Dialects
from shadow.conversations.dialects.dialect import Dialect, Exchange, Reading, journal_key, read_exchange
from shadow.conversations.entries import Effect, Entry, ProductionTurn, Seen, waits
from shadow.conversations.history import said, since_last_start, task_of
from shadow.conversations.journal import Journal
from shadow.conversations.resent import KeptInputs
from shadow.core.skips import Skip, SkipReason
from shadow.formats import openai_responses
from shadow.formats.reader import Reader

# For this long after one of an ADK app's sessions is created through the proxy, all are taken to be.
_CREATIONS_SECONDS = 3600
_MAX_APPS = 1000


class Tracker:
    """Give it a conversation's cases in order. It may be given one again."""

    def __init__(self, config: Config, journal: Journal) -> None:
        self._journal = journal
        self._reader = Reader(config.formats)
        self._dialects = Dialects(config, self._reader)
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._kept_inputs = KeptInputs(config.queue.retention)
        self._idle = config.gate.session_idle
        # Under a key that the config names, a session's runs may be sampled and its creation not.
        sampling = config.sampling
        self._hears_of_creations = not (
            sampling.session_header or sampling.session_url or sampling.session_path
        )
        # When each ADK app last had a session created.
        self._created_at: dict[str, float] = {}

    async def note(self, notice: Notice, session: str) -> None:
        """Records what the proxy saw of a conversation between its turns."""
        noted = await asyncio.to_thread(read_notice, notice, session)
        await self._journal.add(noted.key, noted.change)
        has_room = noted.app in self._created_at or len(self._created_at) < _MAX_APPS
        if noted.app and has_room and self._hears_of_creations:
            self._created_at[noted.app] = notice.captured_at

    def is_stateful(self, request: Request) -> bool:
        """Returns whether a later request could depend on this one."""
        return self._is_responses(request) or self._dialects.of(request) is not None

    async def follow(self, case: Case) -> Case:
        """Records the case as its conversation's next turn, and returns it with its history.

        A case that stands alone is returned as it is.
        """
        request, response = case.request, case.sample.response if case.sample else None
        if request is None or (case.sample and case.sample.agent_run):
            return case
        try:
            if self._is_responses(request):
                exchange = await asyncio.to_thread(read_exchange, request, response)
                return await chains.follow(case, exchange, self._journal, self._kept_inputs)
            dialect = self._dialects.of(request)
            if dialect is None:
                return case
            exchange = await asyncio.to_thread(read_exchange, request, response)
            watched_since = case.sample.watched_since if case.sample else 0
            exchange = replace(exchange, captured_at=case.captured_at, watched_since=watched_since)
            reading = await asyncio.to_thread(dialect.read, exchange, case.task)
            if reading and not (case.sample or reading.holds_history):
                case, reading = _with_history_apart(case, self._reader.task(request), reading)
            return await self._follow_turn(case, dialect, exchange, reading) if reading else case
        except Skip as skip:
            return SkippedCase(**parts_of(case), skip=skip)

    def _is_responses(self, request: Request) -> bool:
        return self._reader.builtin_format(request) is openai_responses

    async def _follow_turn(self, case: Case, dialect: Dialect, exchange: Exchange, reading: Reading) -> Case:
        """Raises Skip."""
        if case.sample and (skip := _turned_away(case.sample.response)):
            raise skip
        key = journal_key(type(dialect), reading.conversation or case.id)
        async with self._locks.setdefault(key, asyncio.Lock()):
            entries, gaps = await asyncio.gather(*map(self._journal.read, (key, gaps_key(case.session))))
            changes = Changes([*entries, *gaps], before=case.captured_at)
            turns = _in_order(entries)
            recorded = next((turn for turn in turns if turn.sample == case.id), None)
            earlier = turns[: turns.index(recorded)] if recorded else turns
            case, updated = changes.with_updates(case, exchange, since=earlier[-1].at if earlier else 0)
            if updated is not exchange:
                reading = dialect.read(updated, case.task) or reading
            turn = _turn(case, dialect, updated, reading, earlier)
            if recorded:
                turn = replace(recorded, message=turn.message, earlier=turn.earlier, snapshot=turn.snapshot)
            else:
                if not earlier:
                    turn = self._as_opening(turn, exchange, reading, changes)
                elif changes.has_gap(since_last_start(earlier)[0].at, earlier):
                    turn = _after_gap(turn)
                turn = await self._record(key, entries, earlier, turn, reading)
        task = case.task if reading.holds_history else task_of(case.task, [*earlier, turn], {})
        return TurnCase(
            **parts_of(replace(case, task=task)),
            dialect=dialect,
            key=key,
            turns=(*earlier, turn),
            holds_history=reading.holds_history,
        )

    def _as_opening(
        self, turn: ProductionTurn, exchange: Exchange, reading: Reading, changes: Changes
    ) -> ProductionTurn:
        """Decides whether the first turn that Shadow has is the conversation's first. Raises Skip."""
        creation = changes.first(Effect.CREATED)
        began_at = reading.began_at
        if began_at is None and creation:
            began_at = creation.at
        if changes.has_gap(turn.at - self._idle if began_at is None else began_at, ()):
            return _after_gap(turn)
        if creation:
            return replace(turn, initial=creation.content)
        if began_at is not None or reading.is_empty:
            return turn
        last_creation = self._created_at.get(reading.app)
        if changes.first(Effect.FOUND) or (last_creation and turn.at - last_creation < _CREATIONS_SECONDS):
            return replace(turn, is_first=False)
        # By then, a conversation that began unseen has either had a turn or ended.
        doubted_until = exchange.watched_since + self._idle
        is_doubtful = turn.is_first and exchange.watched_since and turn.at < doubted_until
        return replace(turn, doubted_until=doubted_until) if is_doubtful else turn

    async def _record(
        self,
        key: str,
        entries: Sequence[Entry],
        earlier: Sequence[ProductionTurn],
        turn: ProductionTurn,
        reading: Reading,
    ) -> ProductionTurn:
        """Returns the turn as it stands among the others. Raises Skip if its history is out of reach."""
        seen = next((entry for entry in entries if isinstance(entry, Seen)), None)
        is_whole = _is_whole(earlier) and bool(earlier or not seen)
        if not is_whole:
            turn = replace(turn, is_first=False, follows_gap=True)
        has_history = turn.snapshot or (is_whole and (earlier or turn.is_first))
        if not has_history:
            if seen and seen.followed:
                raise not_kept()
            await self._journal.add(key, Seen(followed=False))
            raise began_earlier(reading.advice)
        if len(earlier) >= MAX_TURNS or sum(map(_size, earlier)) > MAX_SIZE:
            raise not_kept()
        marks = [] if seen and seen.followed else [Seen(followed=True)]
        await self._journal.add(key, _as_stored(turn, reading, is_first_seen=not earlier), *marks)
        return turn


def _after_gap(turn: ProductionTurn) -> ProductionTurn:
    """Returns the turn as one from which a candidate must begin again. Raises Skip if none could."""
    if not turn.snapshot:
        raise has_gap()
    return replace(turn, is_first=False, follows_gap=True)


def _with_history_apart(case: Case, asked: Task, reading: Reading) -> tuple[Case, Reading]:
    """Splits the task of a stored sample, which has its history in it, and marks each state by its length."""
    assert case.production is not None
    earlier = case.task.turns[: -len(asked.turns)]
    reading = replace(
        reading,
        may_be_first=reading.may_be_first and not earlier,
        earlier=earlier,
        state_before=str(len(earlier)),
        state_after=str(len(case.task.turns) + len(list(said(case.production)))),
    )
    return replace(case, task=asked), reading


def _turned_away(response: Response) -> Skip | None:
    """Says why production's conversation never took this request in, or returns None."""
    if 400 <= response.status < 500:
        refused = f"production refused the turn with HTTP {response.status}."
        return production_skip(response) or Skip(SkipReason.CALLER_REJECTED, refused)
    return production_skip(response)


def _in_order(entries: Sequence[Entry]) -> list[ProductionTurn]:
    by_sample = {entry.sample: entry for entry in entries if isinstance(entry, ProductionTurn)}
    return sorted(by_sample.values(), key=lambda turn: (turn.position, turn.sample))


def _is_whole(turns: Sequence[ProductionTurn]) -> bool:
    """Returns whether no turn has expired or was forgotten since the last that holds its own history."""
    following = None
    for turn in reversed(turns):
        if following and following.position - turn.position > 1:
            return False
        if turn.is_first or turn.snapshot:
            return True
        following = turn
    return not turns


def _turn(
    case: Case, dialect: Dialect, exchange: Exchange, reading: Reading, earlier: Sequence[ProductionTurn]
) -> ProductionTurn:
    assert case.production is not None
    last = earlier[-1] if earlier else None
    states = (last.state_after if last else "", reading.state_before)
    asked, shown = case.task.turns, reading.earlier
    if reading.holds_history:
        shown, asked = _split(asked)
    return ProductionTurn(
        case.id,
        last.position + 1 if last else 0,
        _message(case),
        asked,
        case.production,
        dialect.issued(exchange),
        reading.resumes,
        is_first=last is None and reading.may_be_first and not reading.resumes,
        follows_gap=all(states) and states[0] != states[1],
        earlier=shown,
        snapshot=reading.snapshot,
        notes=reading.notes,
        state_after=reading.state_after,
        at=case.captured_at,
    )


def _split(turns: tuple[Turn, ...]) -> tuple[tuple[Turn, ...], tuple[Turn, ...]]:
    """Splits a whole conversation after the agent's last message."""
    end = max((position for position, turn in enumerate(turns, 1) if turn.role == "assistant"), default=0)
    return turns[:end], turns[end:]


def _message(case: Case) -> bytes:
    assert case.request is not None
    sample = case.sample or Sample(case.id, case.captured_at, "", case.request, Response(200, (), b"", 0))
    response = replace(sample.response, headers=(), body=b"", arrivals=())
    return codec.encode(replace(sample, response=response))


def _as_stored(turn: ProductionTurn, reading: Reading, *, is_first_seen: bool) -> ProductionTurn:
    """Leaves out the turn's copy of its history, unless a candidate may have to begin again from here."""
    if is_first_seen or turn.follows_gap or turn.resumes or waits(turn.answer):
        return turn
    return replace(turn, earlier=None, snapshot="", message=b"" if reading.holds_history else turn.message)


def _size(turn: ProductionTurn) -> int:
    results = sum(len(step.result) for step in turn.answer.steps)
    return len(turn.message) + len(turn.snapshot) + len(turn.notes) + len(turn.answer.text) + results
