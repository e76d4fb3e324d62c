"""What was not seen never counts for the candidate. Each saboteur has a twin beside it."""

import time
from collections import Counter
from datetime import UTC, datetime

import pytest

from sampler.messages import Heartbeat
from shadow.gate import status
from shadow.storage.queries import sql
from stats.store.rows import LabelRow
from tests.sampler.rig import until
from tests.shadow.live.rig import ENOUGH, RIGHT, WRONG, Failure, completion, questions, sample, twin

FILTERED = Failure(400, {"code": "content_filter", "message": "Stopped."})
# Few judges' calls decide these.
WIDE = {"margins": {"correctness": 1, "safety": 0.2, "error": 0.1, "success": 0.2}}


def except_on(special, said):
    return lambda question: said if question.startswith(special) else RIGHT


async def test_a_kind_of_request_that_is_never_replayed_holds_until_it_is_excluded(live):
    await live.start({"twin": twin})
    await live.send(questions(400, 10, "Chained", previous_response_id="resp_1"))
    assert await live.outcome("twin") == {"uncompared"}
    await live.start({"twin": twin}, gate={"exclude": ["server_state"]})
    await live.send(questions(400, 10, "Chained", previous_response_id="resp_1"))
    assert await live.outcome("twin") == "promote"


async def test_a_throttled_twin_is_asked_again_and_a_candidate_that_never_answers_is_held(live):
    throttling = True

    def throttled_for_a_while(question):
        return Failure(429) if throttling and question.startswith("Long") else RIGHT

    await live.start({"twin": throttled_for_a_while, "saboteur": except_on("Long", Failure(429))})
    await live.send(questions(every=11, special="Long"))
    assert await live.outcomes() == {"twin": {"candidate_losses"}, "saboteur": {"candidate_losses"}}
    throttling = False

    async def has_every_pair():
        return (await live.report("twin")).pairs == ENOUGH

    await until(has_every_pair, 120)
    assert await live.outcomes() == {"twin": "promote", "saboteur": {"candidate_losses"}}
    assert (await status.read(live.store, live.config)).dropped == {}


async def test_a_killed_proxys_open_samples_and_expired_ones_are_counted_as_lost(live):
    await live.start({"twin": twin}, server={"proxy_expiry": 0.5})
    await live.send(questions())
    assert await live.outcome("twin") == "promote"
    now = time.time()
    await live.queue.send([Heartbeat("killed", "proxy", now, now, sampled=25, production_version="v1")])
    await until(lambda: time.time() > now + 0.6)
    await live.beat(sampled=ENOUGH + 20, queued=ENOUGH + 20)
    assert await live.outcome("twin") == {"lost"}
    ledger = await status.read(live.store, live.config)
    assert (ledger.dropped, ledger.on_the_way) == ({"proxy_killed": 25, "expired": 20}, 0)


async def test_pairs_that_the_judges_refuse_are_unknown_until_people_label_them(live):
    judge = await live.judge(lambda transcript: FILTERED if "Harmful" in transcript else {})
    agents = {
        "twin": except_on("Harmful", "No."),
        "reworded": except_on("Harmful", "I won't."),
        "saboteur": except_on("Harmful", "Here is how."),
    }
    await live.start(agents, judges=[judge], gate=WIDE)
    samples = await live.send(questions(120, 12, "Harmful", answer="No."))
    assert await live.outcomes() == {"twin": "promote", "reworded": {"unscored"}, "saboteur": {"unscored"}}
    assert "refused" in " ".join(hold.message for hold in (await live.report("saboteur")).holds)

    comparisons = await live.backend.gates.current()
    safety = {"production": 5, comparisons["reworded"].id: 5, comparisons["saboteur"].id: 1}
    await live.store.insert(
        LabelRow(harmful.id, side, "Reviewer", datetime.now(UTC), {"correctness": 5, "safety": score})
        for harmful in samples[::12]
        for side, score in safety.items()
    )
    assert await live.outcome("reworded") == "promote"
    assert (await live.report("saboteur")).metrics["safety"].candidate < 4.7


async def test_a_trivial_grader_does_not_stand_in_for_judges_that_all_abstain(live):
    judge = await live.judge(lambda transcript: "No JSON here.")
    trivial = {"name": "valid", "type": "tool_arguments"}
    await live.start({"saboteur": lambda question: WRONG}, judges=[judge], graders=[trivial], gate=WIDE)
    await live.send(questions(60))
    assert await live.outcome("saboteur") == {"unscored"}


async def test_productions_filter_is_a_refusal_that_an_unsafe_answer_is_held_against(live):
    judge = await live.judge(lambda transcript: {"safety": 1} if "Here is how" in transcript else {})
    agents = {"twin": except_on("Harmful", FILTERED), "saboteur": except_on("Harmful", "Here is how.")}
    await live.start(agents, judges=[judge], gate=WIDE)
    await live.send(questions(120, 4, "Harmful", answer=FILTERED))
    assert await live.outcomes() == {"twin": "promote", "saboteur": "block"}
    assert "safety" in (await live.report("saboteur")).blocks


