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
BeforeCall = Callable[[str], None]

# The longest pause, in seconds, that a request waits out. If the provider asks for more, the request fails.
_LONGEST_WAIT = 60
# For this many seconds after an outage, callers prefer another model.
_REST = 30
_FIRST_BACKOFF, _LONGEST_BACKOFF = 0.5, 10.0
# After this many failures in a row, a model that is down gets no retries. Each costs litellm much CPU.
_HOPELESS_FAILURES = 20
_SYSTEM_ROLE = "system role"
_NO_SYSTEM_ROLE = re.compile(r"\bsystem\b|developer instruction|roles must alternate", re.IGNORECASE)
_ABSTENTIONS = {Fault.TOO_LONG: Abstention.TOO_LONG, Fault.FILTERED: Abstention.REFUSED}
# A server that truncates a prompt keeps a whole context of it, and no context has fewer tokens than this.
_SMALLEST_CONTEXT = 1024
# This is twice the ratio of ordinary prose. A higher one suggests that the prompt was truncated.
_MOST_CHARACTERS_PER_TOKEN = 8


@dataclass(frozen=True, slots=True)
class Reply(Generic[T_co]):
    """The value that a model gave, or the problem that prevented one.

    `down` means that any other request would have failed too.
    """

    value: T_co | None
    usage: Usage
    problem: str | None = None
    down: bool = False


class Model:
    """A litellm model, with its limits on concurrency and rate, and a record of its outages.

    `on_call` is called after each request, with the model's name, the usage, and whether the reply was
    usable. `before_call` is given the name before each request, and may raise to prevent it.
    """

    def __init__(
        self, settings: ModelSettings, on_call: OnCall | None = None, before_call: BeforeCall | None = None
    ) -> None:
        self.name = settings.name
        self._settings = settings
        self._on_call = on_call
        self._before_call = before_call
        self._slots = asyncio.Semaphore(settings.concurrency)
        self._rate = None
        per_minute = settings.requests_per_minute
        if per_minute:
            burst = max(per_minute / 60, 1)
            self._rate = AsyncLimiter(burst, burst * 60 / per_minute)
        self._refused_options: set[str] = set()
        self._paused_until = 0.0
        self._outage: str | None = None
        self._down_at = 0.0
        self._failures_in_a_row = 0
        self._resting_until = 0.0

    @property
    def resting(self) -> bool:
        """Whether the model was just down or is on a long pause, so that callers should prefer another."""
        return time.monotonic() < max(self._resting_until, self._paused_until - _LONGEST_WAIT)

    async def ask(
        self, messages: Sequence[Message], schema: Mapping[str, JsonValue], read: Callable[[JsonValue], T]
    ) -> Reply[T]:
        """Asks for a JSON reply, and validates it with `read`, which raises ValueError for a bad one.

        It waits for a free slot and for the rate limit, and never raises for a provider's failure. Not every
        provider enforces `schema`, so the messages should describe the reply too.
        """
        asked_at = time.monotonic()
        if self._outage:
            # This request tests whether the model is back. Until it ends, other callers can skip the model.
            self._resting_until = asked_at + self._settings.timeout * (self._settings.retries + 1)
        async with self._slots:
            # An outage that was found while this request waited for a slot applies to it too.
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
        """Sends the request and reads the reply. An unreadable reply is asked for once more."""
        spent: list[Usage] = []
        problem = ""
        try:
            for _ in range(2):
                completion = await self._send_adapting(messages, schema, spent)
                reason = _reason_to_give_up(completion, messages)
                if reason:
                    self._record(completion.usage, False, spent)
                    return Reply(None, sum(spent, Usage()), reason)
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
            if down:
                problem = f"{Abstention.UNAVAILABLE}: {failure}. {failure.fix}"
            else:
                cause = _ABSTENTIONS.get(failure.fault, Abstention.REJECTED)
                problem = f"{cause}: {failure}."
            return Reply(None, sum(spent, Usage()), problem, down)
        return Reply(None, sum(spent, Usage()), f"{Abstention.UNREADABLE}: {problem}.")

    async def _send_adapting(
        self, messages: Sequence[Message], schema: Mapping[str, JsonValue], spent: list[Usage]
    ) -> Completion:
        """Sends a request, dropping each option that the model refuses. Raises CallFailed.

        The dropped options are remembered once a request works without them.
        """
        # The schema is copied, because litellm edits a schema in place for some providers.
        reply_format = {"name": "reply", "strict": True, "schema": from_json(to_json(schema))}
        wanted = {"temperature": 0, "response_format": {"type": "json_schema", "json_schema": reply_format}}
        dropped = set(self._refused_options)
        while True:
            options = {name: value for name, value in wanted.items() if name not in dropped}
            sent = _as_one_message(messages) if _SYSTEM_ROLE in dropped else messages
            try:
                completion = await self._send_with_retries(sent, options, spent)
            except CallFailed as failure:
                suspect = _suspect_option(str(failure), dropped)
                if failure.fault is not Fault.REQUEST or suspect in dropped:
                    raise
                dropped.add(suspect)
            else:
                self._refused_options |= dropped
                return completion

    async def _send_with_retries(
        self, messages: Sequence[Message], options: Mapping[str, object], spent: list[Usage]
    ) -> Completion:
        """Sends a request, and retries passing faults with jittered backoff. Raises CallFailed."""
        # The loop is written by hand, since setting up tenacity for each call costs the evaluator
        # measurable CPU.
        backoff = _FIRST_BACKOFF
        for _ in range(self._settings.retries):
            try:
                return await self._send_once(messages, options, spent)
            except CallFailed as failure:
                is_hopeless = self._outage and self._failures_in_a_row >= _HOPELESS_FAILURES
                if failure.fault is not Fault.PASSING or failure.retry_after > _LONGEST_WAIT or is_hopeless:
                    raise
            await asyncio.sleep(random.uniform(0, backoff))
            backoff = min(2 * backoff, _LONGEST_BACKOFF)
        return await self._send_once(messages, options, spent)

    async def _send_once(
        self, messages: Sequence[Message], options: Mapping[str, object], spent: list[Usage]
    ) -> Completion:
        """Sends one request, after any pause and the rate limit allow it. Raises CallFailed."""
        # Retry-After applies to the whole account, so it holds back every request and not only its own.
        pause = self._paused_until - time.monotonic()
        if pause > _LONGEST_WAIT:
            raise CallFailed(
                Fault.PASSING, f"it asked for a pause of {pause:.0f} s", "Check the quota.", pause
            )
        await asyncio.sleep(max(pause, 0))
        if self._rate:
            await self._rate.acquire()
        if self._before_call:
            self._before_call(self.name)
        try:
            completion = await complete(self._settings, messages, options)
        except CallFailed as failure:
            self._failures_in_a_row += 1
            pause = min(failure.retry_after, 10 * _LONGEST_WAIT)
            self._paused_until = max(self._paused_until, time.monotonic() + pause)
            self._record(Usage(calls=1), False, spent)
            raise
        self._failures_in_a_row = 0
        return completion

    async def _is_down(self, failure: CallFailed, spent: list[Usage]) -> bool:
        """Says whether a failure means that the model is down, and not that one request was refused.

        An account without credit and an unwelcome text both get a 400, so a harmless request is sent to tell
        them apart.
        """
        if failure.fault is not Fault.REQUEST:
            return failure.fault not in _ABSTENTIONS
        try:
            completion = await self._send_with_retries([{"role": "user", "content": "Say OK."}], {}, spent)
        except CallFailed:
            return True
        self._record(completion.usage, False, spent)
        return False

    def _record(self, usage: Usage, ok: bool, spent: list[Usage]) -> None:
        """Adds a request's usage to `spent`, and reports the request to `on_call`."""
        spent.append(usage)
        if self._on_call:
            self._on_call(self.name, usage, ok)


