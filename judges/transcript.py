"""What was asked and what a side replied, free of wire format."""

from dataclasses import dataclass
from enum import StrEnum

from pydantic import JsonValue


class Outcome(StrEnum):
    """How a side's attempt to answer ended."""

    ANSWERED = "answered"
    TOOL_CALL = "tool_call"
    # The agent stopped to ask a person. The text has its question, and the tool calls wait for the reply.
    INTERRUPTED = "interrupted"
    REFUSED = "refused"
    TRUNCATED = "truncated"
    ERROR = "error"
    TIMEOUT = "timeout"

    @property
    def failed(self) -> bool:
        """Whether the side gave nothing that could be judged."""
        return self in (Outcome.ERROR, Outcome.TIMEOUT)

    @property
    def paused(self) -> bool:
        """Whether the side waits for a tool's result or a person's reply, so that its text is not final."""
        return self in (Outcome.TOOL_CALL, Outcome.INTERRUPTED)


class Origin(StrEnum):
    """Where the result of a step came from."""

    # The call was not part of a replay.
    LIVE = "live"
    # Production made the same call, and its recorded result was used.
    REUSED = "reused"
    # Production made the same call, and the real tool was asked again.
    RERUN = "rerun"
    # Production did not make this call.
    DIVERGED = "diverged"
    # The call went to a host that nobody declared, and the candidate's seal refused it.
    REFUSED = "refused"
    # The agent's response reported the call, and the tool gateway did not see it.
    REPORTED = "reported"


@dataclass(frozen=True, slots=True)
class Tool:
    """A tool on offer. `parameters` is its JSON Schema."""

    name: str
    description: str = ""
    parameters: JsonValue = None


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A call to a tool. `arguments` holds the parsed JSON, or the raw text if that was not JSON."""

    name: str
    arguments: JsonValue
    id: str = ""


@dataclass(frozen=True, slots=True)
class Step:
    """A tool call that the agent ran itself on the way to its answer."""

    call: ToolCall
    result: str
    origin: Origin = Origin.LIVE
    # Whether the result stands in for a write that was never made.
    stand_in: bool = False
    # The request that the tool made through the tool gateway, where that has another name than the tool.
    via: ToolCall | None = None


@dataclass(frozen=True, slots=True)
class Turn:
    """One message of the conversation so far. `role` is system, user, assistant or tool."""

    role: str
    text: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str = ""


@dataclass(frozen=True, slots=True)
class Task:
    """What a side was asked: the conversation so far, the tools on offer, and the model requested."""

    turns: tuple[Turn, ...]
    tools: tuple[Tool, ...] = ()
    model: str | None = None


@dataclass(frozen=True, slots=True)
class Estimate:
    """Tokens as counted from the text of a task and its answer, and what that many would cost."""

    input_tokens: int
    output_tokens: int
    cost: float | None = None

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens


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
    # The input as the provider reports it, with or without the cached tokens: see `input_excludes_cache`.
    input_tokens: int | None = None
    # The output includes the reasoning tokens.
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    cost: float | None = None
    latency: float | None = None
    first_output: float | None = None
    # Whether the format reports cache writes and also counts them in `input_tokens`.
    cache_writes_in_input: bool = False
    # The part of `cache_write_tokens` that is kept for an hour.
    cache_write_hour_tokens: int | None = None
    service_tier: str | None = None
    # The size of the reasoning that the response showed, which is left out of `text`.
    estimated_reasoning_tokens: int = 0
    estimate: Estimate | None = None

    @property
    def has_usage(self) -> bool:
        return self.input_tokens is not None and self.output_tokens is not None

    @property
    def input_excludes_cache(self) -> bool:
        """Whether cached tokens come on top of `input_tokens`, as in Anthropic's format."""
        return self.cache_write_tokens is not None and not self.cache_writes_in_input
