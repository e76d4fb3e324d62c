"""From stored samples to incidents."""

import itertools
from datetime import UTC, datetime

import pytest

from shadow.alerts import monitor
from shadow.gate.comparisons import define_comparison
from shadow.storage.comparisons import RECORD, GateEvent
from stats.store.rows import FeedbackRow, PairRow
from tests.shadow.alerts.rig import BAD, GOOD, WARM_UP


async def standing(rig, metric="correctness", **drops):
    return {each.metric: each for each in (await rig.alerts.baselines(drops)).metrics}[metric]


async def test_metrics_that_fall_together_page_once_through_crashes_and_resolve(rig):
    await rig.traffic(WARM_UP + 100)
    await rig.tick()
    assert rig.pager.states == []
    rig.crash()
    bad = await rig.traffic(40, BAD)
    await rig.tick()
    rig.crash()
    await rig.traffic(40, BAD)
    await rig.tick()

    (incident,) = await rig.alerts.incidents()
    assert (incident.severity, incident.since) == ("critical", bad[0].captured_at)
    assert {each.metric for each in incident.moved} == {"correctness", "quality"}
    assert incident.moved[0].expected == pytest.approx(4.8)
    assert incident.moved[0].observed < 2
    assert [each.category for each in incident.issues] == ["wrong_fact"]
    worst = [row.id for row in bad if row.metrics["correctness"] == 1]
    assert [each.sample for each in incident.examples][:3] == worst[:3]
    (page,) = rig.pager.at()
    assert page["url"] == f"http://127.0.0.1:8090/incidents/{incident.id}"
    assert page["examples"][0]["url"] == f"http://127.0.0.1:8090/samples/{worst[0]}"

    await rig.recover()
    rig.crash()
    await rig.tick()
    assert rig.pager.states == ["firing", "resolved"]
    assert {page["id"] for page in rig.pager.at()} == {incident.id}

    stored = await rig.events()
    for _ in range(2):
        await rig.traffic(10)
        await rig.tick()
    assert await rig.events() == stored


