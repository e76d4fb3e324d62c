"""Finds the conversations and the repeats in traffic that has no session key."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from stats.observations import Labels, Pairs
from stats.settings import GateSettings

# Identical requests are one unit only for this long. Later, they are a popular request and not a repeat.
REPEAT_SECONDS = 60

_INFERRED = "~"


def is_inferred(session: str) -> bool:
    """Returns whether a session label was made by `Linker`, and did not come with the traffic.

    An inferred unit is never waited for, since most have no second turn.
    """
    return session.startswith(_INFERRED)


def opening_request(session: str) -> str:
    """Returns the part of an inferred label that holds the digest of the unit's first request."""
    return session.partition("@")[0]


class Thread(NamedTuple):
    """Digests that say where a request stands in its conversation. They hold no text."""

    request: str
    # The conversation's beginning, and the exchange before this request. Both are empty on a first turn.
    opening: str
    previous: str
    # This request's last message with production's reply. The next turn has it as `previous`.
    exchange: str
    turns: int

    def encode(self) -> str:
        return ":".join(map(str, self))

    @classmethod
    def decode(cls, stored: str) -> Self:
        request, opening, previous, exchange, turns = stored.split(":")
        return cls(request, opening, previous, exchange, int(turns))


@dataclass(slots=True)
class _Conversation:
    label: str
    started_at: float
    last_at: float
    last_turn: Thread


class Linker:
    """Labels samples with their conversations. Give it each sample once, in order of capture."""

    def __init__(self, settings: GateSettings) -> None:
        self._idle, self._max_age = settings.session_idle, settings.session_max_age
        # A conversation has three keys: (opening, ""), ("", exchange) and (opening, exchange).
        self._conversations: dict[tuple[str, str], _Conversation] = {}
        # When each request was first seen, and its label then.
        self._requests: dict[str, tuple[float, str]] = {}
        # Exchanges that several conversations have had, such as a greeting and its reply.
        self._common_exchanges: set[str] = set()
        # For each session that a pair with a thread named: its conversation, and its label as a repeat.
        self._chains: dict[str, tuple[_Conversation, str]] = {}
        self._conversations_started = 0
        # The turns whose previous turn was in the sample, minus those whose previous turn was not.
        self._found_minus_missed = 0

    def linked(self, pairs: Pairs, threads: Labels) -> Pairs:
        """Gives a session to each pair that has a thread. A repeat gets its original's.

        A pair with both begins a chain of response ids. Its client may follow that, or resend its history,
        or never return, so it is linked by its thread, and the pairs with its session join it.
        """
        times, sessions = pairs.captured_at, pairs.sessions
        merged, apart = sessions.copy(), sessions.copy()
        has_thread, has_session = threads != "", sessions != ""
        has_chains = bool(self._chains) or bool((has_thread & has_session).any())
        for row in np.flatnonzero(has_thread | (has_session & has_chains)).tolist():
            time, session = float(times[row]), sessions[row]
            if threads[row]:
                thread = Thread.decode(threads[row])
                conversation = self._conversation_of(thread, time)
                apart[row] = conversation.label
                merged[row] = self._original_of(thread.request, time, conversation.label)
                if session:
                    self._chains[session] = conversation, merged[row]
            elif session in self._chains:
                conversation, label = self._chains[session]
                if self._is_open(conversation, time):
                    conversation.last_at = time
                    merged[row], apart[row] = label, conversation.label
        if len(times):
            self._forget_before(float(times[-1]))
        return replace(pairs, sessions=merged, repeats_apart=None if (merged == apart).all() else apart)

    def _conversation_of(self, thread: Thread, time: float) -> _Conversation:
        """Adds a turn to the conversation that it continues, or to a new one, and returns that."""
        conversation = self._continued_by(thread, time)
        if thread.previous and thread.previous not in self._common_exchanges:
            found = conversation is not None and conversation.last_turn.exchange == thread.previous
            self._found_minus_missed += 1 if found else -1
        if ("", thread.exchange) in self._conversations:
            self._common_exchanges.add(thread.exchange)
        if conversation is None:
            self._conversations_started += 1
            label = f"{_INFERRED}{thread.request}@{time}#{self._conversations_started}"
            conversation = _Conversation(label, time, time, thread)
        conversation.last_at, conversation.last_turn = time, thread
        self._conversations["", thread.exchange] = conversation
        if thread.opening:
            self._conversations[thread.opening, ""] = conversation
            self._conversations[thread.opening, thread.exchange] = conversation
        return conversation

    def _continued_by(self, thread: Thread, time: float) -> _Conversation | None:
        """Returns the open conversation that this turn continues, or None."""
        if not thread.previous:
            return None
        # The opening alone finds a conversation whose last turns were not sampled. The last exchange alone
        # finds a first turn, or a conversation whose oldest messages the client has dropped.
        keys = [(thread.opening, thread.previous), (thread.opening, "")]
        # Where most turns are not sampled, a common exchange that was sampled is probably somebody else's.
        if thread.previous not in self._common_exchanges or self._found_minus_missed >= 0:
            keys.append(("", thread.previous))
        for key in keys:
            conversation = self._conversations.get(key)
            if conversation is None or not self._is_open(conversation, time):
                continue
            is_next_turn = conversation.last_turn.exchange == thread.previous
            found_by_opening_alone = not key[1]
            # Requests that share a few-shot prompt share an opening too, but never grow longer.
            is_later_turn = found_by_opening_alone and thread.turns > conversation.last_turn.turns
            if is_next_turn or is_later_turn:
                return conversation
        return None

    def _is_open(self, conversation: _Conversation, time: float) -> bool:
        return time < min(conversation.last_at + self._idle, conversation.started_at + self._max_age)

    def _original_of(self, request: str, time: float, label: str) -> str:
        """Returns the label of the recent request that this one repeats, or `label` if it is no repeat."""
        original = self._requests.get(request)
        if original is None or time >= original[0] + REPEAT_SECONDS:
            original = self._requests[request] = (time, label)
        return original[1]

    def _forget_before(self, time: float) -> None:
        """Drops the conversations that have closed by this time, and the requests too old to be repeated."""
        self._conversations = {
            key: conversation
            for key, conversation in self._conversations.items()
            if self._is_open(conversation, time)
        }
        self._chains = {
            session: chain for session, chain in self._chains.items() if self._is_open(chain[0], time)
        }
        self._common_exchanges = {
            exchange for exchange in self._common_exchanges if ("", exchange) in self._conversations
        }
        self._requests = {
            request: original
            for request, original in self._requests.items()
            if time < original[0] + REPEAT_SECONDS
        }
