"""Finds what differs between two answers: their words, and the tools that they called."""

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
    """A stretch of one text, and whether the other text differs there."""

    text: str
    differs: bool = False


def marked(one: str | None, other: str | None) -> tuple[list[Piece], list[Piece]]:
    """Splits both texts into pieces, and marks those that differ.

    Texts that have little in common are left unmarked, since nearly every piece would be marked.
    """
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


def aligned(left: Sequence[Called], right: Sequence[Called]) -> list[tuple[Called | None, Called | None]]:
    """Pairs up the two sides' calls to the same tool, in order. Any other call is paired with None."""
    rows: list[tuple[Called | None, Called | None]] = []
    left_names = [call_of(called).name for called in left]
    right_names = [call_of(called).name for called in right]
    matcher = SequenceMatcher(None, left_names, right_names)
    for change, left_start, left_end, right_start, right_end in matcher.get_opcodes():
        left_calls, right_calls = left[left_start:left_end], right[right_start:right_end]
        if change == "equal":
            rows += zip(left_calls, right_calls, strict=True)
        else:
            rows += [(called, None) for called in left_calls]
            rows += [(None, called) for called in right_calls]
    return rows


def call_of(called: Step | ToolCall) -> ToolCall:
    return called.call if isinstance(called, Step) else called


def arguments(called: Step | ToolCall) -> str:
    """Writes a call's arguments in one order and spelling, so that only real differences are marked."""
    value = call_of(called).arguments
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, sort_keys=True)


def _pieces(left: Sequence[str], right: Sequence[str]) -> tuple[list[Piece], list[Piece]]:
    sides: tuple[list[Piece], list[Piece]] = [], []
    for change, left_start, left_end, right_start, right_end in SequenceMatcher(
        None, left, right
    ).get_opcodes():
        left_text, right_text = "".join(left[left_start:left_end]), "".join(right[right_start:right_end])
        # A space between two changes is part of one change.
        differs = change != "equal" or left_text.isspace()
        sides[0].append(Piece(left_text, differs))
        sides[1].append(Piece(right_text, differs))
    return sides