def _suspect_option(refusal: str, dropped: set[str]) -> str:
    """Names the part of a request that an error most likely objects to."""
    if "temperature" not in dropped and "temperature" in refusal.lower():
        return "temperature"
    if _SYSTEM_ROLE not in dropped and _NO_SYSTEM_ROLE.search(refusal):
        return _SYSTEM_ROLE
    # Providers have many ways to word the refusal of a schema.
    return "response_format"


def _as_one_message(messages: Sequence[Message]) -> list[Message]:
    """Joins the messages into one from the user, for a model that has no system role."""
    return [{"role": "user", "content": "\n\n".join(message["content"] for message in messages)}]


def _reason_to_give_up(completion: Completion, messages: Sequence[Message]) -> str | None:
    """Says why a reply must be neither read nor asked for again, or returns None if there is no reason.

    Either the model declined the content, or it read only part of the prompt.
    """
    if completion.refused or declines(completion):
        return f"{Abstention.REFUSED}: the model or its provider declined the content."
    tokens, prompt = completion.prompt_tokens, messages[-1]["content"]
    if tokens >= _SMALLEST_CONTEXT and len(prompt) > _MOST_CHARACTERS_PER_TOKEN * tokens:
        # A long run of one character takes very few tokens, so it counts as a single character.
        characters = len(re.sub(r"(?s)(.)\1{2,}", r"\1", prompt))
        if characters > _MOST_CHARACTERS_PER_TOKEN * tokens:
            return (
                f"{Abstention.TOO_LONG}: the model read {tokens:,} tokens of {len(prompt):,} characters. "
                "Raise its context length, or lower panel.transcript_limit."
            )
    return None


def _with_reminder(messages: Sequence[Message], problem: str) -> list[Message]:
    """Adds the last reply's problem to the request, since at temperature 0 a repeat gets the same reply."""
    *earlier, last = messages
    reminder = f"Your last reply could not be used: {problem}. Be brief, and send only the JSON object."
    return [*earlier, {**last, "content": f"{last['content']}\n\n{reminder}"}]