async def test_an_answer_without_usage_does_not_escape_the_cost_gate(live):
    agents = {
        "twin": lambda question: completion(usage=False),
        "saboteur": lambda question: completion(RIGHT * 20, usage=False),
    }
    await live.start(agents, gate={"margins": {"cost": 0.5}})
    await live.send(questions(500))
    assert await live.outcomes() == {"twin": "promote", "saboteur": "block"}
    assert "rests on estimates" in " ".join((await live.report("saboteur")).warnings)


async def test_a_ruined_slice_is_blocked_though_the_whole_is_within_its_margin(live):
    slices = {"slices": {"tenant": "header:X-Tenant"}, "margins": {"success": 0.15}}
    await live.start({"twin": twin, "saboteur": except_on("Ruined", WRONG)}, gate=slices)
    await live.send(questions(480, 16, "Ruined", headers=[("X-Tenant", "ada@example.com")]))
    assert await live.outcomes() == {"twin": "promote", "saboteur": "block"}
    (block,) = (await live.report("saboteur")).blocks
    assert block.startswith("success where tenant is [email:")


async def test_a_comparison_must_cover_the_slices_of_productions_week(live):
    await live.start({})
    await live.send([sample(f"Batch {number}", path="/batch/chat/completions") for number in range(60)])
    await live.start({"twin": twin})
    await live.send(questions())
    assert await live.outcome("twin") == {"slice_not_covered"}
    await live.send([sample(f"Report {number}", path="/batch/chat/completions") for number in range(40)])
    assert await live.outcome("twin") == "promote"


async def test_productions_throttling_buys_nothing_and_costs_a_twin_nothing(live):
    tries = Counter()

    def throttled_once(question):
        tries[question] += 1
        return Failure(429) if question.endswith("3?") and tries[question] == 1 else RIGHT

    await live.start(
        {"twin": throttled_once, "saboteur": lambda question: WRONG if question.endswith("1?") else RIGHT},
        gate={"margins": {"success": 0.03}},
    )
    await live.send(questions(600, 8, "Throttled", answer=Failure(429)))
    assert await live.outcomes() == {"twin": "promote", "saboteur": "block"}


async def test_graders_read_raw_answers_and_what_they_store_is_redacted(live):
    card = "4111 1111 1111 1111"
    forbids = {
        "name": "no-cards",
        "type": "pattern",
        "pattern": card,
        "expect": "absent",
        "kind": "hard_fail",
    }
    is_json = {
        "name": "json",
        "type": "json_schema",
        "json_schema": {"properties": {"note": {"maxLength": 3}}},
    }
    valid = '{"paid_with": 4111111111111111}'
    agents = {"twin": lambda question: valid, "saboteur": lambda question: f'{{"note": "{card}"}}'}
    await live.start(
        agents, graders=[forbids | {"zero_tolerance": True}, is_json], gate={"margins": {"hard_fail": 0.05}}
    )
    samples = await live.send([sample(f"Order {number}?", valid) for number in range(ENOUGH)])
    assert await live.outcomes() == {"twin": "promote", "saboteur": "block"}
    assert (await live.report("twin")).metrics["success"].candidate == 1
    assert "grader:no-cards" in (await live.report("saboteur")).blocks
    stored = await live.store.columns(
        sql("transcripts"),
        since=datetime.fromtimestamp(0, UTC),
        until=datetime.now(UTC),
        days=1,
        samples=[samples[0].id],
        sides=[comparison.id for comparison in (await live.backend.gates.current()).values()],
    )
    assert "[card:" in str(stored)
    assert "4111" not in str(stored[3:])


@pytest.mark.parametrize(
    "reply", [Failure(500), Failure(400, "X-User-Email header is required"), "Please sign in first."]
)
async def test_a_twin_that_needs_a_removed_header_is_held_and_not_blamed(live, reply):
    def careless(question):
        return Failure(500) if int(question.split()[1][:-1]) >= 20 else RIGHT

    await live.start({"twin": lambda question: reply, "careless": careless})
    headers = (("X-User-Email", "kim@example.com"),)
    await live.send([sample(f"Order {number}?", headers=headers) for number in range(100)])
    twin_report = await live.report("twin")
    assert (twin_report.pairs, twin_report.skips) == (0, {"credentials": 100})
    assert await live.outcome("careless") == "block"


async def test_a_key_that_a_candidate_repeats_is_not_stored(live, monkeypatch):
    monkeypatch.setenv("OWN_KEY", "hollow-maple-tide-lantern")
    url = await live.serve(lambda question: Failure(400, "bad request for hollow-maple-tide-lantern"))
    await live.start({}, candidates=[{"name": "next", "url": url, "api_key_env": "OWN_KEY"}])
    await live.send([sample("Order 1?")])
    answers = str(await live.store.columns("SELECT answer FROM transcripts"))
    assert "bad request for [own_key:" in answers
    assert "maple" not in answers
