"""The Agent2Agent protocol, versions 0.3 and 1.0, over JSON-RPC and REST.

It has no fields for tool calls or tokens, so an answer has neither.
"""

import re
from collections.abc import Sequence

from pydantic import JsonValue

from judges import Answer, Task, Turn
from shadow.core.skips import Skip, SkipReason
from shadow.formats import values
from shadow.formats.agents.run import ENDED_EARLY, Run
from shadow.formats.bodies import Event
from shadow.formats.finishes import Finish
from shadow.formats.google_json import camel_fields
from shadow.formats.values import Object, fields, objects, string

NAME = "a2a"

_SENDS = ("message/send", "SendMessage")
_STREAMS = ("message/stream", "SendStreamingMessage")
_REST_RUN = re.compile(r"/message(:|%3[Aa])(send|stream)$")
_OTHER_METHOD = re.compile(
    r"(tasks|agent)/.+|(Get|List|Cancel|SubscribeTo|Create|Delete)(Task|\w*AgentCard)\w*"
)
_OTHER_PATH = re.compile(
    r"/tasks(/[^/]+(/pushNotificationConfigs.*)?)?$|/agent(-card)?\.json$|AgentCard$|/v1/card$"
)
_WAITING = ("input-required", "auth-required")
_FAILED = ("failed", "canceled", "cancelled")
_ENDED = ("completed", "rejected", *_WAITING, *_FAILED)
_ANSWERS_LATER = "the task answers later, to a poll or a push. Only tasks that are waited for are compared."


def is_run(path: str, request: JsonValue) -> bool:
    body = fields(request)
    if "jsonrpc" in body:
        return body.get("method") in _SENDS + _STREAMS
    return bool(_REST_RUN.search(path) and body)


def is_other_call(path: str, request: JsonValue) -> bool:
    body = fields(request)
    if "jsonrpc" in body:
        return bool(_OTHER_METHOD.fullmatch(string(body.get("method"))))
    return not body.keys() - {"id", "name", "url", "token", "authentication"} and bool(
        _OTHER_PATH.search(path)
    )


def why_no_answer(path: str, request: JsonValue) -> Skip | None:
    if path.endswith("stream") or fields(request).get("method") in _STREAMS:
        return None
    options = camel_fields(_parameters(request).get("configuration"))
    if options.get("returnImmediately") or options.get("blocking") is False:
        return Skip(SkipReason.SERVER_STATE, _ANSWERS_LATER)
    return None


def task(request: JsonValue) -> Task:
    """Reads the message that was sent. The context's earlier turns are not in the request."""
    parameters = _parameters(request)
    message = parameters.get("message") or parameters.get("request")
    return Task((Turn("user", _text(message)),) if message else ())


def answer(response: JsonValue, request: JsonValue) -> Answer:
    progress = _Progress()
    progress.read(response)
    if progress.state in ("submitted", "working"):
        raise Skip(SkipReason.SERVER_STATE, _ANSWERS_LATER)
    return progress.answer("the response holds neither a finished task nor a message")


def streamed(events: Sequence[Event], request: JsonValue) -> Answer:
    progress = _Progress()
    for event in events:
        progress.read(event.data)
    return progress.answer(ENDED_EARLY)


def is_output(event: Event) -> bool:
    progress = _Progress()
    progress.read(event.data)
    return bool(progress.answer(ENDED_EARLY).text)


class _Progress:
    """A task as its client knows it, from the responses so far."""

    def __init__(self) -> None:
        self.state = ""
        self._artifacts: dict[str, list[str]] = {}
        self._status_text = self._message_text = ""
        self._has_message = False
        self._error: str | None = None

    def read(self, response: JsonValue) -> None:
        self._error = values.failure(response) or self._error
        result = camel_fields(fields(response).get("result", response))
        # Version 1.0 wraps each kind of result in a member, where 0.3 marks it with `kind`.
        for wrapper in ("task", "statusUpdate", "artifactUpdate", "message", "msg"):
            if isinstance(result.get(wrapper), dict):
                result = camel_fields(result[wrapper])
                break
        if "role" in result:
            self._message_text, self._has_message = _text(dict(result)), True
        for artifact in objects(result.get("artifacts")):
            self._add(artifact, append=False)
        if "artifact" in result:
            self._add(result["artifact"], append=result.get("append") is True)
        if status := fields(result.get("status")):
            self.state = string(status.get("state")).lower().removeprefix("task_state_").replace("_", "-")
            self._status_text = _text(status.get("message"))
            # Some agents answer in the last status before "completed", which a task's history keeps.
            for message in [*objects(result.get("history")), fields(status.get("message"))]:
                if message:
                    is_agents = string(message.get("role")).lower().endswith("agent")
                    self._message_text = _text(dict(message)) if is_agents else ""

    def answer(self, unfinished: str) -> Answer:
        artifacts = [values.joined(fragments) for fragments in self._artifacts.values()]
        run = Run(texts=list(filter(None, artifacts)), error=self._error)
        if self.state in _WAITING:
            run.questions.append(self._status_text)
        elif self.state in _FAILED:
            run.error = run.error or self._status_text or f"the task ended as {self.state}"
        else:
            run.texts = run.texts or [self._status_text or self._message_text]
            run.finish = Finish(refused=self.state == "rejected")
        if self.state not in _ENDED and not self._has_message:
            run.error = run.error or unfinished
        return run.answer()

    def _add(self, artifact: JsonValue, *, append: bool) -> None:
        artifact_id = string(camel_fields(artifact).get("artifactId")) or str(len(self._artifacts))
        fragments = self._artifacts.setdefault(artifact_id, [])
        if not append:
            fragments.clear()
        # An artifact's parts are pieces of one text, whether they were streamed or not.
        for part in _parts(artifact):
            text = part.get("text")
            fragments.append(text if isinstance(text, str) else "\n" * bool(fragments) + _part_text(part))


def _parameters(request: JsonValue) -> Object:
    return fields(fields(request).get("params", request))


def _parts(holder: JsonValue) -> list[Object]:
    """Returns a message's or an artifact's parts, which REST in version 0.3 calls a message's `content`."""
    parts = objects(fields(holder).get("parts") or fields(holder).get("content"))
    return [part for part in parts if not fields(part.get("metadata")).get("adk_thought")]


def _text(message: JsonValue) -> str:
    return "\n".join(filter(None, map(_part_text, _parts(message))))


def _part_text(part: Object) -> str:
    if "text" in part:
        return string(part["text"])
    if "data" in part:
        return values.rendered(part["data"])
    file = camel_fields(part.get("file") or dict(part))
    return values.media_placeholder(string(file.get("mimeType") or file.get("mediaType"))) or "[file]"
