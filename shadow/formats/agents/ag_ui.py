"""The AG-UI protocol: a request with the whole conversation, answered by a stream of events."""

from collections.abc import Sequence

from pydantic import JsonValue

from judges import Answer, Task, Turn
from shadow.core.skips import Skip, SkipReason
from shadow.formats import openai_chat, values
from shadow.formats.agents.run import CONTINUE, ENDED_EARLY, Calls, Run, Usage
from shadow.formats.bodies import Event
from shadow.formats.google_json import camel_fields
from shadow.formats.values import Object, fields, objects, string

NAME = "ag_ui"

_TEXT = ("TEXT_MESSAGE_CONTENT", "TEXT_MESSAGE_CHUNK")
_CALL = ("TOOL_CALL_START", "TOOL_CALL_ARGS", "TOOL_CALL_CHUNK")
_NOT_SAID = ("reasoning", "activity")


def is_run(path: str, request: JsonValue) -> bool:
    return camel_fields(request).keys() >= {"threadId", "runId", "messages"}


def is_other_call(path: str, request: JsonValue) -> bool:
    return False


def why_no_answer(path: str, request: JsonValue) -> Skip | None:
    return None


def task(request: JsonValue) -> Task:
    """Reads the application's context and state, the conversation, and any reply to an interrupt."""
    body = camel_fields(request)
    shared = {key: body[key] for key in ("context", "state") if body.get(key)}
    turns = [Turn("system", values.rendered(shared))] if shared else []
    turns += map(_turn, _messages(body))
    for reply in objects(body.get("resume")):
        turns.append(Turn("user", values.rendered(reply.get("payload", reply.get("status")))))
    return Task(tuple(turns) or (Turn("user", CONTINUE),), values.tools(body.get("tools")))


def answer(response: JsonValue, request: JsonValue) -> Answer:
    if objects(response):
        return streamed([Event("", data, 0) for data in objects(response)], request)
    if error := values.failure(response):
        return Answer(error=error)
    raise Skip(SkipReason.UNKNOWN_FORMAT, "AG-UI is read only as JSON events, which this response is not.")


def streamed(events: Sequence[Event], request: JsonValue) -> Answer:
    progress = _Progress(camel_fields(request))
    for event in events:
        progress.read(camel_fields(event.data))
    return progress.answer()


def is_output(event: Event) -> bool:
    data = fields(event.data)
    return data.get("type") in _CALL or (data.get("type") in _TEXT and bool(data.get("delta")))


class _Progress:
    """A run as its client knows it, from the events so far."""

    def __init__(self, request: Object) -> None:
        earlier = _messages(request)
        self._earlier_ids = {string(message.get("id")) for message in earlier}
        self._run = Run(Calls(call for message in earlier for call in _turn(message).tool_calls))
        self._run.error = ENDED_EARLY
        self._fragments: dict[str, list[JsonValue]] = {}
        self._others_ids: set[str] = set()
        # A chunk that names no message or call continues the last one.
        self._message_id = self._call_id = ""
        self._snapshot: list[Object] = []
        # What the run gave beside messages: its result, or else its state with the patches since.
        self._result: JsonValue = None
        self._state: list[JsonValue] = []

    def read(self, event: Object) -> None:
        kind, calls = event.get("type"), self._run.calls
        if kind in ("TEXT_MESSAGE_START", *_TEXT):
            self._message_id = string(event.get("messageId")) or self._message_id
            if event.get("role") not in (None, "assistant") or event.get("subagentRunId"):
                self._others_ids.add(self._message_id)
            if self._message_id not in self._others_ids:
                self._fragments.setdefault(self._message_id, []).append(event.get("delta"))
        elif kind in _CALL:
            self._call_id = string(event.get("toolCallId")) or self._call_id
            calls.begin(self._call_id, event.get("toolCallName"))
            calls.extend(self._call_id, event.get("delta"))
        elif kind == "TOOL_CALL_RESULT":
            calls.finish(string(event.get("toolCallId")), values.content(event.get("content")))
        elif kind == "MESSAGES_SNAPSHOT":
            self._snapshot = _messages(event)
        elif kind == "STATE_SNAPSHOT":
            self._state = [event.get("snapshot")]
        elif kind == "STATE_DELTA":
            self._state.append(event.get("delta"))
        elif kind == "CUSTOM" and event.get("name") == "on_interrupt":
            # LangGraph's adapter reported interrupts this way before the protocol had them.
            self._run.questions.append(values.rendered(event.get("value")))
        elif kind in ("RUN_FINISHED", "RUN_ERROR"):
            self._end(event)

    def answer(self) -> Answer:
        run = self._run
        run.texts = [values.joined(fragments) for fragments in self._fragments.values()]
        self._add_snapshot()
        if not (any(run.texts) or run.questions or run.calls.pending()):
            outputs = [self._result] if self._result else self._state
            run.texts = [values.rendered(output) for output in outputs]
        return run.answer()

    def _end(self, event: Object) -> None:
        run, outcome = self._run, fields(event.get("outcome"))
        run.error, self._result = None, event.get("result")
        if event.get("type") == "RUN_ERROR":
            run.error = string(event.get("message")) or string(event.get("code")) or "the run failed"
        elif outcome.get("type") == "interrupt":
            interrupts = objects(outcome.get("interrupts"))
            run.questions = [string(interrupt.get("message")) for interrupt in interrupts] or [""]
        elif outcome.get("type") == "cancelled":
            run.error = "the run was cancelled"
        for usage in map(camel_fields, objects(event.get("usage"))):
            counts = [usage.get(key) for key in ("inputTokens", "outputTokens", "cachedInputTokens")]
            run.usages.append(Usage.of(usage.get("model"), *counts, usage.get("cacheWriteInputTokens")))

    def _add_snapshot(self) -> None:
        """Adds what only the last snapshot of the messages holds. It repeats old turns and streamed ones."""
        turns: list[Turn] = []
        for message in self._snapshot:
            if message.get("role") == "user" or string(message.get("id")) in self._earlier_ids:
                turns.clear()
            else:
                turns.append(_turn(message))
        calls = self._run.calls
        streamed_ids = {call.id for call in calls.pending()} | {step.call.id for step in calls.steps()}
        for turn in turns:
            for call in turn.tool_calls:
                if call.id not in streamed_ids:
                    calls.add(call)
            if turn.role == "tool":
                calls.finish(turn.tool_call_id, turn.text)
        replies = [turn.text for turn in turns if turn.role == "assistant" and turn.text]
        # A client replaces its messages with the snapshot, unless more were streamed after it.
        if len(replies) >= sum(map(bool, self._run.texts)):
            self._run.texts = replies


def _messages(holder: Object) -> list[Object]:
    messages = map(camel_fields, objects(holder.get("messages")))
    return [message for message in messages if message.get("role") not in _NOT_SAID]


def _turn(message: Object) -> Turn:
    content = message.get("content")
    if isinstance(content, list):
        # A binary part names its kind of media only in its MIME type.
        content = [
            {"type": values.media_placeholder(string(part.get("mimeType"))) or "file"}
            if part.get("type") == "binary"
            else part
            for part in objects(content)
        ]
    calls = tuple(map(openai_chat.call, objects(message.get("toolCalls"))))
    role = values.role(message.get("role"))
    return Turn(role, values.content(content), calls, string(message.get("toolCallId")))
