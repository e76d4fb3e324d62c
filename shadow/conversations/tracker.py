"""Follows production's conversations, and gives each case the history that production's server held."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from weakref import WeakValueDictionary

from judges import Task, Turn
from sampler import Request, Response, Sample, codec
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
    not_kept,
    parts_of,
)
from shadow.conversations.dialects.choice import Dialects
from shadow.conversations.dialects.dialect import Dialect, Exchange, Reading, read_exchange
from shadow.conversations.entries import Entry, ProductionTurn, Seen, waits
from shadow.conversations.history import said, task_of
from shadow.conversations.journal import Journal
from shadow.core.skips import Skip, SkipReason
from shadow.formats import openai_responses
from shadow.formats.reader import Reader


class Tracker:
    """Give it a conversation's cases in order. It may be given one again."""

    def __init__(self, config: Config, journal: Journal) -> None:
        self._journal = journal
        self._reader = Reader(config.formats)
        self._dialects = Dialects(config, self._reader)
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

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
                return await chains.follow(case, exchange, self._journal)
            dialect = self._dialects.of(request)
            if dialect is None:
                return case
            exchange = await asyncio.to_thread(read_exchange, request, response, case.captured_at)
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
        key = f"{type(dialect).__name__} {reading.conversation or case.id}"
        async with self._locks.setdefault(key, asyncio.Lock()):
            entries = await self._journal.read(key)
            turns = _in_order(entries)
            recorded = next((turn for turn in turns if turn.sample == case.id), None)
            earlier = turns[: turns.index(recorded)] if recorded else turns
            turn = _turn(case, dialect, exchange, reading, earlier)
            if recorded:
                turn = replace(turn, is_first=recorded.is_first, follows_gap=recorded.follows_gap)
            else:
                turn = await self._record(key, entries, earlier, turn, reading)
        task = case.task if reading.holds_history else task_of(case.task, [*earlier, turn], {})
        return TurnCase(
            **parts_of(replace(case, task=task)),
            dialect=dialect,
            key=key,
            turns=(*earlier, turn),
            holds_history=reading.holds_history,
        )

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
