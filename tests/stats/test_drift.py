from dataclasses import replace

import numpy as np
import pytest
from pydantic import TypeAdapter
from pydantic_core import to_json
from scipy.stats import binomtest

from loadtest.simulate import models
from loadtest.simulate.models import costs, scores
from loadtest.simulate.pages import production
from stats.drift import MONTH, Watch, advance, expected_delay
from stats.settings import DriftSettings, GateSettings

SETTINGS = DriftSettings(warm_up_units=1000)
GATE = GateSettings(session_idle=20, session_max_age=60)


def watched(pairs, watermark=None, watch=None, settings=SETTINGS):
    return advance(watch or Watch(), pairs, watermark or len(pairs), settings, GATE)


def timeline(*stretches):
    """Scores for stretches of (units, drop)."""
    drops = np.repeat([drop for _, drop in stretches], [units for units, _ in stretches])
    return scores(np.random.default_rng(3), len(drops), drops)


def sliced(pairs, **labels):
    return replace(pairs, slices={name: np.asarray(values).astype(object) for name, values in labels.items()})


def test_the_warm_up_is_visible_and_the_baseline_then_stays_frozen():
    traffic = production(correctness=timeline((1000, 0), (3000, -0.3))[1])
    warming = watched(traffic, 400)
    assert (warming.warm_up, warming.expected) == ({"correctness": 400}, {})
    pinned = watched(traffic, watch=warming)
    assert (pinned.warm_up, pinned.firing) == ({}, ())
    assert pinned.expected["correctness"] == pytest.approx(traffic.production["correctness"][:1000].mean())


def test_a_drop_fires_once_says_what_moved_and_resolves_only_when_it_is_over():
    traffic = production(correctness=timeline((2000, 0), (3000, 0.8), (1500, 0))[1])
    during = watched(traffic, 5000)
    (alarm,) = during.firing
    assert during.resolved == ()
    assert (alarm.metric, alarm.slice) == ("correctness", "")
    assert alarm.since == pytest.approx(2000, abs=30)
    assert alarm.expected - alarm.observed == pytest.approx(0.8, abs=0.3)
    assert f"Correctness is {alarm.observed:.2f} where {alarm.expected:.2f} was expected" in alarm.summary
    after = watched(traffic, watch=during)
    assert after.firing == ()
    assert [(each.fired_at, each.resolved_at > 5000) for each in after.resolved] == [(alarm.fired_at, True)]


