"""Asks one model for a validated JSON reply, within its limits. Every retry is decided here."""

import asyncio
import random
import re
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from aiolimiter import AsyncLimiter
from pydantic import JsonValue, ValidationError
from pydantic_core import from_json, to_json

from judges.documents import first_problem
from judges.provider import CallFailed, Completion, Fault, Message, complete
from judges.replies import declines, parse_reply
from judges.scorecard import Abstention, Usage
from judges.settings import ModelSettings

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)
OnCall = Callable[[str, Usage, bool], None]

_LONGEST_WAIT = 60
_REST = 30
_FIRST_BACKOFF, _LONGEST_BACKOFF = 0.5, 10.0
_SYSTEM_ROLE = "system role"
_NO_SYSTEM_ROLE = re.compile(r"\bsystem\b|developer instruction|roles must alternate", re.IGNORECASE)
_ABSTENTIONS = {Fault.TOO_LONG: Abstention.TOO_LONG, Fault.FILTERED: Abstention.REFUSED}
# A server that cuts a prompt cuts it to its context, and none has a smaller one than this.
_SMALLEST_CONTEXT = 1024
# Twice what prose has.
_MOST_CHARACTERS_PER_TOKEN = 8


@dataclass(frozen=True, slots=True)
class Reply(Generic[T_co]):
    """A value, or the problem that left none. `down` means that any other request would have failed too."""

    value: T_co | None
    usage: Usage
    problem: str | None = None
    down: bool = False


class Model:
    """A litellm model. `on_call` is told of each request: the name, the usage, and whether it served."""

    def __init__(self, settings: ModelSettings, on_call: OnCall | None = None) -> None:
        self.name = settings.name
        self._settings = settings
        self._on_call = on_call
        self._slots = asyncio.Semaphore(settings.concurrency)
        self._rate = None
        if per_minute := settings.requests_per_minute:
            burst = max(per_minute / 60, 1)
            self._rate = AsyncLimiter(burst, burst * 60 / per_minute)
        self._refused: set[str] = set()
        self._paused_until = 0.0
        self._outage: str | None = None
        self._down_at = 0.0
        self._resting_until = 0.0

    @property
    def resting(self) -> bool:
        """Whether it was down a moment ago, so that a caller with a choice should ask another."""
        return time.monotonic() < max(self._resting_until, self._paused_until - _LONGEST_WAIT)

    async def ask(
        self, messages: Sequence[Message], schema: Mapping[str, JsonValue], read: Callable[[JsonValue], T]
    ) -> Reply[T]:
        """Never raises for a provider's failure. `read` validates a reply, raising ValueError for a bad one.

        Not every provider enforces `schema`, so the messages should describe the reply too.
        """
        asked_at = time.monotonic()
        if self._outage:
            # This request finds out whether it is back, and meanwhile the others need not.
            self._resting_until = asked_at + self._settings.timeout * (self._settings.retries + 1)
        async with self._slots:
            if self._outage and self._down_at > asked_at:
                return Reply(None, Usage(), self._outage, down=True)
            reply = await self._ask(messages, schema, read)
            if reply.down:
                self._outage, self._down_at = reply.problem, time.monotonic()
                self._resting_until = self._down_at + _REST
            else:
                self._outage, self._resting_until = None, 0
            return reply

    async def _ask(
        self, messages: Sequence[Message], schema: Mapping[str, JsonValue], read: Callable[[JsonValue], T]
    ) -> Reply[T]:
        spent: list[Usage] = []
        problem = ""
        try:
            for _ in range(2):
                completion = await self._adapting(messages, schema, spent)
                if final := _reason_to_give_up(completion, messages):
                    self._record(completion.usage, False, spent)
                    return Reply(None, sum(spent, Usage()), final)
                try:
                    value = read(parse_reply(completion))
                except ValueError as error:
                    self._record(completion.usage, False, spent)
                    problem = first_problem(error) if isinstance(error, ValidationError) else str(error)
                    messages = _with_reminder(messages, problem)
                else:
                    self._record(completion.usage, True, spent)
                    return Reply(value, sum(spent, Usage()))
        except CallFailed as failure:
            down = await self._is_down(failure, spent)
            cause = _ABSTENTIONS.get(failure.fault, Abstention.REJECTED)
            problem = (
                f"{Abstention.UNAVAILABLE}: {failure}. {failure.fix}" if down else f"{cause}: {failure}."
            )
            return Reply(None, sum(spent, Usage()), problem, down)
        return Reply(None, sum(spent, Usage()), f"{Abstention.UNREADABLE}: {problem}.")

    async def _adapting(
        self, messages: Sequence[Message], schema: Mapping[str, JsonValue], spent: list[Usage]
    ) -> Completion:
        """Drops each option that the model refuses, and remembers that once a request works without it."""
        # A copy, because litellm edits a schema in place for some providers.
        reply_format = {"name": "reply", "strict": True, "schema": from_json(to_json(schema))}
        wanted = {"temperature": 0, "response_format": {"type": "json_schema", "json_schema": reply_format}}
        dropped = set(self._refused)
        while True:
            options = {name: value for name, value in wanted.items() if name not in dropped}
            sent = _as_one_message(messages) if _SYSTEM_ROLE in dropped else messages
            try:
                completion = await self._retrying(sent, options, spent)
            except CallFailed as failure:
                suspect = _suspect(str(failure), dropped)
                if failure.fault is not Fault.REQUEST or suspect in dropped:
                    raise
                dropped.add(suspect)
            else:
                self._refused |= dropped
                return completion

    async def _retrying(
        self, messages: Sequence[Message], options: Mapping[str, object], spent: list[Usage]
    ) -> Completion:
        # Not tenacity: setting it up for each call is a measurable part of the evaluator's CPU.
        backoff = _FIRST_BACKOFF
        for _ in range(self._settings.retries):
            try:
                return await self._once(messages, options, spent)
            except CallFailed as failure:
                if failure.fault is not Fault.PASSING or failure.retry_after > _LONGEST_WAIT:
                    raise
            await asyncio.sleep(random.uniform(0, backoff))
            backoff = min(2 * backoff, _LONGEST_BACKOFF)
        return await self._once(messages, options, spent)

    async def _once(
        self, messages: Sequence[Message], options: Mapping[str, object], spent: list[Usage]
    ) -> Completion:
        # Retry-After speaks for the whole account, so it holds back every request and not only its own.
        pause = self._paused_until - time.monotonic()
        if pause > _LONGEST_WAIT:
            raise CallFailed(
                Fault.PASSING, f"it asked for a pause of {pause:.0f} s", "Check the quota.", pause
            )
        await asyncio.sleep(max(pause, 0))
        if self._rate:
            await self._rate.acquire()
        try:
            return await complete(self._settings, messages, options)
        except CallFailed as failure:
            pause = min(failure.retry_after, 10 * _LONGEST_WAIT)
            self._paused_until = max(self._paused_until, time.monotonic() + pause)
            self._record(Usage(calls=1), False, spent)
            raise

    async def _is_down(self, failure: CallFailed, spent: list[Usage]) -> bool:
        """An empty account and an unwelcome text are both a 400. A harmless request tells them apart."""
        if failure.fault is not Fault.REQUEST:
            return failure.fault not in _ABSTENTIONS
        try:
            completion = await self._retrying([{"role": "user", "content": "Say OK."}], {}, spent)
        except CallFailed:
            return True
        self._record(completion.usage, False, spent)
        return False

    def _record(self, usage: Usage, ok: bool, spent: list[Usage]) -> None:
        spent.append(usage)
        if self._on_call:
            self._on_call(self.name, usage, ok)


