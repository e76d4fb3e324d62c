import statistics

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from judges import voting
from judges.scorecard import Choice


@pytest.mark.parametrize(
    ("votes", "median"),
    [
        ([], None),
        ([(1, 1), (5, 1), (4, 1)], 4),
        ([(1, 3), (5, 1), (4, 1)], 1),
        ([(2, 0.1), (3, 0.2), (5, 0.3)], 4),
        ([(2, 1), (3, 0), (5, 1)], 3.5),
        ([(2, 0), (4, 0)], 3),
    ],
)
def test_weighted_median(votes, median):
    assert voting.weighted_median(votes) == median


@settings(derandomize=True, max_examples=50)
@given(st.lists(st.tuples(st.integers(1, 5), st.integers(1, 4)), min_size=1))
def test_weight_counts_like_repeating_a_vote(votes):
    assert voting.weighted_median(votes) == statistics.median(s for s, weight in votes for _ in range(weight))


picks = st.sampled_from([-1, 0, 1, None])


@settings(derandomize=True, max_examples=100)
@given(st.lists(st.tuples(st.integers(-3, 5), picks, picks), min_size=1, max_size=5))
def test_stopping_early_never_changes_the_winner(judges):
    weights = {str(n): weight for n, (weight, _, _) in enumerate(judges)}
    choices = [Choice(str(n), first, second) for n, (_, first, second) in enumerate(judges)]
    for heard in (choices[:n] for n in range(len(choices))):
        if voting.is_decided(heard, weights):
            assert voting.win(heard, weights) == voting.win(choices, weights)


def test_draws_are_even_and_never_change():
    assert 0.09 < statistics.fmean(voting.draw("audit", str(n)) < 0.1 for n in range(10_000)) < 0.11
    assert voting.draw("") == 0xE3B0C44298FC / 2**48  # the start of the SHA-256 of nothing
