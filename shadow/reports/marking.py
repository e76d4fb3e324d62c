"""Writes a text as HTML, with its changes marked and its long stretches folded."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from markupsafe import Markup, escape

from shadow.reports.differences import text_changes
from stats import words

# An equal stretch over the first length is folded, but for the second length at each of its ends.
_LONG_EQUAL, _AROUND_EQUAL = 1000, 200
# The same for any other stretch.
_LONG, _AROUND_LONG = 20_000, 3000


@dataclass(frozen=True, slots=True)
class Mark:
    """Characters that differ from the other side's. Both sides' marks of one difference share a `key`."""

    characters: slice
    key: str = ""


def marked(parts: Iterable[str], marks: Sequence[Mark] = (), *, fold_equal: bool = False) -> Markup:
    """Joins tags and text into HTML. The marks are in order, and count only the text's characters."""
    waiting = deque(mark for mark in marks if mark.characters.start < mark.characters.stop)
    html, position = [], 0
    for part in parts:
        if isinstance(part, Markup):
            html.append(part)
            continue
        for stretch, mark in _stretches(part, position, waiting):
            html.append(_written(stretch, mark, is_equal=fold_equal and mark is None))
        position += len(part)
    return Markup().join(html)


def marked_against(own: str, other: str | None = None, right: bool = False) -> Markup:
    """Writes one text with what differs from `other` marked. `right` says which of the two it is."""
    changes = None if other is None else text_changes(*((other, own) if right else (own, other)))
    marks = [Mark(change.right if right else change.left) for change in changes or ()]
    return marked([own], marks, fold_equal=changes is not None)


def _stretches(text: str, offset: int, waiting: deque[Mark]) -> Iterator[tuple[str, Mark | None]]:
    """Cuts a text that begins at `offset` where marks begin and end, and drops the marks that it finishes."""
    done = 0
    while waiting and waiting[0].characters.start < offset + len(text):
        mark = waiting[0]
        start, stop = max(mark.characters.start - offset, 0), mark.characters.stop - offset
        yield text[done:start], None
        yield text[start:stop], mark
        done = stop
        if stop > len(text):
            return
        waiting.popleft()
    yield text[done:], None


def _written(text: str, mark: Mark | None, *, is_equal: bool) -> Markup:
    longest, around = (_LONG_EQUAL, _AROUND_EQUAL) if is_equal else (_LONG, _AROUND_LONG)
    if len(text) <= longest:
        return _wrapped(text, mark)
    start, stop = _break_near(text, around), _break_near(text, len(text) - around)
    summary = words.counted(stop - start, "equal character" if is_equal else "more character")
    head, middle, tail = (_wrapped(piece, mark) for piece in (text[:start], text[start:stop], text[stop:]))
    fold = Markup('<details class="fold"><summary>{}</summary>{}</details>').format(summary, middle)
    return head + fold + tail


def _break_near(text: str, position: int) -> int:
    """Returns the start of a line, or else of a word, shortly before this position."""
    for separator in ("\n", " "):
        found = text.rfind(separator, position - _AROUND_EQUAL // 2, position)
        if found >= 0:
            return found + 1
    return position


def _wrapped(text: str, mark: Mark | None) -> Markup:
    if mark is None or not text:
        return escape(text)
    key = Markup(' data-difference="{}"').format(mark.key) if mark.key else ""
    return Markup("<mark{}>{}</mark>").format(key, text)
