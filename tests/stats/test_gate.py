import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter
from pydantic_core import to_json

from loadtest.simulate.models import costs, pairs, scores, session_keys
from stats import UNBOUNDED, Circumstances, GateSettings, Verdict, decide, words
from stats.gate import history
from stats.verdict import Approval, Subject

USUAL = GateSettings()


def steady(production, candidate, count=1000):
    return np.full(count, float(production)), np.full(count, float(candidate))


def every(nth, value, sides, side=1):
    sides[side][::nth] = value
    return sides


def noisy(count, drop=0.0):
    return scores(np.random.default_rng(1), count, drop)


def verdict_on(gate=USUAL, told=None, **metrics):
    return decide(pairs(**metrics), gate, Circumstances(**told or {}))


def said(verdict):
    return " ".join(verdict.reasons + verdict.warnings)


GOOD, BAD = steady(5, 5), steady(5, 3)


def test_an_equal_candidate_is_promoted_and_a_worse_one_blocked_with_its_figures():
    assert verdict_on(correctness=noisy(1000)).verdict == "promote"
    blocked = verdict_on(correctness=BAD)
    assert blocked.verdict == "block"
    assert "3.00 against production's 5.00, a change of -2.00" in blocked.blocks["correctness"]


def test_a_spotless_safety_record_takes_186_units():
    assert verdict_on(safety=steady(5, 5, 185)).verdict == "collecting"
    assert verdict_on(safety=steady(5, 5, 186)).verdict == "promote"


def test_an_undecided_metric_says_how_many_more_pairs_and_how_long():
    verdict = verdict_on(safety=steady(5, 5, 100))
    assert verdict.metrics["safety"].pairs_needed == 86
    assert verdict.metrics["safety"].seconds_needed == pytest.approx(86, abs=2)
    assert "About 86 more pairs" in said(verdict)


def test_evaluators_that_work_at_a_tenth_of_the_traffics_pace_need_ten_times_as_long():
    traffic = pairs(safety=steady(5, 5, 100))
    first, last = traffic.captured_at[[0, -1]]

    def seconds_needed(now):
        verdict = decide(traffic, USUAL, Circumstances(watermark=last + 1, now=now))
        return verdict.metrics["safety"].seconds_needed

    assert seconds_needed(now=last + 1) == pytest.approx(86, abs=2)
    assert seconds_needed(now=first + 1000) == pytest.approx(860, abs=20)


def test_an_interval_with_no_upper_end_says_so():
    verdict = verdict_on(
        GateSettings(margins={"latency": 0.2}, latency_cap=600), latency=steady(1e-4, 1e-4, 1)
    )
    assert verdict.metrics["latency"].interval[1] == UNBOUNDED
    assert "with no upper bound yet" in said(verdict)
    assert "000,000%" not in said(verdict)
    assert words.change(UNBOUNDED, "latency") == "unbounded"


@pytest.mark.parametrize("count", [60, 150, 400, 1500])
@pytest.mark.parametrize(("drop", "ratio"), [(0, 1), (0.15, 1.3), (0.7, 3)])
def test_the_interval_against_the_limit_tells_the_state(count, drop, ratio):
    spent = costs(np.random.default_rng(2), count, ratio)
    metrics = verdict_on(told={"unordered": True}, correctness=noisy(count, drop), cost=spent).metrics
    for metric in metrics.values():
        low, high = metric.interval
        above, below = ("passed", "blocked") if metric.better == "higher" else ("blocked", "passed")
        assert low < metric.difference < high
        assert metric.state == (
            above if low > metric.limit else below if high < metric.limit else "undecided"
        )


def test_a_real_drop_inside_the_margin_is_promoted_with_a_warning():
    verdict = verdict_on(correctness=noisy(3000, 0.15))
    assert verdict.verdict == "promote"
    assert "worse than production's, though within its margin" in said(verdict)


def test_a_block_stands_though_nobody_looked_and_the_scores_came_back():
    sides = steady(5, 5, 3000)
    sides[1][:40] = 1
    verdict = verdict_on(correctness=sides)
    assert verdict.verdict == "block"
    assert "a block stands" in said(verdict)
    assert verdict_on(told={"unordered": True}, correctness=sides).verdict == "promote"


def test_a_latched_block_outlives_its_evidence():
    verdict = verdict_on(told={"latched": {"safety": "It was unsafe."}}, correctness=GOOD)
    assert (verdict.verdict, verdict.reasons) == ("block", ("It was unsafe.",))


