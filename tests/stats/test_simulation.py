"""A quick, seeded part of `python -m loadtest.simulate`.

A few dozen runs cannot show that a rate is under 5%. They fail when they show that it is over.
"""

import numpy as np
import pytest
from scipy.stats import binom, poisson

from loadtest.simulate import figures, holes, pages, verdicts
from loadtest.simulate.models import costs, pairs, safety, scores
from stats import decide
from stats.drift import expected_delay

RUNS = 50


@pytest.fixture
def random():
    return np.random.default_rng(0)


def plausible(share, rate, runs=RUNS):
    return round(share * runs) <= binom.ppf(0.995, runs, rate)


def named(function):
    return function.__name__


@pytest.mark.parametrize("case", verdicts.CASES, ids=named)
def test_the_gate_keeps_its_error_rate_where_the_naive_ways_do_not(case, random):
    rates = verdicts.error_rates(case, RUNS, random)
    assert plausible(max(rates.pop("")), 0.05)
    assert not any(plausible(max(naive), 0.05) for naive in rates.values())


@pytest.mark.parametrize(
    "row", [*holes.LOSSES, *holes.FAILURES, *holes.CONVERSATIONS, *holes.SLICES], ids=lambda row: row.name
)
def test_missing_or_dependent_evidence_keeps_the_error_rate(row, random):
    promoted, blocked = verdicts.error_rates(row.draw, 15, random)[""]
    assert plausible(promoted, row.most_promoted or 1, 15)
    assert plausible(blocked, row.most_blocked or 1, 15)


@pytest.mark.parametrize("drop", [0, 0.6])
def test_the_simulations_shortcut_stops_where_decide_does(drop, random):
    for _ in range(3):
        sides = scores(random, 2000, drop), safety(random, 2000, 0.01, 0.01), costs(random, 2000)
        traffic = pairs(correctness=sides[0], safety=sides[1], cost=sides[2])
        stop = verdicts.Run(traffic, verdicts.THREE).first_verdicts()[drop > 0]
        seen = [decide(traffic.take(slice(count)), verdicts.THREE).verdict for count in (stop - 1, stop)]
        assert seen == ["collecting", "block" if drop else "promote"]


@pytest.mark.parametrize("section", [figures.speed, figures.planner], ids=named)
def test_verdicts_come_as_soon_as_promised_and_as_planned(section, random):
    assert [figure for figure in section(500, random) if not figure.met] == []


@pytest.mark.parametrize("stream", pages.ENDLESS, ids=named)
def test_false_pages_are_100_000_units_apart(stream, random):
    units, count = pages.units_between_pages(stream, 100, random)
    assert count <= poisson.ppf(0.995, units / 100_000)


@pytest.mark.parametrize("case", pages.FRESH, ids=named)
def test_a_new_baseline_rarely_pages_for_nothing(case, random):
    assert plausible(pages.shares_paged(case, 25, random)[""], 0.095, 25)


def test_a_drop_is_paged_within_270_units_and_about_when_predicted(random):
    delay = np.mean(pages.delays(pages.KNOWN_SCORES, 2000, 0.225, 600, random))
    assert delay <= 270
    assert expected_delay(pages.KNOWN_SCORES, "correctness", 0.225) == pytest.approx(delay, rel=0.15)
