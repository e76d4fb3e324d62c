"""What production's tools answered in one sample, and which of it a candidate's call is given."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from http import HTTPStatus

from judges import Origin, Step, ToolCall
from sampler import RecordedCall
from sampler.tools import CallSettings, ToolSettings
from shadow.formats import values
from shadow.tools import calls, results
from shadow.tools.results import ToolResult

# The client signs in or opens a session, and calls again. The tool has not run.
_TURNED_AWAY = (HTTPStatus.UNAUTHORIZED, HTTPStatus.NOT_FOUND)


@dataclass(frozen=True, slots=True)
class RecordedStep:
    """One of production's calls. Without a `server` it counts as made to each."""

    call: ToolCall
    result: ToolResult
    server: str | None = None
    latency: float = 0.0
    # False for a request that may have done more than its name says.
    understood: bool = True

    @property
    def step(self) -> Step:
        return Step(shown(self.call), self.result.text)


Recording = Sequence[RecordedStep]


def from_messages(messages: Iterable[RecordedCall], tools: Mapping[str, ToolSettings]) -> Recording | None:
    """None where a call was lost."""
    entries = []
    for message in sorted(messages, key=lambda message: message.captured_at):
        if message.request is None or message.response is None or message.server not in tools:
            return None
        call = calls.read(message.request, tools[message.server])
        mcp, response = bool(call.method), message.response
        if call.is_step and not (mcp and response.status in _TURNED_AWAY):
            result = results.from_response(response, mcp=mcp) or no_answer(mcp=mcp)
            made = ToolCall(call.name, call.arguments)
            entries.append(
                RecordedStep(made, result, message.server, response.latency, call.rebuilt is not None)
            )
    return entries


def from_steps(steps: Iterable[Step]) -> Recording:
    """The recording that a stored answer still holds."""
    return [
        RecordedStep(step.call, results.from_text(step.result, mcp=not re.match(r"[A-Z]+ /", step.call.name)))
        for step in steps
    ]


def shown(call: ToolCall) -> ToolCall:
    """Fit for judges and the store, with a placeholder for each embedded file."""
    return ToolCall(values.string(call.name), values.storable(call.arguments))


def no_answer(*, mcp: bool) -> ToolResult:
    return results.failure(HTTPStatus.BAD_GATEWAY, "The tool server gave no answer.", mcp=mcp)


def choose(
    call: calls.Call,
    repeats: int,
    recording: Recording,
    settings: ToolSettings,
    declared: Callable[[str], CallSettings],
) -> tuple[Origin, RecordedStep | None]:
    """How a call counts after `repeats` like it, and production's matching call, if there is one."""

    def reads(name: str, understood: bool) -> bool:
        return understood and declared(name).effect == "read"

    here = [entry for entry in recording if entry.server in (None, settings.name)]
    wanted = calls.identity(call.name, call.arguments, settings)
    matches = [
        position
        for position, entry in enumerate(here)
        if entry.call.name == call.name
        and calls.identity(call.name, entry.call.arguments, settings) == wanted
    ]
    is_read = reads(call.name, call.rebuilt is not None)
    # A write is given out as often as production made it, so that a second refund shows.
    if not matches or (not is_read and repeats >= len(matches)):
        return Origin.DIVERGED, None
    position = matches[min(repeats, len(matches) - 1)]
    written_since = not all(reads(each.call.name, each.understood) for each in here[position + 1 :])
    fresh = is_read and declared(call.name).idempotency != "strong" and not written_since
    return Origin.RERUN if fresh else Origin.REUSED, here[position]
