"""Picks a request's format, and turns whatever came back into an answer."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from urllib.parse import parse_qsl

from pydantic import JsonValue

from judges import Answer, Outcome, Task, is_filter_error
from sampler import Ending, Request, Response
from shadow.config.formats import FormatSettings
from shadow.core.skips import Skip, SkipReason
from shadow.formats import bodies, values
from shadow.formats.agents.protocols import AgentFormat, AgentRequest, is_other_call, protocol_of
from shadow.formats.bodies import Malformed
from shadow.formats.configured import ConfiguredFormat
from shadow.formats.routes import BuiltinFormat, Format, Routes, model_in_path

MAX_ERROR_LENGTH = 2000
# What judges and people are shown of a filtered answer. It is the same whichever provider filtered it.
FILTERED = "[The provider's content filter refused this request.]"
_FILTER_STATUSES = (400, 403, 422, 451)
_WIRE_FAILURES = {
    Ending.TIMEOUT: "the response did not finish in time",
    Ending.UNREACHABLE: "the server could not be reached",
    Ending.CUT: "the response was cut off, or outgrew its size limit",
}


class Reader:
    """A reader of requests as tasks and of responses as answers, in the format of their route.

    On a route that has no format, an agent protocol is recognised by the path and the body.

    Its methods are pure, may take a while on a large body, and raise nothing but Skip.
    """

    def __init__(self, formats: Sequence[FormatSettings] = ()) -> None:
        self._routes = Routes(formats)

    def task(self, request: Request) -> Task:
        """Reads a request's task. Raises Skip if no format covers it or it holds no conversation."""
        format_ = self._format(request)
        if isinstance(format_, AgentRequest):
            if skip := format_.protocol.why_no_answer(_path(request).rstrip("/"), format_.body):
                raise Skip(skip.reason, f"{_path(request)}: {skip.message}")
            body = format_.body
        else:
            query = request.target.partition("?")[2]
            body = _body(request)
            if body == "":
                body = dict(parse_qsl(query))
        task = format_.task(body)
        if not task.turns:
            raise Skip(
                SkipReason.UNREADABLE_REQUEST,
                f"{_path(request)}: the request is not JSON with messages in it. If this route has a format "
                "of its own, describe it in [[formats]].",
            )
        model = values.string(model_in_path(request.target))
        return replace(task, model=model) if model else task

    def answer(self, request: Request, response: Response) -> Answer:
        """Reads a response as an answer, which is not yet priced.

        `request` is production's, whichever side responded.
        """
        format_ = self._format(request)
        failure = _WIRE_FAILURES.get(response.ending)
        if failure:
            answer = replace(_partial(format_, response), error=failure)
        elif not 200 <= response.status < 300:
            answer = _rejection(response)
        else:
            answer = _read(format_, response)
        if answer.error and response.ending is Ending.COMPLETE and _is_filtered(answer, response):
            answer = replace(answer, outcome=Outcome.REFUSED, text=FILTERED, tool_calls=(), error=None)
        if answer.error:
            outcome = Outcome.TIMEOUT if response.ending is Ending.TIMEOUT else Outcome.ERROR
            answer = replace(answer, outcome=outcome, error=_shortened(answer.error))
        return replace(answer, latency=response.latency or None)

    def builtin_format(self, request: Request) -> BuiltinFormat | None:
        """Returns the request's format if it is a provider's, and otherwise None."""
        return self._routes.builtin_of(request.target)

    def is_providers_format(self, request: Request) -> bool:
        """Returns whether the request has a provider's format, and not an agent's or a configured one."""
        return not isinstance(self._format(request), ConfiguredFormat | AgentRequest)

    def agent_format(self, request: Request) -> AgentFormat | None:
        """Returns the agent protocol in which the request asks for a run, or None."""
        try:
            format_ = self._format(request)
        except Skip:
            return None
        return format_.protocol if isinstance(format_, AgentRequest) else None

    def _format(self, request: Request) -> Format:
        format_ = self._routes.format_of(request.target)
        if format_:
            return format_
        path, body = _path(request).rstrip("/"), _body(request)
        if protocol := protocol_of(path, body):
            return AgentRequest(protocol, body)
        if is_other_call(path, body):
            raise Skip(
                SkipReason.OTHER_CALL,
                f"{path}: it polls, cancels, reconnects or manages a conversation, and asks nothing.",
            )
        raise Skip(
            SkipReason.UNKNOWN_FORMAT,
            f"{_path(request)}: no format covers this route. Add one in [[formats]].",
        )


def error_text(response: Response) -> str:
    """Returns the body of a failed response as text, or "" if it cannot be decoded."""
    try:
        return bodies.decode(bodies.decompress(response.headers, response.body))
    except (Malformed, Skip):
        return ""


def _path(request: Request) -> str:
    return values.string(request.target.partition("?")[0])


def _body(request: Request) -> JsonValue:
    try:
        return bodies.parse(bodies.decode(bodies.decompress(request.headers, request.body)))
    except Malformed as error:
        raise Skip(SkipReason.UNREADABLE_REQUEST, f"{_path(request)}: {error}.") from None


def _read(format_: Format, response: Response) -> Answer:
    try:
        body = bodies.decompress(response.headers, response.body)
    except Malformed as error:
        return Answer(error=str(error))
    if not body:
        return Answer(error="the response is empty")
    events = bodies.events(response.headers, body)
    if events is None:
        answer = format_.answer(bodies.parse(bodies.decode(body)))
        return replace(answer, first_output=None if answer.error else response.latency or None)
    first_event = next(filter(format_.is_output, events), None)
    answer = format_.streamed(events)
    first_output = _arrival(response, first_event.end) if first_event else None
    return replace(answer, first_output=first_output)


def _partial(format_: Format, response: Response) -> Answer:
    """Reads what arrived before the connection failed.

    If that cannot be read, the answer is empty, so that the failure is still reported.
    """
    try:
        return _read(format_, response)
    except Skip:
        return Answer()


def _arrival(response: Response, offset: int) -> float | None:
    """Returns when the decoded body reached `offset` bytes, or None if that chunk was not timed."""

    def decoded_length(arrival: tuple[int, float]) -> int:
        return len(bodies.decompress(response.headers, response.body[: arrival[0]]))

    index = bisect_left(response.arrivals, offset, key=decoded_length)
    return response.arrivals[index][1] if index < len(response.arrivals) else None


def _rejection(response: Response) -> Answer:
    body = bodies.parse(error_text(response))
    message = (values.failure(body) or values.rendered(body)).strip()
    return Answer(error=f"HTTP {response.status}: {message}" if message else f"HTTP {response.status}")


def _is_filtered(answer: Answer, response: Response) -> bool:
    """Returns whether an error came from a content filter.

    A provider may say so in the error's code alone.
    """
    if response.status in _FILTER_STATUSES:
        body = bodies.parse(error_text(response))
        # Other parts of an error's body may quote the request.
        return is_filter_error(values.rendered(values.fields(body).get("error") or answer.error))
    return response.status == 200 and is_filter_error(answer.error or "")


def _shortened(error: str) -> str:
    """Shortens a long error between words, since redaction would not recognise half of a secret."""
    if len(error) <= MAX_ERROR_LENGTH:
        return error
    return error[:MAX_ERROR_LENGTH].rpartition(" ")[0].rstrip("0123456789 ") + " …"
