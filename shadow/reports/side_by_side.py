"""Lays two answers out in rows that face each other, both as formatted Markdown and as raw text."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain

from markupsafe import Markup

from shadow.reports.differences import changes, text_changes
from shadow.reports.markdown_blocks import Block, read_blocks
from shadow.reports.marking import Mark, marked
from stats import words

# Equal blocks are folded if they have more characters than this. A shorter one beside a change stays in view.
_LONG_EQUAL = 400


@dataclass(frozen=True, slots=True)
class Row:
    """A part of the left answer, beside the part of the right one that corresponds to it."""

    sides: tuple[Markup, Markup]
    differs: bool = False
    # A row that differs and has no marks is itself one difference, with this key and this explanation.
    key: str = ""
    note: str = ""
    # If the row is folded, what its fold says.
    fold: str = ""


@dataclass(slots=True)
class Layout:
    """The rows of one view, which is named "formatted" or "raw", and how many differences they hold."""

    name: str
    folds_equal: bool
    rows: list[Row] = field(default_factory=list)
    differences: int = 0

    def add_equal(self, blocks: Sequence[Block], fold: str = "") -> None:
        if blocks:
            html = marked(_parts(blocks), fold_equal=self.folds_equal and not fold)
            self.rows.append(Row((html, html), fold=fold))

    def add_changed(self, left: Sequence[Block], right: Sequence[Block]) -> None:
        found = text_changes(_text(left), _text(right))
        if not found:
            sides = marked(_parts(left)), marked(_parts(right))
            note = "Too little is in common to mark." if found is None else "Only the raw text differs here."
            self.rows.append(Row(sides, differs=True, key=self._next_key(), note=note))
            return
        left_marks, right_marks = [], []
        for change in found:
            key = self._next_key()
            left_marks.append(Mark(change.left, key))
            right_marks.append(Mark(change.right, key))
        left_html = marked(_parts(left), left_marks, fold_equal=self.folds_equal)
        right_html = marked(_parts(right), right_marks, fold_equal=self.folds_equal)
        self.rows.append(Row((left_html, right_html), differs=True))

    def _next_key(self) -> str:
        self.differences += 1
        return f"{self.name}-{self.differences}"


def layouts(left: str, right: str | None = None, fold: bool = True) -> list[Layout]:
    """Returns the view to show first and, if formatting changes anything, the raw view after it.

    With no `right`, both sides of each row are `left`. `fold` says whether what is equal may be folded.
    """
    right = left if right is None else right
    fold = fold and left != right
    raw = _layout("raw", [Block(left, (left,))], [Block(right, (right,))], fold)
    left_blocks, right_blocks = read_blocks(left), read_blocks(right)
    if left_blocks is None or right_blocks is None:
        return [raw]
    if _is_one_plain_block(left, left_blocks) and _is_one_plain_block(right, right_blocks):
        return [raw]
    return [_layout("formatted", left_blocks, right_blocks, fold), raw]


def _is_one_plain_block(text: str, blocks: Sequence[Block]) -> bool:
    return len(blocks) <= 1 and _text(blocks).strip() == text.strip()


def _layout(name: str, left: Sequence[Block], right: Sequence[Block], fold: bool) -> Layout:
    layout, done = Layout(name, fold), 0
    for change in changes([block.source for block in left], [block.source for block in right]):
        _add_equal_run(layout, left[done : change.left.start])
        layout.add_changed(left[change.left], right[change.right])
        done = change.left.stop
    _add_equal_run(layout, left[done:])
    return layout


def _add_equal_run(layout: Layout, blocks: Sequence[Block]) -> None:
    """Adds blocks that both sides have. Short ones at the ends of a long run stay, to give context."""
    short = [len(block.source) <= _LONG_EQUAL for block in blocks]
    start, stop = sum(short[:1]), len(blocks) - sum(short[-1:])
    hidden = len(_text(blocks[start:stop]))
    if not layout.folds_equal or hidden <= _LONG_EQUAL:
        layout.add_equal(blocks)
        return
    layout.add_equal(blocks[:start])
    layout.add_equal(blocks[start:stop], fold=words.counted(hidden, "equal character"))
    layout.add_equal(blocks[stop:])


def _parts(blocks: Sequence[Block]) -> Iterator[str]:
    return chain.from_iterable(block.parts for block in blocks)


def _text(blocks: Sequence[Block]) -> str:
    return "".join(block.text for block in blocks)
