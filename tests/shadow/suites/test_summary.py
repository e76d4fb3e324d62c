import pytest

from shadow.suites.suite import Kind, Purpose
from shadow.suites.summary import summarise
from stats.settings import GateSettings
from tests.shadow.suites.parts import made

GATE = GateSettings(margins={"error": False})


def tasks(passing, failing=0, trials=1):
    return {f"t{n}": [n < passing] * trials for n in range(passing + failing)}


@pytest.mark.parametrize(
    ("run", "verdict", "reason"),
    [
        (made(tasks(19, 1), purpose=Purpose.REGRESSION), "promote", "19 of 20 trials passed"),
        (made(tasks(18, 1), purpose=Purpose.REGRESSION), "block", "pass rate is 94.7%, under 95%"),
        (
            made(tasks(99, 1), Kind.ADVERSARIAL, Purpose.REGRESSION),
            "block",
            "adversarial task failed in 1 trial",
        ),
        (made(tasks(0, 1), hard_fail=True), "block", "A hard fail in 1 trial: t0"),
        (made({"a": [True, None]}, purpose=Purpose.REGRESSION), "inconclusive", "could not tell in 1 trial"),
        (made(tasks(1, 5)), "inconclusive", "Give a --baseline"),
    ],
)
def test_a_run_alone_is_held_to_the_fixed_rules(run, verdict, reason):
    summary = summarise(run, None, GATE)
    assert summary.verdict == verdict
    assert reason in summary.reasons[0]


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        (tasks(50, 30), tasks(50, 30, trials=3), "promote"),
        (tasks(50, 30), tasks(30, 50), "block"),
        (tasks(50, 30), tasks(47, 33), "inconclusive"),
        # A hundred trials of five tasks are still five tasks.
        (tasks(5, trials=100), tasks(5, trials=100), "inconclusive"),
    ],
)
def test_a_baseline_is_paired_by_task_under_the_margins(before, after, verdict):
    assert summarise(made(after), made(before), GATE).verdict == verdict


def test_a_wider_margin_lets_a_drop_pass():
    gate = GateSettings(margins={"error": False, "success": 0.4})
    assert summarise(made(tasks(30, 50)), made(tasks(50, 30)), gate).verdict == "promote"


def test_a_changed_task_is_not_compared_and_nothing_in_common_never_promotes():
    summary = summarise(made(tasks(1), digests={"t0": "edited"}), made(tasks(1)), GATE)
    assert (summary.verdict, summary.baseline.left_out) == ("inconclusive", ("t0",))
