import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from stats.observations import Pairs
from stats.settings import GateSettings
from stats.units import closed_units

RULE = GateSettings(session_idle=10, session_max_age=25)


def units_of(captures, watermark=None):
    times = np.array([time for time, _ in captures], dtype=float)
    pairs = Pairs(times, np.array([key for _, key in captures], dtype=object), {}, {})
    units = closed_units(pairs, RULE, watermark)
    return [times[units.rows[units.owners == unit]].tolist() for unit in range(len(units))]


def test_a_pair_without_a_session_is_a_unit_once_the_watermark_passes_it():
    assert units_of([(1, ""), (2, ""), (3, "")], watermark=3) == [[1], [2]]


def test_a_session_ends_at_an_idle_gap_and_never_reopens():
    assert units_of([(0, "a"), (1, "b"), (9, "a"), (19, "a")]) == [[0, 9], [1], [19]]


def test_a_busy_session_ends_at_its_maximum_age():
    assert units_of([(time, "a") for time in range(0, 40, 8)]) == [[0, 8, 16, 24], [32]]


def test_an_open_session_holds_back_every_later_unit():
    captures = [(0, ""), (1, "long"), (2, "short"), (3, ""), (10, "long")]
    assert units_of(captures, watermark=19) == [[0]]
    assert units_of(captures, watermark=20) == [[0], [1, 10], [2], [3]]


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 80), st.sampled_from(["", "a", "b", "c"]))), st.integers(0, 100))
def test_later_pairs_never_change_a_unit_that_was_read(captures, watermark):
    captures.sort()
    early = units_of([capture for capture in captures if capture[0] < watermark], watermark)
    assert early == units_of(captures)[: len(early)]


def test_pairs_that_are_joined_keep_their_repeats_apart():
    merged, apart = np.array(["a", "a"], dtype=object), np.array(["a", "b"], dtype=object)
    first = Pairs(np.zeros(2), merged, {}, {}, repeats_apart=apart)
    later = Pairs(np.ones(1), np.array(["c"], dtype=object), {}, {})
    assert first.followed_by(later).repeats_apart.tolist() == ["a", "b", "c"]
