"""What differs between two answers: their words, and the tools that they called."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import TypeVar

from judges import Step, ToolCall

Called = TypeVar("Called", bound=Step | ToolCall)

# Chinese and Japanese have no spaces, so each of their characters is a word.
_WORD = re.compile(r"[\u3040-\u9fff]|\d+(?:[.,]\d+)*|[^\W\u3040-\u9fff]+|\s+|.", re.DOTALL)
# Matching takes quadratic time. Past this many words and spaces whole lines are compared, and then nothing.
_MOST_PARTS = 3000
_LEAST_LIKENESS = 0.2


@dataclass(frozen=True, slots=True)
class Piece:
    text: str
    differs: bool = False


def marked(one: str | None, other: str | None) -> tuple[list[Piece], list[Piece]]:
    """Both texts in pieces. Texts that have little in common are not marked, since all of them would be."""
    whole = [Piece(one or "")], [Piece(other or "")]
    if one is None or other is None or one == other:
        return whole
    for split in (_WORD.findall, lambda text: text.splitlines(keepends=True)):
        left, right = split(one), split(other)
        if max(len(left), len(right)) <= _MOST_PARTS:
            pieces = _pieces(left, right)
            shared = sum(len(piece.text) for piece in pieces[0] if not piece.differs)
            return pieces if shared >= _LEAST_LIKENESS * min(len(one), len(other)) else whole
    return whole


def _pieces(left: Sequence[str], right: Sequence[str]) -> tuple[list[Piece], list[Piece]]:
    sides: tuple[list[Piece], list[Piece]] = [], []
    for change, a, b, c, d in SequenceMatcher(None, left, right).get_opcodes():
        # A space between two changes is part of one change.
        differs = change != "equal" or "".join(left[a:b]).isspace()
        sides[0].append(Piece("".join(left[a:b]), differs))
        sides[1].append(Piece("".join(right[c:d]), differs))
    return sides


def aligned(left: Sequence[Called], right: Sequence[Called]) -> list[tuple[Called | None, Called | None]]:
    """Rows in which calls to the same tool face each other, and any other call faces None."""
    rows: list[tuple[Called | None, Called | None]] = []
    names = [call_of(each).name for each in left], [call_of(each).name for each in right]
    for change, a, b, c, d in SequenceMatcher(None, *names).get_opcodes():
        if change == "equal":
            rows += zip(left[a:b], right[c:d], strict=True)
        else:
            rows += [*((each, None) for each in left[a:b]), *((None, each) for each in right[c:d])]
    return rows


def call_of(called: Step | ToolCall) -> ToolCall:
    return called.call if isinstance(called, Step) else called


def arguments(called: Step | ToolCall) -> str:
    """In one order and spelling, so that only real differences are marked."""
    value = call_of(called).arguments
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, sort_keys=True)
