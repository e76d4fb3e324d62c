"""Collects what an agent did in one run, in any protocol, and makes an answer of it."""

from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from pydantic import JsonValue

from judges import Answer, Origin, Outcome, Step, ToolCall
from shadow.formats import values
from shadow.formats.finishes import Finish

# Stands for the user's turn in a request that only lets a paused run go on.
CONTINUE = "[The user lets the agent continue.]"
ENDED_EARLY = "the stream ended before the run finished"
_NO_ID = "\0"


@dataclass(frozen=True, slots=True)
class Usage:
    """The tokens of one model call. The input includes cached tokens, and the output includes reasoning."""

    model: str = ""
    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0

    @classmethod
    def of(cls, model: JsonValue, *counts: JsonValue) -> "Usage":
        """Reads the counts in the order of the fields. One that is missing or malformed is zero."""
        return cls(values.string(model), *(values.count(count) or 0 for count in counts))


@dataclass(slots=True)
class _Call:
    name: str = ""
    arguments: JsonValue = None
    fragments: list[JsonValue] = field(default_factory=list)
    result: str | None = None

    def whole(self, call_id: str) -> ToolCall:
        arguments = self.arguments
        if not (arguments and isinstance(arguments, dict)):
            arguments = values.joined(self.fragments) or arguments
        return values.tool_call(self.name, arguments, "" if call_id.startswith(_NO_ID) else call_id)


class Calls:
    """Tool calls by id. A call becomes a step when its result arrives, and is pending until then.

    `earlier` has the calls of earlier runs. One of them counts only if its result arrives in this run.
    """

    def __init__(self, earlier: Iterable[ToolCall] = ()) -> None:
        self._earlier = {call.id: _Call(call.name, call.arguments) for call in earlier}
        self._open: dict[str, _Call] = {}
        self._begun: list[tuple[str, _Call]] = []
        # The keys of calls that have no id, by their tool's name, which is all that their results give.
        self._unnamed: dict[str, deque[str]] = defaultdict(deque)

    def begin(self, call_id: str, name: JsonValue = None, arguments: JsonValue = None) -> None:
        """Notes a call, or what more is known of it. An id that already has its result begins a new call."""
        call = self._open.get(call_id)
        if call is None or call.result is not None:
            call = self._open[call_id] = _Call()
            self._begun.append((call_id, call))
        call.name = values.string(name) or call.name
        if arguments is not None:
            call.arguments = arguments

    def add(self, call: ToolCall) -> str:
        """Notes a whole call, and returns the key for its result, which is its id if it has one."""
        key = call.id or self._new_key()
        if not call.id:
            self._unnamed[call.name].append(key)
        self.begin(key, call.name, call.arguments)
        return key

    def extend(self, call_id: str, fragment: JsonValue) -> None:
        """Adds a piece of a call's arguments."""
        self.begin(call_id)
        self._open[call_id].fragments.append(fragment)

    def finish(self, call_id: str, result: str, name: JsonValue = None, arguments: JsonValue = None) -> None:
        """Gives a call its result. A later result for the same call replaces it."""
        call_id = call_id or self._first_pending(values.string(name))
        if call_id not in self._open:
            earlier = self._earlier.get(call_id, _Call(values.string(name)))
            self.begin(call_id, earlier.name, earlier.arguments)
        call = self._open[call_id]
        call.result, call.arguments = result, arguments or call.arguments

    def steps(self) -> tuple[Step, ...]:
        return tuple(
            Step(call.whole(call_id), call.result, Origin.REPORTED)
            for call_id, call in self._begun
            if call.result is not None
        )

    def pending(self) -> tuple[ToolCall, ...]:
        return tuple(call.whole(call_id) for call_id, call in self._begun if call.result is None)

    def _first_pending(self, name: str) -> str:
        keys = self._unnamed[name]
        return keys.popleft() if keys else self._new_key()

    def _new_key(self) -> str:
        return f"{_NO_ID}{len(self._begun)}"


@dataclass(slots=True)
class Run:
    """What a format has read of a run so far."""

    calls: Calls = field(default_factory=Calls)
    # What the agent said to the user, one entry for each message.
    texts: list[str] = field(default_factory=list)
    usages: list[Usage] = field(default_factory=list)
    # What the agent stopped to ask a person, one entry for each interrupt. An entry may be empty.
    questions: list[str] = field(default_factory=list)
    finish: Finish = field(default_factory=Finish)
    error: str | None = None

    def answer(self) -> Answer:
        pending = self.calls.pending()
        said = [values.without_thinking(text)[0] for text in self.texts]
        said += [question for question in self.questions if question not in said]
        answer = Answer(
            text="\n\n".join(filter(None, said)),
            outcome=Outcome.INTERRUPTED if self.questions else self.finish.outcome(pending),
            tool_calls=pending,
            steps=self.calls.steps(),
            error=self.error or self.finish.error,
        )
        return self._with_usage(answer)

    def _with_usage(self, answer: Answer) -> Answer:
        """Sums the model calls. The run is named and priced by the model that used the most tokens."""
        if not self.usages:
            return answer
        tokens: dict[str, int] = {}
        for usage in self.usages:
            tokens[usage.model] = tokens.get(usage.model, 0) + usage.input + usage.output
        answer = replace(answer, model=max(tokens, key=tokens.__getitem__) or None)
        if not any(tokens.values()):
            return answer
        cache_writes = sum(usage.cache_write for usage in self.usages) or None
        return replace(
            answer,
            input_tokens=values.count(sum(usage.input for usage in self.usages)),
            output_tokens=values.count(sum(usage.output for usage in self.usages)),
            cache_read_tokens=values.count(sum(usage.cache_read for usage in self.usages) or None),
            cache_write_tokens=values.count(cache_writes),
            cache_writes_in_input=cache_writes is not None,
        )
