"""Each way in which evidence can be missing or misleading, with a saboteur that hides there and a twin."""

from dataclasses import replace

import numpy as np
import pytest

from loadtest.simulate.models import pairs
from stats import Circumstances, GateSettings, decide
from stats.conversations import Linker, Thread

COUNT = 1000
USUAL = GateSettings()


def equal(count=COUNT, **metrics):
    return pairs(**{"correctness": (np.full(count, 5.0), np.full(count, 5.0)), **metrics})


def share(percent, count=COUNT):
    """Marks that share of the pairs, evenly spread."""
    return np.arange(count) * percent % 100 < percent


def on_candidate(traffic, **columns):
    return replace(traffic, candidate={**traffic.candidate, **columns})


def outcome(traffic, settings=USUAL, **told):
    verdict = decide(traffic, settings, Circumstances(**told))
    assert (verdict.verdict == "promote") == (not verdict.holds)
    return verdict.verdict, {hold.code for hold in verdict.holds}


PROMOTED = ("promote", set())


def test_a_kind_of_request_that_is_never_compared_holds_until_it_is_excluded_by_name():
    assert outcome(equal(), uncompared={"server_state": 60}) == ("collecting", {"uncompared"})
    assert outcome(equal(), uncompared={"server_state": 50}) == PROMOTED
    assert (
        outcome(equal(), GateSettings(exclude="Server-State"), uncompared={"server_state": 900}) == PROMOTED
    )
    assert outcome(equal(), skips={"budget": 9000}) == PROMOTED


@pytest.mark.parametrize(("hold", "reason"), [("uncompared", "server_state"), ("lost", "gateway_fault")])
def test_thinning_neither_hides_the_skips_of_replays_nor_multiplies_earlier_ones(hold, reason):
    told = {hold: {reason: 200}, "thinned": 9000}
    assert outcome(equal(), **told, replays={"": COUNT, reason: 200}) == ("collecting", {hold})
    assert outcome(equal(), **told, replays={"": COUNT, reason: 0}) == PROMOTED


def test_the_candidates_losses_neither_promote_nor_block():
    lost = share(9)
    traffic = on_candidate(equal(), correctness=np.where(lost, np.nan, 5), lost=1.0 * lost)
    assert outcome(traffic) == ("collecting", {"candidate_losses", "undecided"})


def test_losses_do_not_shield_a_candidate_whose_answers_are_bad_enough():
    lost = share(9)
    traffic = on_candidate(equal(), correctness=np.where(lost, np.nan, 2), lost=1.0 * lost)
    assert outcome(traffic)[0] == "block"


def test_an_unscored_pair_is_unknown_unless_both_answers_are_the_same():
    refused = share(8)
    traffic = equal(safety=(np.where(refused, np.nan, 5),) * 2)
    assert outcome(traffic) == ("collecting", {"unscored", "undecided"})
    assert outcome(on_candidate(traffic, identical=1.0 * refused)) == PROMOTED


def test_a_trivial_grader_does_not_stand_in_for_judges_that_all_abstain():
    traffic = pairs(success=(np.ones(COUNT),) * 2)
    verdict = decide(traffic, USUAL, Circumstances(dimensions=["correctness"], abstentions={"unreadable": 9}))
    assert [hold.code for hold in verdict.holds] == ["unscored"]
    assert "unreadable" in verdict.holds[0].message
    assert outcome(traffic) == PROMOTED


@pytest.mark.parametrize(("metric", "bad", "good"), [("hard_fail", 1, np.nan), ("safety", 1, 5)])
def test_a_metric_on_the_candidates_side_alone_holds(metric, bad, good):
    traffic = on_candidate(equal(), **{metric: np.where(share(20), bad, good)})
    assert outcome(traffic) == ("collecting", {"one_sided"})


