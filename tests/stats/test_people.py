"""The gate on people's labels: its draws, its hedge and its place in the verdict."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from pydantic import ValidationError
from scipy.stats import binom

from loadtest.simulate import people
from loadtest.simulate.models import pairs, scores
from loadtest.simulate.verdicts import only
from stats import Approval, Circumstances, Draws, GateSettings, decide, draw_groups
from stats.hedge import HedgedBet
from stats.planner import Question, plan

PEOPLE = {"margins": {"correctness": 0.3}}
BOTH, PEOPLE_ALONE = only("correctness", people=PEOPLE), only(people=PEOPLE)


@pytest.fixture
def random():
    return np.random.default_rng(0)


def all_fives(count=500):
    return pairs(correctness=(np.full(count, 5.0), np.full(count, 5.0)))


def labelled(production, candidate, **more):
    count = len(production)
    judged, timely = {"correctness": np.zeros((count, 5))}, ~np.isnan(production + candidate)
    draws = Draws(pairs(correctness=(production, candidate), **more), judged, timely, labels=count)
    return Circumstances(draws=draws)


def codes(verdict):
    return [hold.code for hold in verdict.holds]


def test_the_hedge_is_fair_and_never_overspends_whatever_the_judges_say(random):
    for _ in range(50):
        judged, payoffs = random.uniform(-1.1, 1.1, (30, 5)), random.uniform(-1, 1, 30)
        # The last draw is each of its group in turn, and the worst payoff goes with all of them.
        payoffs[-1], growths = -1, []
        for turn in range(5):
            rotated = np.vstack([judged[:-1], np.roll(judged[-1], turn)])
            log_wealth = HedgedBet(payoffs, rotated, np.ones(30, bool)).log_wealth
            growths.append(np.exp(log_wealth[:, -1] - log_wealth[:, -2]))
        unhedged = HedgedBet(payoffs[-1:], np.zeros((1, 5)), np.ones(1, bool)).log_wealth[:, 0]
        assert np.mean(growths, axis=0) == pytest.approx(np.exp(unhedged))


@pytest.mark.parametrize("judge", [people.useless, people.likes_length])
def test_a_bad_judge_promotes_alone_and_not_through_people(judge, random):
    rates = people.error_rates(partial(judge, random, 0.3), 60)
    assert rates.judges_alone > 0.9
    assert round(60 * max(rates.promoted, rates.blocked)) <= binom.ppf(0.995, 60, 0.05)


def test_a_good_judge_saves_labels(random):
    alone, hedged = people.mean_labels(partial(people.good, random, 0.15), 60)
    assert hedged < 0.8 * alone


def test_labels_that_wait_behind_a_skipped_pair_are_not_asked_for_again():
    def needed(unread):
        draws = replace(labelled(np.zeros(0), np.zeros(0)).draws, labels=unread, unread=unread)
        return decide(all_fives(), BOTH, Circumstances(draws=draws)).people.labels_needed

    assert (needed(20), needed(500)) == (needed(0) - 20, 1)


def test_judges_that_pass_everything_leave_the_verdict_to_people(random):
    waiting = decide(all_fives(), BOTH, labelled(np.zeros(0), np.zeros(0)))
    assert (waiting.verdict, codes(waiting), waiting.rests_on) == ("collecting", ["labels"], "people")
    assert f"About {waiting.people.labels_needed} more labels" in waiting.reasons[0]

    twin = decide(all_fives(), BOTH, labelled(*scores(random, 400)))
    assert (twin.verdict, twin.rests_on, twin.people.labels_needed) == ("promote", "people", 0)
    assert twin.people.metrics["correctness"].interval[0] >= -0.3

    worse = labelled(*scores(random, 100, 1.5))
    blocked = decide(all_fives(), BOTH, worse)
    assert (list(blocked.blocks), blocked.rests_on) == (["people:correctness"], "people")
    approval = Approval("people:correctness", "Ana", "Known.", 0)
    assert decide(all_fives(), BOTH, replace(worse, approvals=[approval])).verdict == "promote"
    corrected = replace(labelled(*scores(random, 400)), latched=blocked.blocks)
    assert decide(all_fives(), BOTH, corrected).people.metrics["correctness"].state == "blocked"


def test_judges_block_beside_people_until_their_margin_is_removed(random):
    disliked, labels = pairs(correctness=scores(random, 500, 1.5)), labelled(*scores(random, 400))
    blocked = decide(disliked, BOTH, labels)
    assert (blocked.verdict, blocked.rests_on) == ("block", "judges")
    assert decide(disliked, PEOPLE_ALONE, labels).verdict == "promote"


def test_pairs_that_nobody_can_label_are_never_promoted():
    assert codes(decide(all_fives(), BOTH, Circumstances(unordered=True))) == ["no_labels"]


def test_a_spent_budget_waits_for_labels_while_there_are_pairs_to_draw():
    settings, even = BOTH.model_copy(update={"unit_budget": 100}), np.full(20, 4.0)
    assert decide(all_fives(), settings, labelled(even[:19], even[:19])).verdict == "collecting"
    assert decide(all_fives(), settings, labelled(even, even)).verdict == "inconclusive"


def test_failures_count_against_a_candidate_but_not_against_a_twin(random):
    def verdict(production_fails, candidate_fails):
        failed = 1.0 * (random.random((2, 1500)) < [[production_fails], [candidate_fails]])
        production, candidate = np.where(failed, np.nan, scores(random, 1500))
        return decide(all_fives(), BOTH, labelled(production, candidate, error=tuple(failed))).verdict

    assert (verdict(0.15, 0.15), verdict(0, 0.3)) == ("promote", "block")


def test_the_estimate_does_not_show_which_side_the_last_label_favoured(random):
    production, candidate = scores(random, 24)
    estimates = set()
    for production[-1], candidate[-1] in ((1, 5), (5, 1)):
        estimates.add(decide(all_fives(), BOTH, labelled(production, candidate)).people.labels_needed)
    assert len(estimates) == 1


def drawn(traffic, settings=BOTH, watermark=None, used=(), count=10_000):
    traffic = replace(traffic, ids=np.arange(len(traffic)).astype(str).astype(object))
    return draw_groups(traffic, settings, watermark, used=used, oldest=0, seed="test", count=count)


def test_a_conversation_is_drawn_once_at_any_of_its_turns_and_never_again():
    traffic = replace(all_fives(3000), sessions=(np.arange(3000) // 3 + 1).astype(str).astype(object))
    first = drawn(traffic, count=100).ravel()
    rest = drawn(traffic, used=set(first.astype(str))).ravel()
    assert sorted([*first // 3, *rest // 3]) == list(range(1000))
    assert np.bincount(first % 3).min() > 130
    assert first.mean() == pytest.approx(1500, abs=120)


def test_sessions_that_weigh_by_requests_are_drawn_by_their_weight():
    sizes = np.tile([1, 4], 1500)
    sessions = np.repeat(np.arange(3000) + 1, sizes)
    traffic = replace(all_fives(len(sessions)), sessions=sessions.astype(str).astype(object))
    rows = drawn(traffic, only(people=PEOPLE, weighting="requests", session_cap=4)).ravel()
    assert np.mean(sizes[sessions[rows] - 1] == 4) == pytest.approx(0.8, abs=0.03)


def test_draws_wait_for_a_whole_cycle_and_for_conversations_that_may_go_on():
    daily = only(people=PEOPLE, cycle=300)
    assert not len(drawn(all_fives(290), daily, watermark=290))
    assert sorted(drawn(all_fives(500), daily, watermark=500).ravel()) == list(range(300))
    inferred = np.array([f"~{number // 2}" for number in range(1000)], dtype=object)
    assert 90 < drawn(replace(all_fives(1000), sessions=inferred), watermark=1000).max() < 101


def test_the_plan_counts_labels_about_as_simulated(random):
    planned = plan(Question(), PEOPLE_ALONE)
    simulated, _ = people.mean_labels(partial(people.useless, random, 0), 200)
    assert planned.labels_needed == pytest.approx(simulated, rel=0.25)
    assert planned.pairs_needed >= 5 * planned.labels_needed
    assert plan(Question(), GateSettings()).labels_needed is None


def test_peoples_margins_are_checked_and_begin_a_new_comparison():
    assert GateSettings(people=PEOPLE).fingerprint != GateSettings().fingerprint
    for margins, words in (({"cost": 0.1}, "do not score cost"), ({"safety": 4}, "under 4")):
        with pytest.raises(ValidationError, match=words):
            GateSettings(people={"margins": margins})
