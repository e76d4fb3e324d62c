"""Defines the interface of an agent protocol, and recognises the one that a request speaks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from pydantic import JsonValue

from judges import Answer, Task
from shadow.core.skips import Skip
from shadow.formats.agents import a2a, adk, ag_ui, langgraph, vercel
from shadow.formats.bodies import Event


class AgentFormat(Protocol):
    """An agent server's protocol. Each is a module of this package.

    `request` is the request's parsed body. A response may repeat earlier turns, or finish a call that one of
    them began, so it is read together with its request.
    """

    NAME: str

    def is_run(self, path: str, request: JsonValue) -> bool:
        """Returns whether the request asks an agent to run, in this protocol."""

    def is_other_call(self, path: str, request: JsonValue) -> bool:
        """Returns whether a request that is no run polls, cancels, reconnects or manages a conversation."""

    def why_no_answer(self, path: str, request: JsonValue) -> Skip | None:
        """Says why the response to this run cannot hold its answer, or returns None."""

    def task(self, request: JsonValue) -> Task: ...
    def answer(self, response: JsonValue, request: JsonValue) -> Answer: ...
    def streamed(self, events: Sequence[Event], request: JsonValue) -> Answer: ...
    def is_output(self, event: Event) -> bool: ...


AGENT_FORMATS: tuple[AgentFormat, ...] = (langgraph, a2a, adk, ag_ui, vercel)


@dataclass(frozen=True, slots=True)
class AgentRequest:
    """A protocol with one request's body, which together are the `Format` of that request's responses."""

    protocol: AgentFormat
    body: JsonValue

    def task(self, request: JsonValue) -> Task:
        return self.protocol.task(request)

    def answer(self, response: JsonValue) -> Answer:
        return self.protocol.answer(response, self.body)

    def streamed(self, events: Sequence[Event]) -> Answer:
        return self.protocol.streamed(events, self.body)

    def is_output(self, event: Event) -> bool:
        return self.protocol.is_output(event)


def protocol_of(path: str, body: JsonValue) -> AgentFormat | None:
    """Returns the protocol in which the request asks for a run, or None."""
    return next((protocol for protocol in AGENT_FORMATS if protocol.is_run(path, body)), None)


def is_other_call(path: str, body: JsonValue) -> bool:
    """Returns whether a request that is no run is one of any protocol's other operations."""
    return any(protocol.is_other_call(path, body) for protocol in AGENT_FORMATS)
