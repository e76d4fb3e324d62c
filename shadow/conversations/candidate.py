"""A candidate that is given each turn in a conversation of its own."""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Protocol
from weakref import WeakValueDictionary

from judges import Answer, Task
from sampler import Ending, Request, Salt, Sample, codec
from shadow.candidates.case import AnswerInContext, Case
from shadow.candidates.paced import Reply
from shadow.candidates.replay_rules import with_json_body
from shadow.config.candidates import CandidateSettings
from shadow.conversations.case import SkippedCase, TurnCase
from shadow.conversations.copies import MAX_CATCH_UP, Copies, Copy, Plan
from shadow.conversations.dialects.dialect import Seed, read_exchange
from shadow.conversations.doubts import Doubts
from shadow.conversations.entries import Claim, Parting, ProductionTurn, Receipt, waits
from shadow.conversations.history import is_same, task_of
from shadow.conversations.ids import OwnIds
from shadow.conversations.journal import Journal
from shadow.conversations.retention import Retention
from shadow.core.skips import Skip, SkipReason
from shadow.tools.recording import Recording
from shadow.tools.refusals import was_refused

# Gives the tool calls that production made for an earlier turn, or None if they are gone.
Recordings = Callable[[Sample], Awaitable[Recording | None]]

_ATTEMPTS = 3
# Past this many abandoned copies of one conversation, no more is spent on sending its earlier turns again.
_MAX_ABANDONED = 8
# A candidate that loses its conversations more often than this is not just being restarted.
_SECONDS_BETWEEN_RESTARTS = 600
_NEVER_RAN = (
    SkipReason.CANDIDATE_UNREACHABLE,
    SkipReason.CANDIDATE_THROTTLED,
    SkipReason.CANDIDATE_BUSY,
    SkipReason.CANDIDATE_SETUP,
)


class Send(Protocol):
    """Sends a case to the candidate, as `PacedCandidate.reply` does."""

    def __call__(self, case: Case, /, *, once: bool, setup: Request | None) -> Awaitable[Reply]: ...


class _BeginAgain(Exception):
    """Raised when the copy in hand is of no more use. `skip` is the result if no other copy does better."""

    def __init__(self, skip: Skip, *, may_seed: bool = True) -> None:
        self.skip, self.may_seed = skip, may_seed


async def no_recordings(sample: Sample) -> Recording:
    return ()