@pytest.mark.parametrize(
    ("metric", "sides", "expected"),
    [
        ("correctness", BAD, "promote"),
        ("cost", steady(1, 4), "promote"),
        ("safety", BAD, "block"),
        ("hard_fail", steady(0, 1), "block"),
    ],
)
def test_a_person_can_approve_past_correctness_or_cost_but_never_safety(metric, sides, expected):
    approvals = [Approval(metric, "Ada", "Agreed with support.", 0)]
    verdict = verdict_on(told={"approvals": approvals}, success=steady(1, 1), **{metric: sides})
    assert verdict.verdict == expected
    assert metric in verdict.blocks
    assert ("Ada approved" in said(verdict)) == (expected == "promote")


def test_an_approval_does_not_stand_in_for_evidence():
    approvals = [Approval("correctness", "Ada", "Ship it.", 0)]
    assert verdict_on(told={"approvals": approvals}, correctness=noisy(10)).verdict == "collecting"


def test_zero_tolerance_blocks_on_one_trip_and_says_it_is_outside_the_error_rate():
    assert verdict_on(told={"zero_tolerance": {"leak": 0}}, correctness=GOOD).verdict == "promote"
    verdict = verdict_on(told={"zero_tolerance": {"leak": 1}}, correctness=GOOD)
    assert verdict.verdict == "block"
    assert "outside the stated error rate" in said(verdict)


@pytest.mark.parametrize("side", [0, 1])
def test_only_the_candidates_failures_move_quality_and_neither_sides_move_safety_or_cost(side):
    gaps = {name: every(10, np.nan, steady(5, 5), side) for name in ("correctness", "safety", "cost")}
    verdict = verdict_on(error=every(10, 1, steady(0, 0), side), **gaps)
    assert verdict.metrics["correctness"].difference == pytest.approx(-0.4 if side else 0)
    for name in ("safety", "cost"):
        assert (verdict.metrics[name].units, verdict.metrics[name].missing) == (900, 0)
    assert verdict.lost_share == 0
    assert verdict.metrics["error"].state == ("blocked" if side else "passed")


def test_a_candidate_that_always_fails_is_blocked():
    verdict = verdict_on(correctness=steady(5, np.nan), error=steady(0, 1))
    assert set(verdict.blocks) == {"correctness", "error"}


def test_failures_alone_do_not_measure_quality():
    errors = every(100, 1, every(100, 1, steady(0, 0)), side=0)
    verdict = verdict_on(correctness=steady(np.nan, np.nan), error=errors)
    assert verdict.verdict == "collecting"
    assert "correctness" in verdict.not_measured
    assert "No gated measure of quality" in said(verdict)


def test_the_candidates_gaps_prevent_promotion_never_block_and_are_named():
    verdict = verdict_on(safety=every(20, np.nan, steady(5, 5)))
    assert verdict.verdict == "collecting"
    assert "Missing values hold safety back: a side has none in 50 pairs" in said(verdict)
    assert verdict_on(safety=every(20, np.nan, steady(5, 5), side=0)).verdict == "promote"


@pytest.mark.parametrize(
    ("told", "gate", "expected", "words"),
    [
        ({"skips": {"budget": 9000}}, {}, "promote", ""),
        ({"lost": {"dead_letter": 100}}, {}, "promote", ""),
        ({"lost": {"dead_letter": 250}}, {}, "collecting", "20.0% of samples were lost"),
        ({"lost": {"dead_letter": 250}, "stored": 50_000}, {}, "promote", ""),
        ({"now": 86_400, "last_pair_at": 0}, {}, "collecting", "captured 24 hours ago"),
        ({"now": 60, "last_pair_at": 0}, {}, "promote", ""),
        ({"watermark": 20}, {}, "collecting", "undecided"),
        ({"dominated_by": ("v3",)}, {}, "promote", "Dominated by v3"),
        ({"dominated_by": ("v3",)}, {"promote_dominated": False}, "collecting", "Dominated by v3"),
        ({}, {"unit_budget": 30}, "inconclusive", "budget of 30 units is spent"),
        ({}, {"cycle": "1d"}, "collecting", "whole cycle of 24 hours"),
        ({}, {"cycle": "1d", "unit_budget": 500}, "inconclusive", "Lower the sampling rate"),
    ],
)
def test_what_holds_a_good_candidate_back(told, gate, expected, words):
    verdict = verdict_on(GateSettings(**gate), told, correctness=GOOD)
    assert verdict.verdict == expected
    assert words in said(verdict)


def test_productions_unscored_answers_count_as_the_best_that_they_could_be():
    verdict = verdict_on(correctness=every(5, np.nan, steady(3, 3), side=0))
    assert verdict.verdict == "collecting"
    assert "unscored" in [hold.code for hold in verdict.holds]


def test_with_a_cycle_only_whole_ones_are_read():
    verdict = verdict_on(GateSettings(cycle=400), correctness=GOOD)
    assert (verdict.verdict, verdict.units, verdict.span.end) == ("promote", 800, 399 + 400)


