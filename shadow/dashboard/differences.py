"""What differs between two answers: their words, and the tools that they called."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import TypeVar

from judges.transcript import Step, ToolCall

Called = TypeVar("Called", Step, ToolCall)

# Chinese and Japanese have no spaces, so each of their characters is a word.
_WORD = re.compile(r"[\u3040-\u9fff]|\d+(?:[.,]\d+)*|[^\W\u3040-\u9fff]+|\s+|.", re.DOTALL)
# Matching takes quadratic time. Past this many words and spaces whole lines are compared, and then nothing.
_MOST_PARTS = 3000
_LEAST_LIKENESS = 0.35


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
    for change, *ends in SequenceMatcher(str.isspace, left, right).get_opcodes():
        for pieces, parts in zip(sides, (left[ends[0] : ends[1]], right[ends[2] : ends[3]]), strict=True):
            pieces.append(Piece("".join(parts), change != "equal"))
    return sides


def aligned(left: Sequence[Called], right: Sequence[Called]) -> list[tuple[Called | None, Called | None]]:
    """Rows in which calls to the same tool face each other, and any other call faces None."""
    rows: list[tuple[Called | None, Called | None]] = []
    names = [call_of(each).name for each in left], [call_of(each).name for each in right]
    for change, *ends in SequenceMatcher(None, *names).get_opcodes():
        ours, theirs = left[ends[0] : ends[1]], right[ends[2] : ends[3]]
        if change == "equal":
            rows += zip(ours, theirs, strict=True)
        else:
            rows += [*zip_longest(ours, ()), *zip_longest((), theirs)]
    return rows


def call_of(called: Step | ToolCall) -> ToolCall:
    return called.call if isinstance(called, Step) else called


def arguments(called: Step | ToolCall) -> str:
    """In one order and spelling, so that only real differences are marked."""
    value = call_of(called).arguments
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, sort_keys=True)
