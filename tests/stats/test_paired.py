import numpy as np
import pytest
from scipy.stats import binomtest

from loadtest.simulate.models import costs, pairs, scores, session_keys
from stats import GateSettings, decide
from stats.paired import paired_test


@pytest.mark.parametrize("events", [0, 4])
def test_on_a_flag_the_bound_is_the_exact_binomial_one(events):
    result = paired_test(pairs(error=(np.zeros(50), 1.0 * (np.arange(50) < events))), GateSettings())["error"]
    exact = binomtest(events, 50, alternative="less").proportion_ci(0.95).high
    assert result.interval[1] == pytest.approx(exact, rel=0.04)


@pytest.mark.parametrize(("drop", "ratio", "state"), [(0, 1, "passed"), (1, 3, "blocked")])
def test_one_look_decides_with_a_narrower_interval_than_the_gates(drop, ratio, state):
    random = np.random.default_rng(0)
    traffic = pairs(correctness=scores(random, 120, drop), cost=costs(random, 120, ratio))
    sequential = decide(traffic, GateSettings()).metrics
    for name, result in paired_test(traffic, GateSettings()).items():
        assert result.state == state
        assert np.ptp(result.interval) < np.ptp(sequential[name].interval)


def test_more_trials_of_the_same_tasks_are_not_more_tasks():
    sides = np.ones(200), np.ones(200)
    assert paired_test(pairs(success=sides), GateSettings())["success"].state == "passed"
    trials = pairs(session_keys(np.arange(200) // 20), success=sides)
    assert paired_test(trials, GateSettings())["success"].state == "undecided"
