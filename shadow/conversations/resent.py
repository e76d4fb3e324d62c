"""Finds the earlier Responses request that a client's resent history begins with, so that it is kept once."""

import hashlib
import json
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import JsonValue

from shadow.candidates.case import Case
from shadow.conversations.case import MAX_TURNS
from stats import Thread

_REMEMBERED = 20_000
# A shorter input takes too little room to be worth a link.
_SHORTEST_SHARED = 2048


@dataclass(frozen=True, slots=True)
class KeptInput:
    """A request's input that the journal has."""

    response: str
    items: int
    # The first response of its chain, when that was captured, and the responses since.
    first: str
    began_at: float
    links: int = 1


class KeptInputs:
    """The inputs that this evaluator has lately written to the journal, by conversation and digest."""

    def __init__(self, retention: float) -> None:
        # A chain breaks when its first link expires, so a new one begins well before that.
        self._max_age = retention / 2
        self._inputs: OrderedDict[tuple[str, bytes], KeptInput] = OrderedDict()

    def add(self, case: Case, digests: Sequence[bytes], response: str, items: int) -> KeptInput | None:
        """Remembers an input, and returns the longest earlier one of its conversation that it begins with."""
        earlier_names, own_names = _conversation_names(case)
        known = (self._inputs.get((name, digest)) for digest in digests[-2::-1] for name in earlier_names)
        earlier = next(filter(None, known), None)
        at = case.captured_at
        if earlier and (at - earlier.began_at > self._max_age or earlier.links >= MAX_TURNS // 2):
            earlier = None
        if digests:
            kept = KeptInput(response, items, first=response, began_at=at)
            if earlier:
                kept = KeptInput(response, items, earlier.first, earlier.began_at, earlier.links + 1)
            for name in filter(None, own_names):
                self._inputs[name, digests[-1]] = kept
            while len(self._inputs) > _REMEMBERED:
                self._inputs.popitem(last=False)
        return earlier


def _conversation_names(case: Case) -> tuple[list[str], list[str]]:
    """Returns the names that a case's earlier turns may be kept under, and those to keep it under.

    Many users send the same input. One's history must not rest on another's, which may be forgotten.
    """
    if not case.thread:
        return [case.session], [case.session]
    thread = Thread.decode(case.thread)
    return [thread.opening, thread.previous], [thread.opening, thread.exchange]


def prefix_digests(items: Sequence[JsonValue]) -> list[bytes]:
    """Returns a digest of each beginning of the items that is long enough to share, shortest first."""
    digests, digest, size = [], hashlib.sha256(), 0
    for item in items:
        text = json.dumps(item).encode()
        digest.update(text)
        size += len(text)
        if size >= _SHORTEST_SHARED:
            digests.append(digest.digest())
    return digests
