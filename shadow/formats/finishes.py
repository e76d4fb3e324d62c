"""Interprets the finish reason that a provider gives for a response."""

from dataclasses import dataclass
from typing import Self

from pydantic import JsonValue

from judges import FILTERED_FINISHES, Outcome, ToolCall
from shadow.formats.values import string

_CUT_SHORT = frozenset(
    {"length", "max_tokens", "max_output_tokens", "max_completion_tokens", "model_length", "token_limit"}
    | {"model_context_window_exceeded", "context_length_exceeded", "pause_turn", "compaction", "repetition"}
)
_FAILED = frozenset(
    {"abort", "aborted", "cancelled", "canceled", "insufficient_system_resource", "too_many_tool_calls"}
    | {"malformed_function_call", "malformed_response", "unexpected_tool_call", "missing_thought_signature"}
    | {"malformed_model_output", "malformed_tool_use"}
)
_FAILURE_WORDS = ("error", "fail", "timeout")


@dataclass(frozen=True, slots=True)
class Finish:
    """How a response ended: cut short, refused by a filter, failed, or normally if no field is set."""

    truncated: bool = False
    refused: bool = False
    error: str | None = None

    @classmethod
    def of(cls, *reasons: JsonValue) -> Self:
        """Reads all of a response's reasons: a gateway gives its own, and its provider's too."""
        names = [string(reason).lower() for reason in reasons]
        failures = [name for name in names if _is_failure(name)]
        return cls(
            truncated=not _CUT_SHORT.isdisjoint(names),
            refused=not FILTERED_FINISHES.isdisjoint(names),
            error=f"the response finished with {failures[0][:60]}" if failures else None,
        )

    def outcome(self, calls: tuple[ToolCall, ...], refusal: str = "") -> Outcome:
        """Returns the answer's outcome. The reader overrides it if the answer has an error."""
        if self.truncated:
            return Outcome.TRUNCATED
        if self.refused or refusal:
            return Outcome.REFUSED
        return Outcome.TOOL_CALL if calls else Outcome.ANSWERED


def _is_failure(reason: str) -> bool:
    if reason in FILTERED_FINISHES:
        return False
    return reason in _FAILED or any(word in reason for word in _FAILURE_WORDS)
