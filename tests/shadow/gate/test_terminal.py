"""The verdict as the terminal prints it."""

import re

import numpy as np

from shadow.gate.batch import with_warnings
from shadow.gate.report import Report
from shadow.reports.terminal import print_verdict
from stats import Approval, Circumstances, Decision, GateSettings, Hold, Pairs, decide

PRODUCTION = {"correctness": 5, "completeness": 5, "user_preference": 5, "cost": 9e-06, "latency": 0.216}
SETTINGS = GateSettings(margins={"user_preference": 0.3})


def verdict_on(count, circumstances=None, **changed):
    sides = [PRODUCTION, PRODUCTION | changed]
    columns = [{name: np.full(count, float(value)) for name, value in side.items()} for side in sides]
    pairs = Pairs(np.arange(count, dtype=float), np.full(count, "", dtype=object), *columns)
    return with_warnings(decide(pairs, SETTINGS, circumstances or Circumstances()), [], scripted=True)


def printed(capsys, verdict, **flags):
    print_verdict("v2", verdict, **flags)
    lines = capsys.readouterr().out.splitlines()
    return lines, " ".join(" ".join(lines).split())


def test_a_block_leads_with_one_reason_and_keeps_the_rest_for_details(capsys):
    blocked = verdict_on(300, correctness=2, completeness=2, user_preference=2, latency=1.5)
    lines, text = printed(capsys, blocked)
    assert text.startswith("v2: block Correctness is worse than its margin")
    assert text.count("is worse") == 1
    assert re.search(r"\[blocked\] The candidate is blocked on [a-z, ]*user preference", text)
    assert "scripted judges" in text
    assert "--details shows every figure and 2 more warnings" in text
    assert len(lines) <= 10

    _, text = printed(capsys, blocked, details=True)
    assert "User preference is worse" in text
    assert "user_preference" not in text
    assert "1.50 s against production's 216 ms" in text
    assert "cost $0.000009 $0.000009 0%" in text


def test_a_candidate_that_fails_is_blocked_for_that_first_and_not_for_the_scores_that_follow(capsys):
    failed = np.arange(300) % 3 == 0
    production = {"correctness": np.full(300, 5.0), "error": np.zeros(300)}
    candidate = {"correctness": np.where(failed, np.nan, 5.0), "error": failed.astype(float)}
    pairs = Pairs(np.arange(300.0), np.full(300, "", dtype=object), production, candidate)
    _, text = printed(capsys, decide(pairs, SETTINGS, Circumstances()))
    assert text.startswith("v2: block The error rate is worse")
    assert "blocked on correctness and the error rate" in text


def test_a_promotion_keeps_every_warning_and_names_an_approval(capsys):
    _, text = printed(capsys, verdict_on(900, latency=1.5))
    assert text.startswith("v2: promote Every gated metric is within its margin.")
    assert "Latency is worse than production's" in text

    approved = Circumstances(approvals=[Approval("correctness", "Ana", "Known.", 0)])
    _, text = printed(capsys, verdict_on(900, approved, correctness=2))
    assert text.startswith("v2: promote Ana approved past the block on correctness")
    assert "Every gated" not in text


def test_every_hold_is_shown_and_an_undecided_verdict_says_how_long_it_needs(capsys):
    holds = [Hold("lost", "Too much was lost."), Hold("stale", "It is stale.")]
    _, text = printed(capsys, verdict_on(20, Circumstances(holds=holds)))
    assert text.startswith(
        "v2: collecting [lost] Too much was lost. - [stale] It is stale. - [undecided] Still"
    )

    _, text = printed(capsys, verdict_on(40))
    assert text.count("should decide it") == 1


def test_a_verdict_on_live_traffic_says_when_it_was_worked_out(capsys):
    _, text = printed(capsys, Report(Decision.BLOCK, reasons=("Unsafe.",), candidate="v2", as_of=86_400))
    assert "as of 1970-01-02 00:00 UTC" in text


def test_a_warning_whose_interval_spans_no_change_says_which_pairs_it_is_about(capsys):
    unscored = np.arange(900) % 3 == 0
    production = {"user_preference": np.full(900, 4.0)}
    candidate = {"user_preference": np.where(unscored, np.nan, 3.6)}
    pairs = Pairs(np.arange(900.0), np.full(900, "", dtype=object), production, candidate)
    verdict = decide(pairs, SETTINGS, Circumstances())
    low, high = verdict.metrics["user_preference"].interval
    assert low < 0 < high
    _, text = printed(capsys, verdict, details=True)
    assert "is worse than production's on the pairs that have a figure" in text


def test_a_block_on_a_grader_is_named_in_words(capsys):
    tripped = verdict_on(300, Circumstances(zero_tolerance={"no_cards": 1}))
    assert "blocked on the grader no_cards." in printed(capsys, tripped)[1]
