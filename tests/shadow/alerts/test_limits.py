"""Threshold rules, and the pipeline's watch on itself."""

import asyncio
from contextlib import suppress
from datetime import UTC, datetime

import pytest

from shadow.core.errors import UserError
from shadow.server import loops
from stats.store.rows import DropRow, SampleRow, SpendRow
from tests.clickhouse import ClickHouse
from tests.shadow.alerts.rig import rigged


async def moved(rig):
    return [[each.metric for each in incident.moved] for incident in await rig.alerts.incidents()]


async def test_a_rule_needs_its_count_and_more_than_one_outlier_and_does_not_flap(rig):
    await rig.traffic(5, metrics={"cost": 9})
    await rig.traffic(30, metrics={"latency": 1})
    await rig.traffic(1, metrics={"latency": 500})
    await rig.tick(15)
    assert rig.pager.states == []

    await rig.traffic(2, metrics={"latency": 300})
    await rig.tick(15)
    (page,) = rig.pager.at()
    assert (
        page["summary"]
        == "Latency (p99) is 500.00 s against a limit of 120.00 s, over 33 samples in 60 minutes."
    )
    assert [each["sample"] for each in page["examples"]] == ["s35", "s36", "s37"]

    await rig.tick(3601)
    await rig.traffic(2, metrics={"latency": 300})
    await rig.traffic(20, metrics={"latency": 1})
    await rig.tick(60)
    await rig.tick(3601)
    assert rig.pager.states == ["firing"]
    await rig.tick(120)
    assert rig.pager.states == ["firing", "resolved"]


async def test_rules_can_be_added_changed_and_turned_off_but_not_misspelt(rig):
    rules = {"correctness": {"below": 4.9}, "cost": {"above": 1}, "latency": {"enabled": False}}
    rig.configure(rules=rules)
    await rig.traffic(30, metrics={"cost": 2, "latency": 500, "tool_calls": 26})
    await rig.tick(15)
    assert sorted(*await moved(rig)) == ["correctness", "cost", "tool_calls"]
    with pytest.raises(UserError, match="no metric is named corectness"):
        rig.configure(rules={"corectness": {"below": 4}})


async def test_a_fresh_install_a_clean_shutdown_and_a_cold_start_page_nobody(rig):
    await rig.tick(evaluator=False)
    await rig.tick(100_000)
    await rig.tick(100_000, evaluator=False)

    await rig.traffic(30)
    await rig.tick(15)
    rig.crash()
    await rig.tick(50_000, evaluator=False)
    await rig.tick(15, proxy=False)

    rig.proxy["final"] = True
    await rig.tick(15)
    await rig.tick(100_000, proxy=False)
    assert await moved(rig) == []


async def test_an_evaluator_that_dies_while_the_proxies_are_stopped_pages(rig):
    await rig.traffic(30)
    rig.proxy["final"] = True
    await rig.tick(15)
    await rig.tick(100_000, evaluator=False)
    assert await moved(rig) == [["backlog"]]


async def test_a_dead_evaluator_is_one_page_whatever_follows_from_it(rig):
    await rig.traffic(30)
    await rig.tick(15)
    await rig.tick(700, evaluator=False)
    rig.crash()
    await rig.tick(10_000, evaluator=False)
    await rig.tick(200, evaluator=False)
    assert await moved(rig) == [["backlog"]]

    await rig.store.insert([DropRow("proxy", "queue_full", rig.now, 500)])
    await rig.tick(15)
    assert await moved(rig) == [["backlog", "drops"]]
    await rig.tick(1000)
    await rig.tick(120)
    assert [(page["state"], page["severity"]) for page in rig.pager.at()] == [
        ("firing", "error"),
        ("resolved", "error"),
    ]


@pytest.mark.parametrize(
    ("fault", "seconds", "proxy"), [("silence", 400, False), ("no_traffic", 90_000, True)]
)
async def test_a_killed_proxy_or_one_that_traffic_goes_round_is_paged(rig, fault, seconds, proxy):
    await rig.traffic(30)
    await rig.tick(15)
    await rig.tick(seconds, proxy=proxy)
    assert await moved(rig) == [[fault]]


async def test_a_failing_judge_and_a_spent_budget_are_paged_and_chosen_skips_are_not(rig):
    rig.configure({"budget": {"calls": 100}})
    rig.now = datetime.now(UTC)
    await rig.traffic(30)
    await rig.store.insert(
        [
            DropRow("proxy", "ceiling", rig.now, 500),
            *(SampleRow(*each, "budget") for each in rig.moments(30)),
            SpendRow(rig.now, "one", "sound", "judge", calls=40, failures=2),
        ]
    )
    await rig.tick(15)
    assert await moved(rig) == []
    await rig.store.insert([SpendRow(rig.now, "one", "flaky", "judge", calls=60, failures=50)])
    await rig.tick(15)
    assert await moved(rig) == [["judges", "budget"]]
    assert "flaky failed 50 of 60 calls" in rig.pager.at()[0]["summary"]
    await rig.store.insert([SpendRow(rig.now, "one", "seldom asked", "judge", calls=1, failures=1)])
    await rig.tick(15)
    assert await moved(rig) == [["judges", "budget"]]


async def test_a_store_that_hangs_is_paged_and_stops_the_dead_man_ping(tmp_path):
    async def until(condition):
        async with asyncio.timeout(60):
            while not condition():
                await asyncio.sleep(0.05)

    server = await asyncio.to_thread(ClickHouse(tmp_path / "clickhouse").start)
    try:
        async with rigged(tmp_path, server.url) as rig:
            dead_man = {"url": f"{rig.url}/ping", "interval": 0.1}
            rig.configure({"server": {"interval": 0.1}}, dead_man=dead_man, resolve_after=0.1)
            running = asyncio.create_task(loops.run(rig.backend))
            await until(lambda: rig.pager.at("ping"))
            server.freeze()
            try:
                hasty = rig.config.alerts.pipeline.model_copy(update={"store": 1})
                alerts = rig.config.alerts.model_copy(update={"pipeline": hasty})
                rig.backend.reload(rig.config.model_copy(update={"alerts": alerts}))
                await until(lambda: rig.pager.states)
                pings = len(rig.pager.at("ping"))
                await asyncio.sleep(0.5)
                assert len(rig.pager.at("ping")) == pings
                rig.backend.reload(rig.config)
            finally:
                server.thaw()
            await until(lambda: len(rig.pager.at("ping")) > pings and len(rig.pager.states) > 1)
            running.cancel()
            with suppress(asyncio.CancelledError):
                await running
            rig.crash()
            assert await moved(rig) == [["store"]]
            assert rig.pager.states == ["firing", "resolved"]
    finally:
        server.kill()
