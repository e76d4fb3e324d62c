"""The LangGraph server's runs: waited for, or streamed as values, updates or messages."""

import re
from collections.abc import Sequence

from pydantic import JsonValue

from judges import Answer, Task, Turn
from shadow.core.skips import Skip, SkipReason
from shadow.formats import values
from shadow.formats.agents.langchain_messages import Message, read_all
from shadow.formats.agents.langgraph_stream import Stream, failure, updates
from shadow.formats.agents.run import CONTINUE, Calls, Run
from shadow.formats.bodies import Event
from shadow.formats.finishes import Finish
from shadow.formats.values import fields

NAME = "langgraph"

_RUN = re.compile(r"/runs/(stream|wait)$")
_BACKGROUND_RUN = re.compile(r"/runs$")
# Only the server's own routes are listed, since a free skip of a real question would hide it from the gate.
_MANAGEMENT = re.compile(
    r"/threads(/[^/]+(/(state(/[^/]+)?|history|copy|stream|runs(/[^/]+(/(stream|join|cancel))?)?))?)?$"
    r"|/assistants(/[^/]+(/(graph|schemas|subgraphs|versions|latest))?)?$"
    r"|/store/(items(/search)?|namespaces)$|/runs/(cancel|crons(/[^/]+)?)$"
)
_QUESTION_FIELDS = frozenset({"input", "message", "messages", "prompt", "query", "question", "text"})
_READABLE_MODES = ("values", "updates", "messages", "messages-tuple")
_INTERRUPT_ID = re.compile(r"[0-9a-f]{32}")


def is_run(path: str, request: JsonValue) -> bool:
    body = fields(request)
    if _BACKGROUND_RUN.search(path):
        return "assistant_id" in body
    return bool(_RUN.search(path) and body)


def is_other_call(path: str, request: JsonValue) -> bool:
    is_search = path.endswith("/search")
    return bool(_MANAGEMENT.search(path)) and (is_search or _QUESTION_FIELDS.isdisjoint(fields(request)))


def why_no_answer(path: str, request: JsonValue) -> Skip | None:
    if _BACKGROUND_RUN.search(path):
        problem = "a background run answers later. Only runs that are waited for or streamed are compared."
        return Skip(SkipReason.SERVER_STATE, problem)
    asked = fields(request).get("stream_mode") or "values"
    modes = asked if isinstance(asked, list) else [asked]
    if path.endswith("/stream") and not any(mode in _READABLE_MODES for mode in modes):
        problem = f"its stream_mode has none of {', '.join(_READABLE_MODES)}. Have the client add one."
        return Skip(SkipReason.UNKNOWN_FORMAT, problem)
    return None


def task(request: JsonValue) -> Task:
    """Reads the run's input, or the reply to an interrupt. The thread's earlier turns are not in it."""
    body = fields(request)
    turns = _input_turns(body.get("input"))
    command = fields(body.get("command"))
    turns += _input_turns(command.get("update"))
    reply = command.get("resume")
    if fields(reply) and all(map(_INTERRUPT_ID.fullmatch, fields(reply))):
        turns += [Turn("user", values.rendered(value)) for value in fields(reply).values()]
    elif reply is not None:
        turns.append(Turn("user", values.rendered(reply)))
    return Task(tuple(turns) or (Turn("user", CONTINUE),))


def answer(response: JsonValue, request: JsonValue) -> Answer:
    """Reads the final state that `/runs/wait` returns, which holds the whole thread."""
    if "__error__" in fields(response):
        return Answer(error=failure(fields(response)["__error__"]))
    return streamed([Event("values", response, 0)], request)


def streamed(events: Sequence[Event], request: JsonValue) -> Answer:
    """Reads a stream in any mix of modes. A message that several modes or subgraphs report counts once."""
    stream = Stream(events, fields(request))
    own, inner = stream.messages()
    run = Run(Calls(call for message in stream.earlier for call in message.turn.tool_calls))
    run.error, run.questions = stream.error, stream.questions()
    answered = {message.turn.tool_call_id for _, message in own + inner}
    for _, message in sorted(own + inner, key=lambda seen: seen[0]):
        _note(message, run, answered)
    replies = [message for _, message in own if message.turn.role == "assistant"]
    if replies:
        last = replies[-1]
        run.texts.append(last.turn.text)
        run.finish = Finish.of(last.finish_reason)
        for call in last.turn.tool_calls:
            if call.id not in answered:
                run.calls.add(call)
    if run.calls.pending():
        if stream.hides_interrupts and not run.questions:
            run.questions.append("")
    elif not any(run.texts) and not run.questions:
        # A tool may return directly to the user, and a graph may answer in another field of its state.
        results = [message.turn.text for _, message in own[-1:] if message.turn.role == "tool"]
        run.texts = [stream.other_output() or "".join(results)]
    return run.answer()


def is_output(event: Event) -> bool:
    mode = event.name.partition("|")[0]
    if mode == "updates":
        messages = [message for update in updates(event) for message in read_all(update.get("messages"))]
    elif mode == "values":
        messages = read_all(fields(event.data).get("messages"))[-1:]
    else:
        messages = read_all(event.data) if mode.startswith("messages") else []
    return any(
        message.turn.role == "assistant" and (message.turn.text or message.turn.tool_calls)
        for message in messages
    )


def _input_turns(state: JsonValue) -> list[Turn]:
    """Reads a graph's input. Fields beside its messages are shown first, as JSON."""
    messages = read_all(fields(state).get("messages"))
    if not messages:
        return [Turn("user", values.rendered(state))] if state else []
    others: JsonValue = {key: value for key, value in fields(state).items() if value and key != "messages"}
    context = [Turn("system", values.rendered(others))] if others else []
    return context + [message.turn for message in messages]


def _note(message: Message, run: Run, answered: set[str]) -> None:
    """Adds a message's tokens to the run, with its result or those of its calls that got one."""
    turn = message.turn
    if turn.role == "tool":
        run.calls.finish(turn.tool_call_id, turn.text, message.name)
    elif turn.role == "assistant":
        run.usages.append(message.usage)
        for call in turn.tool_calls:
            if call.id in answered:
                run.calls.add(call)
