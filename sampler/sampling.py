"""Decides which requests become samples: by route, by rate and under a ceiling. Sessions are taken whole."""

import hashlib
import mmap
import random
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jmespath

from sampler import json_bodies, turns
from sampler.json_bodies import Content
from sampler.messages import Headers, Request, Response
from sampler.routes import Body, Route, Routes
from sampler.settings import SamplingSettings
from sampler.turns import ALONE, Issues, Turn

_REMEMBERED_SESSIONS = 2**20


class Policy:
    """The sampling rules: which routes are covered, where the session key is, and what the rate takes."""

    def __init__(self, settings: SamplingSettings, previous: "Policy | None" = None) -> None:
        self.settings = settings
        # Since when every conversation that it takes has been taken.
        self.since: float = previous.since if previous and _takes_no_more(settings, previous) else time.time()
        self.routes = Routes(settings)
        self._key_in_request = _finder(settings.session_path)
        self._key_in_response = _finder(settings.session_response_path)
        # Whether the config names a place in a body, which may be on any route.
        self.reads_every_body = bool(self._key_in_request or self._key_in_response)

    def covers(self, method: str, target: bytes) -> bool:
        """Return whether the method and the path match one of the sampled routes."""
        return self.routes.sampled(method, target) is not None

    def takes(self, session: str | None) -> bool:
        """Return whether the sampling rate picks this session, or draw at random if there is none.

        For a session, every process gives the same answer, and a higher rate only adds sessions.
        """
        draw = int(session[:13], 16) / 16**13 if session else random.random()
        return draw < self.settings.rate

    def turn_of(self, request: Request, *, is_picked: bool = False) -> Turn | None:
        """Return what a whole request says of its conversation, or None if it is never a sample.

        A request that `is_picked` already, by a sender or for a log, is not held to the default routes.
        """
        route = self.routes.read(request.target)
        if is_picked and route.body is Body.ONLY_ADK:
            route = replace(route, body=Body.ANY_AGENT)
        name = self.settings.session_header
        named_key = (name and _header(request.headers, name.lower())) or route.named_key
        return self.turn_in(route, named_key, request.body, _header(request.headers, "content-encoding"))

    def turn_in(self, route: Route, named_key: str | None, body: Content, encoding: str) -> Turn | None:
        """Return what `turn_of` does, given the key that the config names in a header or the URL."""
        request = None
        if route.body is not Body.UNREAD or self._key_in_request:
            body = json_bodies.expanded(body, encoding)
            begins_chain = route.body is Body.RESPONSES and not (self._key_in_request or _may_continue(body))
            request = {} if begins_chain else json_bodies.parsed(body)
        turn = _protocol_turn(route, request)
        if turn is None:
            return None
        if not named_key and self._key_in_request:
            named_key = self._key_in_request(request)
        if not self._key_in_response:
            return Turn(named_key) if named_key else turn
        if key := named_key or turn.key:
            return Turn(key, issues=Issues.KEY)
        # A request without the key begins a conversation only if later ones would carry it.
        settings = self.settings
        is_first = bool(settings.session_header or settings.session_url or settings.session_path)
        return Turn(issues=Issues.KEY, is_first=is_first)

    def issued_by(self, turn: Turn, response: Response) -> str | None:
        """Return the id that a whole response issued for this turn's conversation, if it issued one."""
        return self.issued_in(turn, response.body, _header(response.headers, "content-encoding"))

    def issued_in(self, turn: Turn, body: Content, encoding: str) -> str | None:
        """Return what `issued_by` does, given as much of the body as has arrived."""
        if turn.issues is Issues.NOTHING:
            return None
        body = json_bodies.expanded(body, encoding)
        if turn.is_link:
            return json_bodies.leading_id(body) or _first_found(turns.response_id, body)
        return _first_found(self._key_in_response or turns.a2a_context, body)


def _takes_no_more(settings: SamplingSettings, previous: Policy) -> bool:
    before = previous.settings
    return settings.rate <= before.rate and settings.model_copy(update={"rate": before.rate}) == before


def _first_found(find: Callable[[Any], str | None], response: Content) -> str | None:
    return next(filter(None, map(find, json_bodies.documents(response))), None)


def _protocol_turn(route: Route, request: Any) -> Turn | None:
    if route.body is Body.UNREAD:
        return Turn(route.key) if route.key else ALONE
    if route.body is Body.RESPONSES:
        return ALONE if request is None else turns.responses_turn(request)
    if route.body is Body.ONLY_ADK and not turns.adk_key(request):
        return None
    return turns.agent_turn(request)


def _may_continue(body: Content) -> bool:
    """Return whether a Responses request may name earlier state. A search costs less than parsing."""
    return b'"previous_response_id"' in body or b'"conversation"' in body


def _finder(path: str | None) -> Callable[[Any], str | None] | None:
    """Return a function that finds the session key at a JMESPath, or None if there is no path."""
    if not path:
        return None
    expression = jmespath.compile(path)

    def find(document: Any) -> str | None:
        try:
            key = None if document is None else expression.search(document)
            if key in (None, "", [], {}):
                return None
            return key if isinstance(key, str) else repr(key)
        except (ValueError, TypeError, ArithmeticError, RecursionError):
            return None

    return find


def _header(headers: Headers, name: str) -> str:
    return next((value for key, value in headers if key.lower() == name), "")


def digest(session_key: str) -> str:
    """Hash a session key without a salt, so that every proxy samples alike.

    The digest is salted before it is queued.
    """
    return hashlib.blake2b(session_key.encode(errors="surrogatepass"), digest_size=16).hexdigest()


class Ceiling:
    """A token bucket that limits the samples per minute, in memory that forked workers share.

    A session's first request decides for the whole session. The later turns of an admitted session may
    overdraw the bucket, and new sessions are then refused until it has refilled.

    There is no lock, because a killed worker could hold it for ever and a race costs only one sample too
    many.
    """

    def __init__(self) -> None:
        # The bucket holds two numbers: the tokens spent, and when that was last updated.
        self._bucket = memoryview(mmap.mmap(-1, 16)).cast("d")
        # A slot holds a session's fingerprint, with the decision in its lowest bit.
        self._sessions = memoryview(mmap.mmap(-1, 8 * _REMEMBERED_SESSIONS)).cast("Q")

    def admits(self, session: str | None, per_minute: int, now: float, has_begun: bool = False) -> bool:
        """Return whether there is room for this request, and spend a token if it is admitted.

        A conversation that `has_begun` was admitted already, perhaps by another replica.
        """
        spent, updated_at = self._bucket
        refilled = max(0.0, now - updated_at) * per_minute / 60
        spent = max(0.0, spent - refilled)
        admitted = has_begun or spent + 1 <= per_minute
        if session and not has_begun:
            slot = int(session[-8:], 16) % _REMEMBERED_SESSIONS
            fingerprint = int(session[:15], 16)
            if self._sessions[slot] >> 1 == fingerprint:
                admitted = bool(self._sessions[slot] & 1)
            self._sessions[slot] = fingerprint << 1 | admitted
        self._bucket[0], self._bucket[1] = spent + admitted, now
        return admitted