def _suspect(refusal: str, dropped: set[str]) -> str:
    """Names the part of a request that an error most likely objects to."""
    if "temperature" not in dropped and "temperature" in refusal.lower():
        return "temperature"
    if _SYSTEM_ROLE not in dropped and _NO_SYSTEM_ROLE.search(refusal):
        return _SYSTEM_ROLE
    # Providers have many ways to word the refusal of a schema.
    return "response_format"


def _as_one_message(messages: Sequence[Message]) -> list[Message]:
    return [{"role": "user", "content": "\n\n".join(message["content"] for message in messages)}]


def _reason_to_give_up(completion: Completion, messages: Sequence[Message]) -> str | None:
    """Why a reply must be neither read nor asked for again, or None."""
    if completion.refused or declines(completion):
        return f"{Abstention.REFUSED}: the model or its provider declined the content."
    tokens, prompt = completion.prompt_tokens, messages[-1]["content"]
    if tokens >= _SMALLEST_CONTEXT and len(prompt) > _MOST_CHARACTERS_PER_TOKEN * tokens:
        # A long run of one character is very few tokens.
        characters = len(re.sub(r"(?s)(.)\1{2,}", r"\1", prompt))
        if characters > _MOST_CHARACTERS_PER_TOKEN * tokens:
            return (
                f"{Abstention.TOO_LONG}: the model read {tokens:,} tokens of {len(prompt):,} characters. "
                "Raise its context length, or lower panel.transcript_limit."
            )
    return None


def _with_reminder(messages: Sequence[Message], problem: str) -> list[Message]:
    """At temperature 0 the same request would get the same reply."""
    *earlier, last = messages
    reminder = f"Your last reply could not be used: {problem}. Be brief, and send only the JSON object."
    return [*earlier, {**last, "content": f"{last['content']}\n\n{reminder}"}]
