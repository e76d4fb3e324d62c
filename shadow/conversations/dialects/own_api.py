"""A team's own API, whose conversations have a key in a place that [sampling] names."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from urllib.parse import quote

import jmespath
from pydantic import JsonValue

from judges import Task
from sampler import Policy, Request, SamplingSettings
from shadow.candidates.paced import Reply
from shadow.conversations.dialects.dialect import (
    IN_THE_REQUEST,
    Addressed,
    Body,
    Exchange,
    Reading,
    Seed,
    as_issued,
)
from shadow.conversations.entries import Issued, ProductionTurn
from shadow.conversations.ids import OwnIds
from shadow.core.skips import Skip, SkipReason

_UNKNOWN_CONVERSATION = (404, 410)
_DEEPEST_KEY = 6


class OwnApi:
    def __init__(self, sampling: SamplingSettings) -> None:
        self._sampling, self._policy = sampling, Policy(sampling)
        self._server_issues_keys = bool(sampling.session_response_path)

    def read(self, exchange: Exchange, task: Task) -> Reading | None:
        named = self._key_in(exchange.request)
        key = named or next(iter(self.issued(exchange).get("key", ())), "")
        if not key:
            return None
        holds_history = any(turn.role == "assistant" for turn in task.turns)
        return Reading(
            key,
            may_be_first=not (holds_history or (named and self._server_issues_keys)),
            began_at=None if named else exchange.captured_at,
            holds_history=holds_history,
            snapshot=IN_THE_REQUEST if holds_history else "",
        )

    def issued(self, exchange: Exchange) -> Issued:
        turn = self._policy.turn_of(exchange.request, is_picked=True)
        key = turn and exchange.response and self._policy.issued_by(turn, exchange.response)
        return as_issued([("key", key or None)])

    def seed(self, turns: Sequence[ProductionTurn]) -> Seed | None:
        return Seed(None, is_exact=False) if turns[-1].snapshot else None

    def address(self, exchange: Exchange, ids: OwnIds, seed: Seed | None, *, is_new: bool) -> Addressed:
        key = self._key_in(exchange.request)
        if not key:
            return Addressed(exchange.request, None)
        if self._server_issues_keys and not (is_new or ids.counterpart(key)):
            raise Skip(SkipReason.CONVERSATION_DIVERGED, "the candidate issued no key for its conversation.")
        own = ids.own(key)
        name = (self._sampling.session_header or "").lower()
        headers = [
            (header, own if header.lower() == name else value) for header, value in exchange.request.headers
        ]
        request = replace(exchange.request, target=self._target(exchange, key, own), headers=tuple(headers))
        is_in_body = self._replace_in_body(exchange.body, key, own)
        if not is_in_body and request == exchange.request and own != key:
            raise Skip(
                SkipReason.SERVER_STATE,
                "the session key cannot be replaced with one of the candidate's own, since it is not a field "
                "that holds text. To send production's, set conversations.own_keys = false.",
            )
        return Addressed(request, exchange.body or None)

    def lacks_state(self, reply: Reply) -> bool:
        return reply.response is not None and reply.response.status in _UNKNOWN_CONVERSATION

    def _key_in(self, request: Request) -> str:
        turn = self._policy.turn_of(request, is_picked=True)
        return (turn and turn.key) or ""

    def _target(self, exchange: Exchange, key: str, own: str) -> str:
        target, pattern = exchange.request.target, self._sampling.session_url
        if not pattern:
            return target
        for spelling in (key, quote(key, safe="")):
            target = target.replace(pattern.format(session=spelling), pattern.format(session=quote(own)), 1)
        return target

    def _replace_in_body(self, body: Body, key: str, own: str) -> bool:
        """Replaces the field that `session_path` finds, and no other that has its value."""
        path = self._sampling.session_path
        if not path:
            return False
        for holder, name in _fields(body, _DEEPEST_KEY):
            value = holder[name]
            if value == key or (isinstance(value, int) and str(value) == key and own.isdecimal()):
                holder[name] = own if isinstance(value, str) else json.loads(own)
                if jmespath.search(path, body) == holder[name]:
                    return True
                holder[name] = value
        return False


def _fields(value: JsonValue, depth: int) -> Iterator[tuple[Body, str]]:
    """Yields each object in a document with each of its fields' names."""
    if isinstance(value, list) and depth:
        for item in value:
            yield from _fields(item, depth - 1)
    elif isinstance(value, dict) and depth:
        for name, item in value.items():
            yield value, name
            yield from _fields(item, depth - 1)
