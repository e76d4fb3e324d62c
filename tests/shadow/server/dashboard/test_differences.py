"""What is marked in two answers, and which of their calls face each other."""

import re
from html import unescape
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from judges.transcript import Step, ToolCall
from shadow.reports.call_alignment import aligned
from shadow.reports.marking import marked_against
from shadow.reports.side_by_side import layouts

quick = settings(derandomize=True, max_examples=100, deadline=None)
prose = st.lists(st.sampled_from(["a", "b", "12", " ", ". ", "\n", "<", "&amp;", "三", "**", "- "])).map(
    "".join
)
calls = st.lists(st.builds(ToolCall, st.sampled_from("fg"), st.sampled_from("123")), max_size=8)


def text_of(html):
    return unescape(re.sub(r"<summary>.*?</summary>|<[^>]*>", "", str(html)))


def marks(layout, side):
    html = "".join(row.sides[side] for row in layout.rows)
    return [unescape(text) for text in re.findall(r"<mark[^>]*>(.*?)</mark>", html, re.DOTALL)]


def lookups(*orders):
    return [ToolCall("find_order", {"id": order}) for order in orders]


@quick
@given(prose, prose)
def test_marking_loses_no_character_and_misses_no_difference(left, right):
    assert text_of(marked_against(left, right)) == left
    *_, raw = layouts(left, right)
    assert ["".join(text_of(row.sides[side]) for row in raw.rows) for side in (0, 1)] == [left, right]
    assert bool(raw.differences) == (left != right)


def test_two_changes_far_apart_in_a_repetitive_megabyte_are_the_only_marks():
    filler = "A very long answer goes on. " * 18_000
    (raw,) = layouts(f"{filler}Pay $200. {filler}By Monday.", f"{filler}Pay $900. {filler}By Friday.")
    assert (raw.differences, marks(raw, 0), marks(raw, 1)) == (2, ["200", "Monday"], ["900", "Friday"])
    in_view = re.sub(r"<details.*?</details>", "", raw.rows[0].sides[1])
    assert len(in_view) < 1500


def test_unrelated_answers_are_one_difference_with_no_marks():
    random = Random(1)
    noise = [". ".join(map(str, random.choices(range(10**9), k=90_000))) for _ in range(2)]
    for left, right in (("Your refund is sent.", "Bonjour madame"), noise):
        (raw,) = layouts(left, right)
        assert (raw.differences, marks(raw, 0), raw.rows[0].note) == (
            1,
            [],
            "Too little is in common to mark.",
        )


def test_a_change_that_formatting_would_hide_is_still_a_difference():
    formatted, _ = layouts("[Pay](https://shop.example/a)", "[Pay](https://shop.example/b)")
    assert marks(formatted, 1) == ["b"]
    formatted, raw = layouts("It is due.", "It is ~~due~~.")
    assert (formatted.differences, formatted.rows[0].differs) == (1, True)
    assert "~~" in marks(raw, 1)[0]


@pytest.mark.parametrize(
    "text",
    [">" * 40 + " deep", "# Long\n" + "word " * 7000 + "deep", "|a" * 200 + "\n" + "|-" * 200 + "\nx" * 200],
    ids=["deep", "long", "wide"],
)
def test_markdown_that_cannot_be_formatted_whole_is_shown_raw(text):
    (raw,) = layouts(text)
    assert text_of(raw.rows[0].sides[0]) == text


def test_the_one_skipped_call_of_twelve_is_the_only_difference():
    rows = aligned(lookups(*range(12)), lookups(0, 1, *range(3, 12)))
    assert [row.calls for row in rows if row.differs] == [(*lookups(2), None)]


def test_order_matters_for_steps_and_not_for_parallel_calls():
    made = [*lookups(1, 2), ToolCall("refund", {})]
    rows = aligned(made, made[::-1])
    assert [(row.calls, row.differs) for row in rows] == [((call, call), False) for call in made]
    steps = [Step(call, "ok") for call in made]
    assert [row.numbers for row in aligned(steps, [steps[2], *steps[:2]]) if row.differs] == [(3, 1)]


def test_a_changed_call_faces_the_one_most_like_it():
    tent, stove = (ToolCall("refund", {"item": item, "amount": 89}) for item in ("tent", "camping stove"))
    dearer, read = ToolCall("refund", {"amount": 96, "item": "camping stove"}), ToolCall("read", {})
    rows = aligned([tent, stove], [read, dearer])
    assert [row.calls for row in rows] == [(None, read), (tent, None), (stove, dearer)]


@quick
@given(calls, calls)
def test_every_call_is_in_exactly_one_row(left, right):
    rows = aligned(left, right)
    for side, made in enumerate((left, right)):
        shown = sorted((row.numbers[side], row.calls[side]) for row in rows if row.calls[side])
        assert shown == list(enumerate(made, 1))