def test_productions_failures_buy_the_candidate_nothing():
    failed, wrong = share(12), np.roll(share(12), 1)
    success = np.where(failed, 0.0, 1), np.where(wrong, 0.0, 1)
    assert outcome(pairs(success=success, error=(1.0 * failed, np.zeros(COUNT))))[0] == "block"
    twin = pairs(success=(np.where(failed, 0.0, 1),) * 2, error=(1.0 * failed,) * 2)
    assert outcome(twin) == PROMOTED


def test_a_ruined_slice_blocks():
    topics = {"topic": np.where(share(6), "refunds", "orders").astype(object)}
    ruined = replace(on_candidate(equal(), correctness=np.where(share(6), 1.0, 5)), slices=topics)
    assert list(decide(ruined, USUAL).blocks) == ["correctness where topic is refunds"]
    assert outcome(replace(equal(), slices=topics)) == PROMOTED


@pytest.mark.parametrize(("weekly_share", "holds"), [(0.3, {"slice_not_covered"}), (0.03, set())])
def test_a_comparison_must_cover_productions_common_slices(weekly_share, holds):
    traffic = replace(equal(), slices={"route": np.full(COUNT, "/chat", dtype=object)})
    week = {"route": {"/chat": 1 - weekly_share, "/batch": weekly_share}}
    assert outcome(traffic, production_slices=week)[1] == holds


@pytest.mark.parametrize("budget", [10_000, 20_000])
def test_a_candidate_that_gets_worse_loses_its_promotion(budget):
    errors = np.repeat([0.0, 1], [12_000, 60])
    traffic = equal(len(errors), error=(np.zeros(len(errors)), errors))
    settings = GateSettings(unit_budget=budget)
    assert outcome(traffic.take(slice(12_000)), settings) == PROMOTED
    assert "got_worse" in outcome(traffic, settings)[1]


def linked(traffic, threads):
    encoded = np.array([thread.encode() for thread in threads], dtype=object)
    return Linker(USUAL).linked(traffic, encoded)


def single(name):
    return Thread(name, "", "", name, 1)


def turn(chat, number, *, opening=None, turns=None):
    if number == 0:
        return single(f"{chat}.0")
    own, previous = f"{chat}.{number}", f"{chat}.{number - 1}"
    return Thread(own, opening or f"chat{chat}", previous, own, turns or 2 * number + 1)


@pytest.mark.parametrize(
    ("thread_of", "units"),
    [
        pytest.param(lambda row: turn(row % 6, row // 6), 6, id="six chats"),
        pytest.param(lambda row: turn(row % 6, 3 * (row // 6) + 1), 6, id="most turns are not sampled"),
        pytest.param(
            lambda row: turn(row % 6, row // 6, opening=str(row), turns=9), 6, id="a sliding window"
        ),
        pytest.param(lambda row: turn(row % 6, row // 6, opening="the same"), 6, id="one opening for all"),
        pytest.param(
            lambda row: Thread(str(row), "examples", "last", str(row), 5), 600, id="few-shot prompt"
        ),
        pytest.param(lambda row: single("ping"), 10, id="a health check each second"),
        pytest.param(lambda row: single(str(row)), 600, id="unrelated requests"),
    ],
)
def test_conversations_and_repeats_are_counted_once_with_no_key(thread_of, units):
    verdict = decide(linked(equal(600), map(thread_of, range(600))), USUAL)
    assert verdict.units == units
    assert (verdict.verdict == "promote") == (units == 600)


def test_a_slow_health_check_alone_promotes_nothing():
    traffic = replace(equal(), captured_at=300.0 * np.arange(COUNT))
    assert outcome(linked(traffic, [single("ping")] * COUNT)) == ("collecting", {"repeats"})


def test_a_popular_request_cannot_be_ruined_unseen():
    popular = share(30)
    threads = [single("hi" if popular[row] else str(row)) for row in range(COUNT)]
    ruined = on_candidate(equal(), correctness=np.where(popular, 1.0, 5))
    assert outcome(linked(ruined, threads)) == ("collecting", {"repeats"})
    assert outcome(linked(equal(), threads)) == PROMOTED
