"""The API server of Google's Agent Development Kit: `/run` and `/run_sse`."""

import re
from collections.abc import Sequence
from dataclasses import replace

from pydantic import JsonValue

from judges import Answer, Task, Turn
from shadow.core.skips import Skip
from shadow.formats import values
from shadow.formats.agents.run import CONTINUE, ENDED_EARLY, Run, Usage
from shadow.formats.bodies import Event
from shadow.formats.finishes import Finish
from shadow.formats.gemini_generate_content import part_text, parts_of
from shadow.formats.google_json import camel_fields
from shadow.formats.values import Object, fields, string

NAME = "adk"

_RUN = re.compile(r"/run(_sse)?$")
_MANAGEMENT = re.compile(r"/apps/[^/]+/users/[^/]+/|/list-apps$")
# The calls by which the kit itself asks a person to confirm, to sign in or to answer.
_ASKS = "adk_request_"


def is_run(path: str, request: JsonValue) -> bool:
    return bool(_RUN.search(path)) and camel_fields(request).keys() >= {"userId", "sessionId"}


def is_other_call(path: str, request: JsonValue) -> bool:
    return bool(_MANAGEMENT.search(path))


def why_no_answer(path: str, request: JsonValue) -> Skip | None:
    return None


def task(request: JsonValue) -> Task:
    """Reads the new message. The session's earlier turns are not in the request."""
    parts = parts_of(camel_fields(request).get("newMessage"))
    turns = []
    for result in _members(parts, "functionResponse"):
        text = values.rendered(result.get("response"))
        is_persons = string(result.get("name")).startswith(_ASKS)
        turns.append(Turn("user", text) if is_persons else Turn("tool", text, (), string(result.get("id"))))
    if text := string("\n".join(filter(None, map(part_text, parts)))):
        turns.append(Turn("user", text))
    return Task(tuple(turns) or (Turn("user", CONTINUE),))


def answer(response: JsonValue, request: JsonValue) -> Answer:
    if not isinstance(response, list):
        return Answer(error=values.failure(response) or "the response is not a list of events")
    return _read(response)


def streamed(events: Sequence[Event], request: JsonValue) -> Answer:
    return _read([event.data for event in events]) if events else Answer(error=ENDED_EARLY)


def is_output(event: Event) -> bool:
    parts = parts_of(fields(event.data).get("content"))
    return any(part.get("functionCall") or part_text(part) for part in parts)


def _read(events: Sequence[JsonValue]) -> Answer:
    run = Run()
    # Partial events are repeated by the whole one that follows, so they matter only if that never comes.
    partials: list[Object] = []
    # The calls that wait for a person. The kit gives them a result that only says so.
    waiting: set[str] = set()
    long_running: set[str] = set()
    for data in events:
        event = camel_fields(data)
        if isinstance(data, str) and "error" in data[:20]:
            # Older servers write an error into JSON without escaping it.
            run.error = string(data)
        elif event.get("error"):
            run.error = values.failure(data)
        elif event.get("partial"):
            partials += parts_of(event.get("content"))
        else:
            if event.get("content") or event.get("errorCode"):
                partials.clear()
            _note_calls(event, run, waiting)
            _note_reply(event, run)
            if isinstance(call_ids := event.get("longRunningToolIds"), list):
                long_running.update(map(string, call_ids))
    if partials:
        run.texts = [values.joined(map(part_text, partials))]
        run.error = run.error or ENDED_EARLY
    if any(call.id in long_running for call in run.calls.pending()):
        # A long-running tool is how an agent waits for a person in a way of its own.
        run.questions.append("")
    answer = run.answer()
    if not (answer.text or answer.tool_calls or run.questions) and answer.steps:
        # With `skipSummarization`, a tool's result is the reply.
        return replace(answer, text=answer.steps[-1].result)
    return answer


def _note_calls(event: Object, run: Run, waiting: set[str]) -> None:
    parts = parts_of(event.get("content"))
    actions = camel_fields(event.get("actions"))
    waiting.update(fields(actions.get("requestedToolConfirmations")))
    waiting.update(fields(actions.get("requestedAuthConfigs")))
    for call in _members(parts, "functionCall"):
        if string(call.get("name")).startswith(_ASKS):
            arguments = camel_fields(call.get("args"))
            hint = fields(arguments.get("toolConfirmation")).get("hint")
            run.questions.append(string(hint or arguments.get("message")))
        else:
            run.calls.add(values.tool_call(call.get("name"), call.get("args"), call.get("id")))
    for result in _members(parts, "functionResponse"):
        call_id = string(result.get("id"))
        if call_id not in waiting:
            run.calls.finish(call_id, values.rendered(result.get("response")), result.get("name"))


def _note_reply(event: Object, run: Run) -> None:
    parts = parts_of(event.get("content"))
    if text := values.joined(map(part_text, parts)) or values.rendered(event.get("output")):
        run.texts = [text]
    if code := event.get("errorCode"):
        # The code may be a model's reason for finishing, such as a filter or the token limit.
        run.finish = Finish.of(code)
        if not (run.finish.truncated or run.finish.refused):
            run.error = string(event.get("errorMessage")) or values.rendered(code)
    elif parts:
        # An agent may retry, or hand over to another, after an error.
        run.finish, run.error = Finish.of(event.get("finishReason")), None
    if usage := camel_fields(event.get("usageMetadata")):
        prompt = _sum(usage, "promptTokenCount", "toolUsePromptTokenCount")
        # Only some models leave their thoughts out of the candidates' count, so the total is preferred.
        output = _sum(usage, "totalTokenCount") - prompt
        if output <= 0:
            output = _sum(usage, "candidatesTokenCount", "thoughtsTokenCount")
        run.usages.append(
            Usage.of(event.get("modelVersion"), prompt, output, usage.get("cachedContentTokenCount"))
        )


def _members(parts: Sequence[Object], kind: str) -> list[Object]:
    return [camel_fields(part[kind]) for part in parts if part.get(kind)]


def _sum(usage: Object, *names: str) -> int:
    return sum(values.count(usage.get(name)) or 0 for name in names)
