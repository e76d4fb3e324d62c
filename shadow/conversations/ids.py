"""Gives a candidate ids of its own in place of production's."""

import re
from collections.abc import Iterable
from dataclasses import replace
from uuid import UUID

from pydantic import JsonValue

from sampler import Request, Salt
from shadow.conversations.entries import Issued

# A shorter id, such as ADK's user "user", may be an ordinary word. It is replaced only in an id's field.
_SHORTEST_DISTINCT = 8
_TEXT_FIELDS = ("text", "content")
_ID_FIELD = re.compile(r"^id$|_id$|Id$")
_DEEPEST = 32
_WORD = re.compile(r"[\w.~-]+")


class OwnIds:
    """The ids of one copy of a conversation.

    They are keyed digests, so none can be production's or another candidate's, and every evaluator finds the
    same ones. They have the shape of a UUID, which some servers insist on.
    """

    def __init__(self, salt: Salt, candidate: str, copy: str, pairs: Iterable[tuple[Issued, Issued]]) -> None:
        """`pairs` has what production and the candidate issued in each of the earlier turns."""
        self._salt, self._candidate, self._copy = salt, candidate, copy
        self._known: dict[str, str] = {}
        # Ids that a dialect has put in place. Where servers count, one may be an id of production's too.
        self._placed: set[str] = set()
        for productions, candidates in pairs:
            for kind, issued in productions.items():
                self._known.update(zip(issued, candidates.get(kind, ()), strict=False))

    def counterpart(self, productions: str) -> str | None:
        """Returns the id that the candidate issued where production issued this one."""
        if own := self._known.get(productions):
            self._placed.add(own)
        return own

    def own(self, productions: str) -> str:
        """Returns the id's counterpart, or else an id that belongs to this copy alone."""
        return self.counterpart(productions) or self._derive(self._copy, productions)

    def lasting(self, productions: str) -> str:
        """Returns an id that is the same in all of this candidate's conversations, as a user's must be."""
        return self._derive("", productions)

    def in_json(self, value: JsonValue, depth: int = _DEEPEST) -> JsonValue:
        """Replaces the ids known so far wherever one is a whole value or a key, except in what was said."""
        if isinstance(value, str):
            return self._replaced(value)
        if isinstance(value, list) and depth:
            return [self.in_json(item, depth - 1) for item in value]
        if isinstance(value, dict) and depth:
            return {self._replaced(key): self._in_field(key, item, depth) for key, item in value.items()}
        return value

    def _in_field(self, name: str, value: JsonValue, depth: int) -> JsonValue:
        if isinstance(value, str) and name in _TEXT_FIELDS:
            return value
        if isinstance(value, str) and _ID_FIELD.search(name):
            return self._replaced(value, shortest=1)
        return self.in_json(value, depth - 1)

    def in_envelope(self, request: Request) -> Request:
        """Replaces the ids known so far in the path, the query and the headers."""

        def replaced(text: str) -> str:
            if text in self._known:
                return self._replaced(text)
            return _WORD.sub(lambda word: self._replaced(word[0]), text)

        headers = tuple((name, replaced(value)) for name, value in request.headers)
        return replace(request, target=replaced(request.target), headers=headers)

    def _derive(self, scope: str, productions: str) -> str:
        digest = self._salt.digest("own id", f"{self._candidate} {scope} {productions}")
        self._known[productions] = str(UUID(digest, version=4))
        return self._known[productions]

    def _replaced(self, text: str, shortest: int = _SHORTEST_DISTINCT) -> str:
        return text if len(text) < shortest or text in self._placed else self._known.get(text, text)