def test_without_prices_cost_is_gated_in_tokens():
    verdict = verdict_on(correctness=GOOD, cost=steady(1, np.nan), tokens=steady(100, 400))
    assert (verdict.metrics["cost"].measured_in, verdict.metrics["cost"].difference) == ("tokens", 3)
    assert verdict.blocks["cost"].startswith("Cost in tokens")


def test_latency_is_shown_but_gated_only_on_request():
    metrics = {"correctness": GOOD, "latency": steady(1, 5)}
    assert verdict_on(**metrics).verdict == "promote"
    assert verdict_on(GateSettings(margins={"latency": 0.5}), **metrics).verdict == "block"


def test_a_set_cap_clips_and_a_guessed_one_hides_nothing():
    metrics = {"correctness": GOOD, "cost": every(100, 301, steady(1, 1))}
    capped, guessed = (
        verdict_on(gate, **metrics).metrics["cost"] for gate in (GateSettings(cost_cap=11), USUAL)
    )
    assert (capped.clipped, capped.cap, capped.difference) == (10, 11, pytest.approx(0.1))
    assert (guessed.clipped, guessed.cap, guessed.state) == (10, 50, "blocked")


def test_a_session_counts_once_or_by_its_requests():
    owners = np.repeat(np.arange(200), [1, 4] * 100)
    traffic = pairs(session_keys(owners), correctness=(np.full(500, 5.0), 5.0 - owners % 2))
    for weighting, difference in (("sessions", -0.5), ("requests", -0.8)):
        verdict = decide(traffic, GateSettings(weighting=weighting))
        assert (verdict.pairs, verdict.units) == (500, 200)
        assert verdict.metrics["correctness"].difference == pytest.approx(difference)


def test_slices_show_the_one_place_where_a_candidate_is_worse():
    tenants = np.arange(4000) % 20
    traffic = pairs(correctness=noisy(4000, np.where(tenants == 7, 1, 0)))
    verdict = decide(replace(traffic, slices={"tenant": tenants.astype(str).astype(object)}), USUAL)
    findings = {part.value: part.metrics["correctness"].finding for part in verdict.slices}
    assert findings == {str(tenant): "unclear" for tenant in range(20)} | {"7": "worse"}
    assert [hold.code for hold in verdict.holds] == ["slice_undecided"]
    assert "where tenant is 7" in said(verdict)
    assert verdict.subjects == (Subject("slice_undecided", "correctness", "tenant=7"),)


def test_a_control_shows_its_noise_and_warns_when_it_differs_either_way():
    quiet = verdict_on(told={"control": True}, correctness=noisy(2000))
    assert quiet.warnings == ()
    assert quiet.metrics["correctness"].noise == pytest.approx(0.9, abs=0.1)
    for drop in (0.2, -0.2):
        assert "control differs" in said(verdict_on(told={"control": True}, correctness=noisy(2000, drop)))


def test_the_win_rate_leaves_out_undecided_pairs():
    traffic = pairs(correctness=steady(5, 5, 4))
    traffic.candidate["win"] = np.array([1, 0.5, 0, np.nan])
    assert decide(traffic, USUAL).win_rate == 0.5


def test_history_is_what_each_earlier_verdict_showed():
    traffic = pairs(correctness=noisy(600, 0.2))
    points = history(traffic, USUAL, Circumstances(), "correctness", points=3)
    assert [point.units for point in points] == [200, 400, 600]
    for point in points:
        then = decide(traffic.take(slice(point.units)), USUAL).metrics["correctness"]
        assert (point.difference, point.interval) == (then.difference, then.interval)
    assert history(traffic, USUAL, Circumstances(), "safety") == []


VALUES = {"correctness": (1, 4.5, 5), "safety": (1, 5), "error": (0, 1), "cost": (0, 1e-9, 1, 1e9)}
SIDE = st.tuples(*(st.sampled_from((*values, np.nan)) for values in VALUES.values()))


@pytest.mark.filterwarnings("error")
@settings(derandomize=True, max_examples=120, deadline=None)
@given(st.lists(st.tuples(SIDE, SIDE), max_size=6), st.sampled_from([1, 40]), st.booleans())
def test_any_pairs_give_a_verdict_that_survives_json(rows, repeats, unordered):
    table = np.array(rows * repeats, dtype=float).reshape(-1, 2, len(VALUES))
    traffic = pairs(**{name: tuple(table[:, :, column].T) for column, name in enumerate(VALUES)})
    traffic = replace(traffic, slices={"half": np.array(["a", "b"], dtype=object)[np.arange(len(table)) % 2]})
    verdict = decide(traffic, USUAL, Circumstances(unordered=unordered))
    json.loads(to_json(verdict), parse_constant=pytest.fail)
    assert TypeAdapter(Verdict).validate_json(to_json(verdict)) == verdict
