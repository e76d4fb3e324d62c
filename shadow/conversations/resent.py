"""Finds the earlier Responses request that a client's resent history begins with, so that it is kept once."""

import hashlib
import json
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import JsonValue

from shadow.conversations.case import MAX_TURNS

_REMEMBERED = 20_000
# Many users send the same short input, and the history of one must not rest on another's.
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
    """The inputs that this evaluator has lately written to the journal, by their digests."""

    def __init__(self, retention: float) -> None:
        # A chain breaks when its first link expires, so a new one begins well before that.
        self._max_age = retention / 2
        self._inputs: OrderedDict[bytes, KeptInput] = OrderedDict()

    def add(self, digests: Sequence[bytes], response: str, items: int, at: float) -> KeptInput | None:
        """Remembers an input, and returns the longest earlier one that it begins with."""
        known = (self._inputs.get(digest) for digest in reversed(digests[:-1]))
        earlier = next(filter(None, known), None)
        if earlier and (at - earlier.began_at > self._max_age or earlier.links >= MAX_TURNS // 2):
            earlier = None
        if digests:
            kept = KeptInput(response, items, first=response, began_at=at)
            if earlier:
                kept = KeptInput(response, items, earlier.first, earlier.began_at, earlier.links + 1)
            self._inputs[digests[-1]] = kept
            if len(self._inputs) > _REMEMBERED:
                self._inputs.popitem(last=False)
        return earlier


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
