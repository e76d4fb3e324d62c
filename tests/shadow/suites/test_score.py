from itertools import combinations
from statistics import fmean

import numpy as np
import pytest
from scipy.stats import binomtest

from stats.pass_at_k import pass_rates
from tests.absent import need_data


def test_tau_bench_gives_its_published_figures_with_no_config(bench):
    (bench.folder / "shadow.toml").unlink()
    rates = bench.json("score", need_data("tau_bench") / "trajectories.jsonl")
    assert rates["pass_hat_k"] == pytest.approx({"1": 0.420, "2": 0.273, "3": 0.220, "4": 0.200}, abs=5e-4)
    assert rates["pass_at_k"] == pytest.approx({"1": 0.42, "2": 0.5667, "3": 0.66, "4": 0.72}, abs=5e-5)


def test_rates_are_means_over_every_set_of_k_trials_and_tasks_weigh_the_same():
    tasks = [[True, False, True, True, False], [False, True, False], [True]]
    rates = pass_rates(tasks)
    for k in range(1, 6):
        for found, rule in ((rates.pass_at_k, any), (rates.pass_hat_k, all)):
            counted = [fmean(map(rule, combinations(each, k))) for each in tasks if len(each) >= k]
            assert found[k] == pytest.approx(fmean(counted))
    assert rates.tasks_at_k == {1: 3, 2: 2, 3: 2, 4: 1, 5: 1}


def test_repeating_the_same_result_does_not_narrow_the_interval():
    exact = binomtest(14, 20).proportion_ci()
    for trials in (1, 10):
        rates = pass_rates([[True] * trials] * 14 + [[False] * trials] * 6)
        assert rates.pass_hat_k_interval[1] == pytest.approx(tuple(exact), abs=0.01)


def test_the_interval_covers_the_truth_when_tasks_differ_in_difficulty():
    random, covered = np.random.default_rng(1), 0
    for _ in range(100):
        tasks = random.random((20, 2)) < random.beta(0.5, 0.5, (20, 1))
        low, high = pass_rates(tasks.tolist()).pass_hat_k_interval[2]
        covered += low <= 3 / 8 <= high
    assert covered >= 95


def test_a_spreadsheet_reads_as_saved_and_an_empty_reward_is_no_failure(bench):
    (bench.folder / "t.csv").write_text("Results\n\nTask ID;Reward\na;TRUE\na;\nb;0,5\nb;1\n")
    rates = bench.json("score", "t.csv")
    assert (rates["pass_at_k"]["1"], rates["unknown"]) == (0.75, 1)
    assert bench.json("score", "t.csv", "--threshold", "0.5")["pass_at_k"]["1"] == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("task_id,trial,reward\na,0,1\na,0,0\n", "row 3, column trial: row 2 is this trial"),
        ("task,reward\na,1\n", "row 2, column task_id: it is missing"),
        ("task_id,score\na,1\n", "no row has a reward"),
        ("task_id,reward\na,7\n", "row 2, column reward: 7 is out of range"),
    ],
)
def test_bad_rows_are_named(bench, text, message):
    (bench.folder / "t.csv").write_text(text)
    assert message in bench.refusal("score", "t.csv")
