import numpy as np
import pytest

from loadtest.simulate.models import costs, pairs, scores, session_keys
from stats import GateSettings
from stats.planner import PlanError, Question, plan


def planned(pilot=None, gate=None, **question):
    return plan(Question(**question), GateSettings(**gate or {}), pilot)


@pytest.mark.parametrize(
    ("effect_size", "per_arm", "paired"), [(0.2, 394, 199), (0.5, 64, 34), (0.8, 26, 15)]
)
def test_the_t_test_sizes_are_the_textbook_ones(effect_size, per_arm, paired):
    result = planned(effect_size=effect_size)
    assert result.unpaired_per_arm == per_arm
    assert result.paired == paired
    assert result.sequential > paired


def test_traffic_and_prices_give_a_rate_a_wait_and_a_bill():
    result = planned(drop=0.1, traffic=10_000, rate=0.02, candidate_cost=0.03, judge_cost=0.01)
    assert result.days_to_verdict == pytest.approx(result.pairs_needed / 200)
    assert result.cost_per_day == pytest.approx(200 * 0.05)
    assert planned(drop=0.1, traffic=10_000).smallest_detectable_drop == pytest.approx(0.1, abs=0.002)


def test_unknown_prices_are_not_free():
    assert planned(traffic=1000).cost_per_day is None
    assert "leave out the candidate" in planned(traffic=1000, judge_cost=0.01).notes[0]


def test_it_says_when_traffic_or_the_budget_is_too_low():
    thin = planned(traffic=10)
    assert (thin.traffic_too_low, thin.sampling_rate) == (True, 1)
    assert "too low for shadowing" in thin.notes[0]
    assert "gate.unit_budget" in planned(drop=0.01).notes[0]


def test_a_verdict_waits_for_a_whole_cycle():
    assert planned(gate={"cycle": "7d"}, traffic=1e6, rate=0.01).days_to_verdict == 7


def test_a_pilot_gives_the_variance_the_length_of_sessions_and_the_price():
    random, owners = np.random.default_rng(0), np.arange(4000) // 4
    pilot = pairs(session_keys(owners), correctness=scores(random, 4000, 0, owners), cost=costs(random, 4000))
    result = planned(pilot, drop=0.1, judge_cost=0)
    assert result.pilot_units == 1000
    assert result.difference_sd < 0.75
    assert result.pairs_needed == 4 * max(result.sequential, result.to_promote)
    assert result.cost_to_verdict == pytest.approx(pilot.candidate["cost"].mean() * result.pairs_needed)


@pytest.mark.parametrize(
    ("question", "message"),
    [
        ({"drop": 0.1, "effect_size": 0.2}, "Give one of them"),
        ({"drop": 5}, "cannot fall by 5"),
        ({"metric": "cost"}, "Name a score or a rate"),
        ({"pilot": pairs(correctness=(np.ones(5), np.ones(5)))}, "5 units have correctness"),
        ({"pilot": pairs(safety=(np.ones(50), np.ones(50)))}, "0 units have correctness"),
    ],
)
def test_a_question_that_has_no_answer_is_refused(question, message):
    with pytest.raises(PlanError, match=message):
        planned(**question)
