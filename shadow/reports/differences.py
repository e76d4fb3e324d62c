"""Finds where two texts differ, in a time that stays short for texts of megabytes."""

import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from rapidfuzz.distance import LCSseq, Levenshtein, Postfix, Prefix

_PASSAGE = re.compile(r".+?(?:\n|[.!?,] |\u3002|\Z)", re.DOTALL)
# Chinese and Japanese have no spaces, so each of their characters is a word. A lone space is not a word.
_WORD = re.compile(r"[\u3040-\u9fff]|\d+(?:[.,]\d+)*|[^\W\u3040-\u9fff]+|\s{2,}|[^ ]")
# Matching is quadratic. These bound the product of the two lengths, for its memory and then for its time.
_LARGEST_EXACT_MATCH, _LARGEST_MATCH = 10_000**2, 50_000**2
# Changed passages that run on for more characters than this are marked whole.
_LONGEST_BY_WORD = 40_000
# Changes on one line with no more than this between them are one change.
_SLIGHT_GAP = re.compile(r" ?.{0,2} ?")
_MOST_CHANGES = 2000
_LEAST_LIKENESS = 0.2


@dataclass(frozen=True, slots=True)
class Change:
    """A stretch of the left sequence, and the stretch that the right one has instead. One may be empty."""

    left: slice
    right: slice


def text_changes(left: str, right: str) -> list[Change] | None:
    """Lists the changes from one text to the other, by the positions of their characters.

    Returns None for texts that have so little in common that nearly everything would be marked.
    """
    if left == right:
        return []
    found = list(islice(_changed_words(left, right), _MOST_CHANGES + 1))
    shared = len(left) - sum(_length(change.left) for change in found)
    if len(found) > _MOST_CHANGES or shared < _LEAST_LIKENESS * min(len(left), len(right)):
        return None
    joined: list[Change] = []
    for change in found:
        if joined and _SLIGHT_GAP.fullmatch(left, joined[-1].left.stop, change.left.start):
            joined[-1] = _spanning(joined[-1], change)
        else:
            joined.append(change)
    return joined


def changes(left: Sequence[Hashable], right: Sequence[Hashable]) -> Iterator[Change]:
    """Yields the stretches in which two sequences differ, in order."""
    left_end, right_end = 0, 0
    for left_start, right_start, size in common_runs(left, right):
        if (left_start, right_start) != (left_end, right_end):
            yield Change(slice(left_end, left_start), slice(right_end, right_start))
        left_end, right_end = left_start + size, right_start + size


def common_runs(left: Sequence[Hashable], right: Sequence[Hashable]) -> Iterator[tuple[int, int, int]]:
    """Yields each run that two sequences share: where it starts in each, and its size, which may be 0.

    The last run ends where the sequences do.
    """
    head = Prefix.similarity(left, right)
    tail = Postfix.similarity(left[head:], right[head:])
    left_middle, right_middle = left[head : len(left) - tail], right[head : len(right) - tail]
    yield 0, 0, head
    product = len(left_middle) * len(right_middle)
    if product <= _LARGEST_MATCH:
        matcher = LCSseq if product <= _LARGEST_EXACT_MATCH else Levenshtein
        for run in matcher.editops(left_middle, right_middle).as_matching_blocks():
            yield head + run.a, head + run.b, run.size
    yield len(left) - tail, len(right) - tail, tail


def _changed_words(left: str, right: str) -> Iterator[Change]:
    """Finds the passages that changed, and then the words that changed in each."""
    for passages in _changed_parts(_PASSAGE, left, right, Change(slice(0, len(left)), slice(0, len(right)))):
        if max(_length(passages.left), _length(passages.right)) > _LONGEST_BY_WORD:
            yield passages
        else:
            yield from _changed_parts(_WORD, left, right, passages)


def _changed_parts(part: re.Pattern[str], left: str, right: str, within: Change) -> Iterator[Change]:
    left_parts = list(part.finditer(left, within.left.start, within.left.stop))
    right_parts = list(part.finditer(right, within.right.start, within.right.stop))
    for change in changes([found[0] for found in left_parts], [found[0] for found in right_parts]):
        yield Change(
            _characters(left_parts, change.left, within.left),
            _characters(right_parts, change.right, within.right),
        )


def _characters(parts: Sequence[re.Match[str]], chosen: slice, within: slice) -> slice:
    """Returns the characters that the chosen parts cover, or if there are none, the place between parts."""
    if _length(chosen):
        return slice(parts[chosen.start].start(), parts[chosen.stop - 1].end())
    place = parts[chosen.start].start() if chosen.start < len(parts) else within.stop
    return slice(place, place)


def _spanning(first: Change, last: Change) -> Change:
    return Change(slice(first.left.start, last.left.stop), slice(first.right.start, last.right.stop))


def _length(stretch: slice) -> int:
    return int(stretch.stop - stretch.start)
