"""While nothing happens the server reads and writes next to nothing, and still misses nothing."""

import asyncio
import time

import pytest

from sampler import Heartbeat
from sampler.queue import Delivery
from shadow.config import Config
from shadow.gate import watermark
from shadow.storage.comparisons import RECORD
from shadow.storage.counts import count_recent_pairs, count_unscored
from shadow.storage.metric_windows import summarise_window
from shadow.storage.proxies import proxy_activity, proxy_counts
from shadow.worker.heartbeats import HeartbeatRecorder
from shadow.worker.result_writer import ResultWriter
from stats.store import PairRow, SampleRow, moment, open_store
from tests.shadow.gate.test_gates import Rig


@pytest.fixture
async def store(tmp_path):
    async with open_store(Config().store, tmp_path) as store:
        yield store


async def test_a_block_is_latched_unasked_when_time_alone_closes_the_conversations(store):
    rig = Rig(store)
    await rig.deploy()
    gates = rig.backend.gates
    await rig.pairs(300, session=str, correctness=1.0)
    await gates.refresh()
    first = gates._assessments[rig.comparison.id]

    rig.now += 100
    await rig.beat()
    await gates.refresh()
    assert gates._assessments[rig.comparison.id] is first
    assert await RECORD.about(store, rig.comparison.id) == []

    rig.now += 850
    await rig.beat()
    await gates.refresh()
    assert "correctness" in [event.metric for event in await RECORD.about(store, rig.comparison.id)]


async def test_a_block_is_latched_unasked_when_the_watermark_passes_pairs_that_were_stored_earlier(store):
    rig = Rig(store)
    await rig.deploy()
    held = rig.now
    await rig.pairs(300, correctness=1.0)
    await rig.beat(oldest=held)
    await rig.backend.gates.refresh()
    assert await RECORD.about(store, rig.comparison.id) == []
    await rig.beat()
    await rig.backend.gates.refresh()
    assert "correctness" in [event.metric for event in await RECORD.about(store, rig.comparison.id)]


async def test_an_idle_proxy_moves_the_watermark_without_a_write_and_its_news_is_written_at_once(store):
    writer = ResultWriter(store)
    recorder, writing = HeartbeatRecorder(store, writer), asyncio.create_task(writer.run())
    began = int(time.time()) - 1000

    async def hear(at, seen):
        beat = Heartbeat("p", "proxy", sent_at=began + at, watermark=began + at, seen=seen)
        await recorder.record(beat, Delivery(beat, 0, 1, None))

    await hear(0, seen=1)
    revision = store.memory.revision()
    await hear(500, seen=1)
    assert store.memory.revision() == revision
    mark = await watermark.read(store, expiry=120)
    assert (mark.at.timestamp(), mark.proxies) == (began + 500, 1)
    assert (await proxy_activity(store)).last_heartbeat == mark.at

    await hear(501, seen=2)
    assert (await proxy_counts(store)).seen == 2
    writing.cancel()


async def test_a_sliding_window_is_read_again_only_when_a_sample_enters_or_leaves_it(store, monkeypatch):
    began = time.time() // 60 * 60 - 600
    queries, fetch = [], store.fetch

    async def noting_fetch(shape, query, **parameters):
        queries.append(query)
        return await fetch(shape, query, **parameters)

    async def add(second):
        at, name = moment(began + second), str(second)
        await store.insert(
            [SampleRow(at, name, outcome="answered", metrics={"cost": 1}), PairRow("c", at, name)]
        )

    async def counts(second):
        since, until = moment(began + second), moment(began + second + 300)
        window = await summarise_window(store, "cost", 0.99, 1, 0, since, until)
        pairs = sum(row.count for row in await count_recent_pairs(store, "c", since))
        return {window.count, pairs, (await count_unscored(store, since)).total()}

    monkeypatch.setattr(store, "fetch", noting_fetch)
    await add(30)
    await add(200)
    assert await counts(0) == {2}
    queries.clear()
    assert [await counts(second) for second in (10, 29.999, 30)] == [{2}] * 3
    assert queries == []

    assert await counts(30.001) == {1}
    await add(40)
    assert [await counts(second) for second in (30.001, 60, 201)] == [{2}, {1}, {0}]
