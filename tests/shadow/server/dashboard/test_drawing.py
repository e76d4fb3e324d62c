"""Axes, escaping, and the wait that a verdict shows."""

from types import SimpleNamespace

from hypothesis import given, settings
from hypothesis import strategies as st

from shadow.reports import charts
from shadow.reports.escaping import markdown_text
from stats.verdict import State

quick = settings(derandomize=True, max_examples=60, deadline=None)


@quick
@given(st.lists(st.integers(-(10**9), 10**9).map(lambda number: number / 10**6), min_size=1))
def test_an_axis_holds_its_values_between_a_few_ticks(values):
    axis = charts.axis(values)
    assert axis.start - 1e-6 <= min(values) <= max(values) <= axis.end + 1e-6
    assert 2 <= len(axis.ticks) <= 8


def test_a_time_axis_has_enough_ticks_to_show_its_scale():
    for span in (20 * 1.1**n for n in range(150)):
        assert 2 <= len(charts.time_axis([1.8e9, 1.8e9 + span]).ticks) <= 5


def test_text_in_markdown_can_be_no_image_cell_or_mention():
    written = markdown_text("![x](http://127.0.0.1/a) | @ana\n# <b>")
    assert written.replace("\N{WORD JOINER}", "^") == r"\!\[x\](http:^//127.0.0.1/a) \| @^ana # \<b\>"


def test_the_wait_shown_is_for_the_first_likely_block_or_else_the_last_pass():
    def metric(difference, pairs_needed):
        figures = {"difference": difference, "pairs_needed": pairs_needed}
        return SimpleNamespace(state=State.UNDECIDED, limit=-0.3, better="higher", **figures)

    soon, late, failing = metric(0, 10), metric(0, 900), metric(-0.9, 50)
    assert charts.deciding([late, soon]) is late
    assert charts.deciding([late, failing, soon]) is failing
    assert charts.deciding([soon, metric(-0.3, None)]) is None
