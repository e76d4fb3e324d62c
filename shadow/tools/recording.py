"""Holds production's tool calls for one sample, and chooses the one that answers a candidate's call."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from http import HTTPStatus

from judges import Origin, Step, ToolCall
from sampler import RecordedCall
from sampler.tools import CallSettings, ToolSettings
from shadow.formats import values
from shadow.tools import calls, results
from shadow.tools.results import ToolResult
from shadow.tools.stamps import Stamps

# After these statuses the tool has not run: an MCP client signs in or opens a session, and calls again.
_TURNED_AWAY = (HTTPStatus.UNAUTHORIZED, HTTPStatus.NOT_FOUND)


@dataclass(frozen=True, slots=True)
class RecordedStep:
    """One of production's calls, with its result. If `server` is None, it matches on any tool server."""

    call: ToolCall
    result: ToolResult
    server: str | None = None
    latency: float = 0.0
    # This is False for a request that may have done more than its name says.
    understood: bool = True
    # When production made the call, or 0 if that is not known.
    at: float = 0.0

    @property
    def step(self) -> Step:
        return Step(shown(self.call), self.result.text)


Recording = Sequence[RecordedStep]


def from_messages(messages: Iterable[RecordedCall], tools: Mapping[str, ToolSettings]) -> Recording | None:
    """Build a recording from the calls that the proxy recorded, or return None if one was lost."""
    entries = []
    for message in sorted(messages, key=lambda message: message.captured_at):
        if message.request is None or message.response is None or message.server not in tools:
            return None
        call = calls.read(message.request, tools[message.server])
        mcp, response = bool(call.method), message.response
        if call.is_step and not (mcp and response.status in _TURNED_AWAY):
            result = results.from_response(response, mcp=mcp) or no_answer(mcp=mcp)
            tool_call = ToolCall(call.name, call.arguments)
            understood, at = call.rebuilt is not None, message.captured_at
            entries.append(RecordedStep(tool_call, result, message.server, response.latency, understood, at))
    return entries


def from_steps(steps: Iterable[Step], at: float = 0.0) -> Recording:
    """Rebuild a recording from those steps of a stored answer that passed the gateway."""
    entries = []
    for step in steps:
        if step.origin is Origin.REPORTED:
            continue
        call = step.via or step.call
        # A plain HTTP call is named by its method and path, like "GET /orders".
        mcp = not re.match(r"[A-Z]+ /", call.name)
        entries.append(RecordedStep(call, results.from_text(step.result, mcp=mcp), at=at))
    return entries


def shown(call: ToolCall) -> ToolCall:
    """Return the call as judges and the store see it, with a placeholder for each embedded file."""
    return ToolCall(values.string(call.name), values.storable(call.arguments))


def no_answer(*, mcp: bool) -> ToolResult:
    """Make the error result for a call that the tool server did not answer."""
    return results.failure(HTTPStatus.BAD_GATEWAY, "The tool server gave no answer.", mcp=mcp)


def identity_of_write(
    call: calls.Call, at: float, taken: Iterable[str], recording: Recording, settings: ToolSettings
) -> str:
    """Return the identity of production's write that differs only in its stamps, or else the call's own.

    `taken` has the identities of the candidate's earlier calls, each of which has used up one such write.
    """
    own = calls.identity(call.name, call.arguments, settings)
    namesakes = [
        (calls.identity(call.name, entry.call.arguments, settings), entry)
        for entry in recording
        if entry.call.name == call.name and entry.server in (None, settings.name)
    ]
    unused = Counter(identity for identity, _ in namesakes) - Counter(taken)
    if own in unused:
        return own
    arguments = calls.compared(call.name, call.arguments, settings)
    results_text = "\n".join(entry.result.text for entry in recording)
    for identity, entry in namesakes:
        recorded = calls.compared(call.name, entry.call.arguments, settings)
        stamps = Stamps(call.name, entry.at, at, results_text)
        if identity in unused and stamps.are_all_that_differ(recorded, arguments):
            return identity
    return own


def choose(
    call: calls.Call,
    identity: str,
    repeats: int,
    recording: Recording,
    settings: ToolSettings,
    declared: Callable[[str], CallSettings],
) -> tuple[Origin, RecordedStep | None]:
    """Return where a candidate's call gets its result, and production's matching call if there is one.

    `repeats` is the number of times that the candidate has already made the same call.
    """

    def reads(name: str, understood: bool) -> bool:
        return understood and declared(name).effect == "read"

    on_this_server = [entry for entry in recording if entry.server in (None, settings.name)]
    matches = [
        position
        for position, entry in enumerate(on_this_server)
        if entry.call.name == call.name
        and calls.identity(call.name, entry.call.arguments, settings) == identity
    ]
    is_read = reads(call.name, call.rebuilt is not None)
    # A write's result is reused only as often as production made it, so that a second refund diverges.
    if not matches or (not is_read and repeats >= len(matches)):
        return Origin.DIVERGED, None
    position = matches[min(repeats, len(matches) - 1)]
    written_since = not all(
        reads(later.call.name, later.understood) for later in on_this_server[position + 1 :]
    )
    can_rerun = is_read and declared(call.name).idempotency != "strong" and not written_since
    return Origin.RERUN if can_rerun else Origin.REUSED, on_this_server[position]
