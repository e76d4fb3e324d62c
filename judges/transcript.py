"""What was asked and what a side replied, free of wire format."""

from dataclasses import dataclass
from enum import StrEnum

from pydantic import JsonValue


class Outcome(StrEnum):
    ANSWERED = "answered"
    TOOL_CALL = "tool_call"
    REFUSED = "refused"
    TRUNCATED = "truncated"
    ERROR = "error"
    TIMEOUT = "timeout"

    @property
    def failed(self) -> bool:
        """Whether the side gave nothing that could be judged."""
        return self in (Outcome.ERROR, Outcome.TIMEOUT)


class Origin(StrEnum):
    """Where the result of a step came from."""

    LIVE = "live"
    REUSED = "reused"
    RERUN = "rerun"
    DIVERGED = "diverged"


@dataclass(frozen=True, slots=True)
class Tool:
    """A tool on offer. `parameters` is its JSON Schema."""

    name: str
    description: str = ""
    parameters: JsonValue = None


@dataclass(frozen=True, slots=True)
class ToolCall:
    """`arguments` are parsed, or the raw text where that was not JSON."""

    name: str
    arguments: JsonValue
    id: str = ""


@dataclass(frozen=True, slots=True)
class Step:
    """A tool call that the agent ran itself on the way to its answer."""

    call: ToolCall
    result: str
    origin: Origin = Origin.LIVE
    stand_in: bool = False


@dataclass(frozen=True, slots=True)
class Turn:
    """One message so far. `role` is system, user, assistant or tool."""

    role: str
    text: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str = ""


@dataclass(frozen=True, slots=True)
class Task:
    turns: tuple[Turn, ...]
    tools: tuple[Tool, ...] = ()
    model: str | None = None


@dataclass(frozen=True, slots=True)
class Answer:
    """A side's reply, or its failure to give one. What was not reported is None."""

    text: str = ""
    outcome: Outcome = Outcome.ANSWERED
    tool_calls: tuple[ToolCall, ...] = ()
    steps: tuple[Step, ...] = ()
    error: str | None = None
    model: str | None = None
    response_id: str | None = None
    # As the provider reports it. Those that report cache writes leave cached tokens out of it.
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    cost: float | None = None
    latency: float | None = None
    first_output: float | None = None