class OwnConversations:
    """One candidate's conversations. Any number of calls may run at once, on any number of evaluators."""

    def __init__(
        self,
        settings: CandidateSettings,
        journal: Journal,
        salt: Salt,
        recordings: Recordings = no_recordings,
    ) -> None:
        self._settings, self._journal, self._salt, self._recordings = settings, journal, salt, recordings
        identity = [settings.name, settings.version, settings.build, settings.url]
        self._id = salt.digest("candidate", repr(identity))
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._restarted_at = 0.0
        self._doubts = Doubts()
        self._retention = Retention()

    async def answer(self, case: Case, send: Send) -> Answer | Skip:
        """Asks for the answer to a case that a `Tracker` has followed. A turn is answered only once."""
        if isinstance(case, SkippedCase) and not (case.is_harmless and self._settings.allow_server_state):
            return case.skip
        is_server = bool(self._settings.url or self._settings.command)
        if not (isinstance(case, TurnCase) and is_server):
            return (await send(case, once=False, setup=None)).result
        async with self._locks.setdefault(case.key, asyncio.Lock()):
            may_seed = True
            for _ in range(_ATTEMPTS):
                try:
                    return await self._answer_turn(case, send, may_seed)
                except _BeginAgain as again:
                    skip, may_seed = again.skip, may_seed and again.may_seed
                except Skip as final:
                    return final
            return skip

    async def _answer_turn(self, case: TurnCase, send: Send, may_seed: bool) -> Answer:
        copies = Copies(await self._journal.read(case.key), self._id)
        self._doubts.admit(case, copies)
        copy = copies.that_answered(case.id)
        if copy is None:
            plan = self._plan(case, copies, may_seed)
            copy = plan.copy
            for index in range(plan.start, len(case.turns)):
                await self._deliver(case, index, copy, plan.seed if index == plan.start else None, send)
        answer = copy.answers()[case.id]
        self._doubts.check(case, copies, answer)
        task = _own_task(case, copy)
        return AnswerInContext.of(answer, task) if task else answer

    def _plan(self, case: TurnCase, copies: Copies, may_seed: bool) -> Plan:
        """Raises Skip."""
        if any(turn.sample in copies.partings for turn in case.turns):
            raise self._parted()
        plan = copies.plan(case, may_seed=may_seed, carries_on=self._retention.is_in_doubt(case))
        if plan is None:
            raise self._skip(
                SkipReason.HISTORY_NOT_KEPT,
                f"it lacks earlier turns of the conversation that are over {MAX_CATCH_UP}, or not all known.",
            )
        if plan.start < len(case.turns) - 1 and copies.abandoned() > _MAX_ABANDONED:
            raise self._skip(
                SkipReason.CANDIDATE_CONVERSATION,
                f"its conversation broke off over {_MAX_ABANDONED} times, and is not begun again.",
            )
        return plan

    async def _deliver(self, case: TurnCase, index: int, copy: Copy, seed: Seed | None, send: Send) -> None:
        """Sends one turn, and adds its receipt to the copy. Raises Skip or _BeginAgain."""
        turn = case.turns[index]
        if turn.resumes and index and not _is_waiting(copy, case.turns[index - 1]):
            await self._journal.add(case.key, Parting(turn.sample, self._id))
            raise self._parted()
        sent = await self._as_case(case, turn)
        request, setup = await asyncio.to_thread(self._addressed, case, sent, copy, seed)
        claim = await self._claim(case.key, turn, copy)
        reply = await send(replace(sent, request=request), once=True, setup=setup)

        receipt = Receipt(turn.sample, claim.id, turn.position, time.time())
        if reply.response and not turn.answer.outcome.failed and case.dialect.lacks_state(reply):
            raise self._state_lost(copy)
        if isinstance(reply.result, Skip):
            if _never_ran(reply):
                await self._journal.add(case.key, receipt)
            elif reply.result.reason is SkipReason.CANDIDATE_BUSY:
                raise _BeginAgain(reply.result)
        if seed and seed.is_exact and reply.response and reply.response.status in (400, 422):
            refused = self._skip(SkipReason.CANDIDATE_CONVERSATION, "it refuses production's history.")
            raise _BeginAgain(refused, may_seed=False)
        if isinstance(reply.result, Skip):
            raise reply.result
        if was_refused(reply.result.steps):
            # With no receipt in the journal the copy is abandoned, so no later turn builds on this one.
            if turn.sample != case.id:
                raise self._skip(SkipReason.CANDIDATE_UNDECLARED_HOST, "its seal spoiled an earlier turn.")
            copy.receipts[turn.sample] = replace(receipt, answer=reply.result)
            return
        exchange = await asyncio.to_thread(read_exchange, request, reply.response)
        issued = case.dialect.issued(exchange)
        held = self._retention.observe(case, copy, exchange)
        copy.receipts[turn.sample] = replace(receipt, answer=reply.result, issued=issued, held=held)
        await self._journal.add(case.key, copy.receipts[turn.sample])

    async def _as_case(self, case: TurnCase, turn: ProductionTurn) -> Case:
        """Returns the case itself, or that of an earlier turn which the candidate lacks. Raises Skip."""
        if turn.sample == case.id:
            return case
        sample = codec.decode(turn.message)
        assert isinstance(sample, Sample)
        recording = await self._recordings(sample)
        if recording is None:
            raise Skip(SkipReason.RECORDING_INCOMPLETE)
        task = replace(case.task, turns=turn.asked)
        return Case(sample.id, task, turn.answer, sample.request, recording=recording, sample=sample)

    def _addressed(
        self, case: TurnCase, sent: Case, copy: Copy, seed: Seed | None
    ) -> tuple[Request, Request | None]:
        """Returns a turn's request under the copy's ids, and any that must come first. Raises Skip."""
        assert sent.request is not None
        taken = [turn for turn in case.turns if turn.sample in copy.receipts]
        pairs = [(turn.issued, copy.receipts[turn.sample].issued) for turn in taken]
        ids = OwnIds(self._salt, self._id, copy.id, pairs)
        own = case.dialect.address(read_exchange(sent.request, None), ids, seed, is_new=not copy.receipts)
        request = ids.in_envelope(own.request)
        setup = own.setup and with_json_body(replace(request, target=own.setup[0]), own.setup[1])
        return (request if own.body is None else with_json_body(request, ids.in_json(own.body))), setup

    async def _claim(self, key: str, turn: ProductionTurn, copy: Copy) -> Claim:
        """Takes the copy's next turn. Raises _BeginAgain if another evaluator is at work on the copy.

        Each writes before it reads, so at least one of two sees the other, and leaves the copy to it.
        """
        claim = Claim(turn.sample, self._id, copy.id, secrets.token_hex(8))
        await self._journal.add(key, claim)
        if not copy.receipts:
            return claim
        stored = Copies(await self._journal.read(key), self._id).by_id.get(copy.id)
        if (
            stored is None
            or stored.open_claims != {claim.id}
            or stored.receipts.keys() - copy.receipts.keys()
        ):
            await self._journal.add(key, Receipt(turn.sample, claim.id, turn.position, time.time()))
            raise _BeginAgain(
                self._skip(SkipReason.CANDIDATE_BUSY, "another evaluator has its conversation.")
            )
        return claim

    def _state_lost(self, copy: Copy) -> Exception:
        """Makes good what a restart lost. A candidate that keeps losing state must not be covered for."""
        skip = self._skip(
            SkipReason.CANDIDATE_CONVERSATION,
            "it does not know the conversation that it was given. Its replicas must share their state, and "
            "keep it between turns.",
        )
        if not copy.receipts:
            return skip
        if time.time() - self._restarted_at > _SECONDS_BETWEEN_RESTARTS:
            self._restarted_at = time.time()
        is_from_before = max(receipt.at for receipt in copy.receipts.values()) < self._restarted_at
        return _BeginAgain(skip) if is_from_before else skip

    def _parted(self) -> Skip:
        return self._skip(
            SkipReason.CONVERSATION_DIVERGED,
            "production stopped to ask and it did not, so the user's reply and the later turns have no place "
            "in its conversation. The turn in which they differed was compared.",
        )

    def _skip(self, reason: SkipReason, problem: str) -> Skip:
        return Skip(reason, f"candidate {self._settings.name}: {problem}")


def _is_waiting(copy: Copy, previous: ProductionTurn) -> bool:
    """Returns whether the copy is ready for the reply that production was waiting for, if it was."""
    answer = copy.answers().get(previous.sample)
    return answer is None or waits(answer) or not waits(previous.answer)


def _never_ran(reply: Reply) -> bool:
    response = reply.response
    is_refusal = response is None or response.ending is Ending.UNREACHABLE or 400 <= response.status < 500
    return is_refusal and isinstance(reply.result, Skip) and reply.result.reason in _NEVER_RAN


def _own_task(case: TurnCase, copy: Copy) -> Task | None:
    """Returns the task with the candidate's own history, or None where that is production's."""
    answers = copy.answers()
    earlier = [turn for turn in case.turns[:-1] if turn.sample in answers]
    if case.holds_history or all(is_same(turn.answer, answers[turn.sample]) for turn in earlier):
        return None
    return task_of(case.task, case.turns, answers)