async def test_a_fall_in_one_slice_is_named_and_illustrated_from_that_slice(rig):
    for _ in range(3):
        for route in ("/chat", "/refund"):
            await rig.traffic(WARM_UP // 4, slices={"route": route, "model": "m"})
    refunds = []
    for _ in range(4):
        refunds += await rig.traffic(4, (2,), slices={"route": "/refund", "model": "new"})
        await rig.traffic(1, (1,), slices={"route": "/chat"})
        await rig.traffic(40, (5,), slices={"route": "/chat"})
    await rig.tick()
    (incident,) = await rig.alerts.incidents()
    assert incident.moved[0].slice == "route=/refund"
    assert incident.examples
    assert {each.sample for each in incident.examples} <= {row.id for row in refunds}


async def test_a_warm_up_shows_its_progress_and_the_delay_to_expect(rig):
    await rig.traffic(WARM_UP // 2)
    await rig.tick()
    early = await standing(rig, score=1)
    assert (early.pinned, early.units, early.mean) == (False, WARM_UP // 2, None)
    await rig.traffic(WARM_UP // 2)
    await rig.tick()
    pinned = await standing(rig, score=1)
    assert pinned.mean == pytest.approx(4.8)
    assert early.delay_units == pytest.approx(pinned.delay_units, rel=0.2)
    assert pinned.delay_units < (await standing(rig, score=0.5)).delay_units


async def test_a_release_is_held_to_the_old_baseline_and_a_new_panel_is_not(rig):
    await rig.traffic(WARM_UP, production_version="v1")
    await rig.tick()
    for panel in ("harsh", "p", "harsh", "p"):
        await rig.traffic(30, BAD if panel == "harsh" else GOOD, panel=panel)
        await rig.tick()
    assert await rig.alerts.incidents() == []
    assert [each.panel for each in (await rig.alerts.baselines()).record] == ["p", "harsh"]
    assert (await standing(rig)).units == 60

    await rig.traffic(WARM_UP, BAD, panel="harsh", production_version="v1")
    await rig.traffic(300, (1,), panel="harsh", production_version="v2")
    await rig.tick()
    assert rig.pager.states == ["firing"]


async def test_replacing_the_baseline_is_on_record_and_is_not_called_a_recovery(rig):
    await rig.drop()
    await rig.alerts.replace_baselines("ada", "The cheaper model is here to stay.")
    rig.crash()
    rig.now = datetime.now(UTC)
    await rig.traffic(WARM_UP + 100, BAD)
    await rig.tick()
    (incident,) = await rig.alerts.incidents()
    assert "not seen to recover" in incident.resolution
    assert (await standing(rig)).mean == pytest.approx(1.6)
    assert (await rig.alerts.baselines()).record[-1].by == "ada"


async def test_a_fall_that_was_over_before_it_was_read_is_recorded_without_a_page(rig):
    for count, scores in ((WARM_UP, GOOD), (40, BAD), (1500, GOOD)):
        await rig.traffic(count, scores)
    await rig.tick()
    rig.crash()
    await rig.tick(0, evaluator=False)
    assert [each.state for each in await rig.alerts.incidents()] == ["resolved"]
    assert rig.pager.states == ["resolved"]


async def test_a_backlog_is_read_a_batch_at_a_time_and_an_endless_session_cannot_stall_it(rig, monkeypatch):
    monkeypatch.setattr(monitor, "BATCH", 100)
    rig.configure({"drift": {"warm_up_units": 1000}})
    await rig.traffic(150)
    await rig.tick()
    assert (await standing(rig)).units == 99
    await rig.traffic(250, session="endless")
    await rig.traffic(30)
    for _ in range(7):
        await rig.tick(200)
    assert 180 < (await standing(rig)).units < 190


async def test_thumbs_count_without_samples_and_only_as_last_given(rig):
    async def thumbs(keys, ups):
        moments = rig.moments(len(keys))
        rows = [FeedbackRow(key, at, up) for (at, _), key, up in zip(moments, keys, itertools.cycle(ups))]
        await rig.store.insert(rows)

    await thumbs([f"unsampled-{n}" for n in range(WARM_UP)], [True] * 9 + [False])
    slips = [f"slip-{n}" for n in range(50)]
    await thumbs(slips, [False])
    await rig.tick(5)
    await thumbs(slips, [True])
    await rig.tick(60)
    assert (await standing(rig, "thumbs_down")).mean == pytest.approx(0.1)
    assert rig.pager.states == []

    (sampled,) = await rig.traffic(1)
    await thumbs([*sampled.keys, *(f"angry-{n}" for n in range(30))], [False])
    await rig.tick(60)
    (incident,) = await rig.alerts.incidents()
    assert [each.metric for each in incident.moved] == ["thumbs_down"]
    assert [each.sample for each in incident.examples] == [sampled.id]


async def test_a_worse_candidate_is_a_warning_that_receivers_can_leave_out(rig):
    receivers = [
        {"kind": "webhook", "url": f"{rig.url}/page"},
        {"kind": "webhook", "url": f"{rig.url}/on-call", "min_severity": "error"},
    ]
    rig.configure({"candidates": [{"name": "v2", "url": rig.url}]}, receivers=receivers)
    comparison = define_comparison(rig.config, rig.backend.panel, rig.config.candidates[0], "v1")
    numbers = {"production_metrics": {"correctness": 5}, "candidate_metrics": {"correctness": 2}}
    pairs = [PairRow(comparison.id, *each, **numbers, candidate_issues=("rude",)) for each in rig.moments(60)]
    lost = [PairRow(comparison.id, *each, "candidate_unreachable") for each in rig.moments(30)]
    await rig.store.insert([comparison.row(), *pairs, *lost])
    await rig.tick()

    (page,) = rig.pager.at()
    assert (page["severity"], page["candidate"]) == ("warning", "v2")
    assert [each["metric"] for each in page["moved"]] == ["correctness", "drops"]
    assert page["examples"][0]["url"].endswith(f"/pairs/{comparison.id}/{pairs[0].sample}")
    assert page["issues"][0]["category"] == "rude"
    assert rig.pager.at("on-call") == []

    await RECORD.append(rig.store, comparison.id, GateEvent("restart", rig.now.timestamp() + 1, "A new key."))
    await rig.tick(20)
    await rig.tick(121)
    (incident,) = await rig.alerts.incidents()
    assert (incident.state, "began again" in incident.resolution) == ("resolved", True)


async def test_a_new_trouble_long_after_the_page_gets_its_own(rig):
    await rig.drop()
    await rig.tick(7200)
    await rig.traffic(40, BAD, {"error": 1})
    await rig.tick()
    assert [[each["metric"] for each in page["moved"]] for page in rig.pager.at()] == [
        ["correctness", "quality"],
        ["error"],
    ]
