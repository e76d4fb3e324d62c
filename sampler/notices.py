"""Tells evaluators what happens to a sampled conversation outside its samples.

A candidate's copy of a conversation equals production's only if Shadow knows where the conversation began,
what state it was given, and which of its turns are missing.
"""

import os
import re
import time
from typing import TYPE_CHECKING
from urllib.parse import unquote

from sampler import codec, json_bodies
from sampler.codec import Packed
from sampler.headers import RawHeaders, content_encoding
from sampler.messages import Ending, Notice, Request, Response
from sampler.sampling import Policy, digest
from sampler.sanitizer import without_header_credentials

if TYPE_CHECKING:
    from sampler.observer import Sampler

# The routes on which LangGraph and ADK create a conversation or set its state, as a background run does.
THREAD_STATE = re.compile(r"(?P<prefix>.*)/threads(/(?P<thread>[^/]+)/(?P<action>state|copy|runs))?/?")
SESSION_STATE = re.compile(
    r"(?P<prefix>.*)/apps/(?P<app>[^/]+)/users/(?P<user>[^/]+)/sessions(/(?P<session>[^/]+))?/?"
)
_MAX_PATH_LENGTH = 1024


def sets_state(policy: Policy, method: str, target: bytes) -> bool:
    """Return whether a request creates or changes a conversation whose runs are on a sampled route."""
    if method not in ("POST", "PATCH") or not (b"/threads" in target or b"/sessions" in target):
        return False
    path = target.partition(b"?")[0].decode(errors="replace")
    if len(path) > _MAX_PATH_LENGTH:
        return False
    if found := SESSION_STATE.fullmatch(path):
        runs = ["/run", "/run_sse"]
    elif found := THREAD_STATE.fullmatch(path):
        runs = ["/threads/id/runs/wait", "/threads/id/runs/stream"]
    else:
        return False
    return any(policy.covers("POST", (found["prefix"] + run).encode()) for run in runs)


def conversation_key(path: str, reply: object) -> str | None:
    """Return the session key of the conversation that a request created or changed, given its reply."""

    def issued(name: str) -> str | None:
        value = reply.get(name) if isinstance(reply, dict) else None
        return value if isinstance(value, str) else None

    if found := SESSION_STATE.fullmatch(path):
        session = unquote(found["session"] or "") or issued("id")
        return session and f"{unquote(found['app'])}/{unquote(found['user'])}/{session}"
    found = THREAD_STATE.fullmatch(path)
    return unquote(found["thread"]) if found and found["action"] == "state" else issued("thread_id")


class StateTap:
    """The `Tap` that copies a change of state into a notice, if its conversation is sampled."""

    def __init__(
        self, sampler: "Sampler", method: str, target: bytes, headers: RawHeaders, named_key: str | None
    ) -> None:
        self._sampler, self._named_key = sampler, named_key
        self._method, self._target, self._headers = method, target.decode(errors="replace"), headers
        self._captured_at = time.time()
        self._request, self._response = bytearray(), bytearray()
        self._status = 0
        self._response_headers: RawHeaders = []
        self._fits, self._has_ended = True, False

    def request_data(self, data: bytes, *, last: bool) -> None:
        self._keep(self._request, data)

    def response_start(self, status: int, headers: RawHeaders) -> None:
        self._status, self._response_headers = status, headers

    def response_data(self, data: bytes) -> None:
        self._keep(self._response, data)

    def response_end(self, ending: Ending) -> None:
        self._has_ended = ending is Ending.COMPLETE

    def close(self) -> None:
        sampler = self._sampler
        sampler.held_bytes -= len(self._request) + len(self._response)
        if self._status >= 300:
            return
        reply = json_bodies.expanded(self._response, content_encoding(self._response_headers))
        key = self._named_key or conversation_key(self._target.partition("?")[0], json_bodies.parsed(reply))
        if not (key and sampler.policy.takes(session := digest(key))):
            return
        if self._fits and self._has_ended:
            sampler.deliver(self._pack(session))
        else:
            sampler.report_gap(session, self._captured_at)

    def _keep(self, body: bytearray, data: bytes) -> None:
        sampler = self._sampler
        size = len(self._request) + len(self._response) + len(data)
        self._fits &= (
            size <= sampler.max_sample_size and sampler.held_bytes + len(data) <= sampler.capture_size
        )
        if self._fits:
            body += data
            sampler.held_bytes += len(data)

    def _pack(self, session: str) -> Packed:
        def decoded(headers: RawHeaders) -> tuple[tuple[str, str], ...]:
            return tuple((name.decode("latin-1"), value.decode(errors="replace")) for name, value in headers)

        request = Request(self._method, self._target, decoded(self._headers), bytes(self._request))
        response = Response(self._status, decoded(self._response_headers), bytes(self._response), 0)
        notice = Notice(os.urandom(16).hex(), self._captured_at, "", request, response, session)
        packed = codec.pack(*without_header_credentials(notice, self._sampler.sanitizer.scrubber))
        packed.awaits_salt = True
        return packed