def test_ticks_and_restarts_give_what_one_call_gives():
    random = np.random.default_rng(4)
    keys = (np.arange(6000) // 6 + random.integers(0, 4, 6000) + 1).astype(str).astype(object)
    keys[::7] = ""
    traffic = production(keys, correctness=timeline((5000, 0), (1000, 1))[1])
    traffic = replace(
        sliced(traffic, route=random.choice(["a", "b"], 6000)), captured_at=np.arange(6000.0) // 2
    )
    few_pages = DriftSettings(warm_up_units=1000, false_pages_per_month=1e6)
    whole, ticked = watched(traffic, 3000, settings=few_pages), Watch()
    for watermark in range(75, 3001, 75):
        new = traffic.take((traffic.captured_at >= ticked.cursor) & (traffic.captured_at < watermark))
        ticked = TypeAdapter(Watch).validate_json(to_json(watched(new, watermark, ticked, few_pages)))
    assert (ticked.units, ticked.cursor, ticked.later.units) == (whole.units, whole.cursor, whole.later.units)
    assert ticked.open_sessions == whole.open_sessions
    assert len(whole.firing) == 3
    assert {alarm.summary for alarm in ticked.firing} == {alarm.summary for alarm in whole.firing}


def test_pairs_that_are_given_twice_count_once():
    traffic = production(correctness=timeline((500, 0))[1])
    once = watched(traffic)
    assert watched(traffic, watch=once) == once
    assert watched(traffic, 100, watch=once) == once


def test_a_drop_in_one_slice_is_named_and_a_shift_in_the_mix_is_not_a_drop():
    time = np.arange(6000)
    hard = np.where(time < 1000, time % 4 == 0, time % 4 != 0)
    drops = hard + 0.7 * (~hard & (time >= 4000))
    traffic = production(correctness=scores(np.random.default_rng(5), 6000, drops)[1])
    traffic = sliced(traffic, route=np.where(hard, "hard", "easy"))
    assert watched(traffic, 4000).firing == ()
    assert {alarm.slice for alarm in watched(traffic).firing} - {""} == {"route=easy"}


def test_a_release_that_changes_the_model_is_held_to_the_old_baseline():
    traffic = production(correctness=timeline((1000, 0), (500, 0.8))[1])
    (alarm,) = watched(sliced(traffic, model=np.repeat(["old", "new"], [1000, 500]))).firing
    assert alarm.since == pytest.approx(1000, abs=30)


@pytest.mark.parametrize("events", [0, 3, 400])
def test_a_flags_limit_is_the_exact_binomial_bound(events):
    watch = watched(production(thumbs_down=1.0 * (np.arange(1000) < events)))
    exact = binomtest(events, 1000, alternative="less").proportion_ci(0.9).high
    assert watch.baselines["thumbs_down"][""].limit == pytest.approx(exact)


def test_an_outage_is_paged_as_errors_and_not_as_bad_answers():
    errors = np.repeat([0.0, 1], [1000, 30])
    traffic = production(error=errors, correctness=np.where(errors, np.nan, 5))
    assert [alarm.metric for alarm in watched(traffic).firing] == ["error"]


@pytest.mark.parametrize(("rise", "fires"), [(1.15, False), (0.3, False), (2.5, True)])
def test_cost_pages_only_for_a_rise_past_the_tolerance(rise, fires):
    spent = costs(np.random.default_rng(6), 6000)[0] * np.repeat([1, rise], [1000, 5000])
    spent[3000] = 1e6
    assert bool(watched(production(cost=spent)).firing) == fires


def test_an_amount_that_is_always_zero_has_no_baseline():
    assert watched(production(cost=np.zeros(1500))).baselines == {}


def test_a_candidate_is_watched_against_production_with_no_warm_up():
    spent = costs(np.random.default_rng(7), 500, 3)
    worse = watched(models.pairs(correctness=timeline((500, 0.6)), cost=spent, latency=spent[::-1]))
    assert {alarm.metric for alarm in worse.firing} == {"correctness", "cost"}
    assert watched(models.pairs(correctness=timeline((5000, 0)))).firing == ()


def test_the_threshold_follows_traffic_streams_and_the_pages_allowed():
    traffic = production(correctness=np.full(7200, 5.0), error=np.zeros(7200))
    monthly = watched(traffic, settings=DriftSettings(false_pages_per_month=1))
    assert monthly.threshold == pytest.approx(2 * MONTH)
    assert watched(traffic, settings=DriftSettings(false_pages_per_month=1000)).threshold == 2 * 100_000
    assert expected_delay(monthly, "correctness", 0.5) < expected_delay(monthly, "correctness", 0.2)
    assert expected_delay(monthly, "error", 0.0001) is None
    assert expected_delay(monthly, "safety", 0.5) is None


def test_an_open_session_holds_nothing_back():
    keys = np.where(np.arange(1100) % 5 == 0, "chatty", np.arange(1100).astype(str)).astype(object)
    traffic = production(keys, correctness=np.repeat([5.0, 1], [1050, 50]))
    watch = advance(Watch(), traffic, 1100, DriftSettings(warm_up_units=500), GateSettings())
    assert [alarm.metric for alarm in watch.firing] == ["correctness"]


def test_one_long_bad_session_is_no_page():
    keys = np.repeat(["", "angry"], [2000, 500]).astype(object)
    traffic = production(keys, correctness=np.repeat([5.0, 1], [2000, 500]))
    assert advance(Watch(), traffic, 10_000, SETTINGS, GateSettings()).firing == ()


def test_later_turns_have_their_own_baseline_and_their_own_alarm():
    turn = np.arange(6000) % 3
    keys = (np.arange(6000) // 3 + 1).astype(str).astype(object)
    broken = (turn == 2) & (np.arange(6000) > 5400)
    traffic = production(keys, cost=1.0 + 5 * turn, correctness=np.where(broken, 1.0, 5))
    assert watched(traffic, 5400).firing == ()
    (alarm,) = watched(traffic).firing
    assert alarm.summary.startswith("Correctness after a session's first turn is 3.00")


@pytest.mark.parametrize(("slow", "fires"), [(0.108, False), (2, True)])
def test_latency_pages_only_for_a_rise_that_a_person_would_notice(slow, fires):
    paired = models.pairs(latency=(np.full(500, 0.006), np.full(500, slow)))
    alone = production(latency=np.repeat([0.006, slow], [1000, 500]))
    assert [bool(watched(traffic).firing) for traffic in (paired, alone)] == [fires, fires]


@pytest.mark.parametrize("paired", [False, True])
@pytest.mark.parametrize("stray", [5, 1])
def test_the_means_describe_the_change_and_not_the_good_units_before_it(paired, stray):
    good = np.full(1200, 5.0)
    fallen = np.concatenate([good[:1000], [stray], good[:150], np.ones(49)])
    traffic = production(correctness=good if paired else fallen)
    if paired:
        traffic = replace(traffic, candidate={"correctness": fallen})
    (alarm,) = watched(traffic).firing
    assert (alarm.observed, alarm.expected, alarm.since) == (1, 5, 1151)


@pytest.mark.parametrize("paired", [False, True])
def test_a_rise_in_a_rare_error_is_not_described_by_its_last_few_errors(paired):
    observed = []
    for seed in range(10):
        errors = np.concatenate([np.zeros(1000), np.random.default_rng(seed).random(2000) < 0.05])
        traffic = production(error=np.zeros(3000) if paired else errors)
        if paired:
            traffic = replace(traffic, candidate={"error": errors})
        observed.append(watched(traffic).firing[0].observed)
    assert np.median(observed) == pytest.approx(0.05, abs=0.02)
