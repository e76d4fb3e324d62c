import asyncio
import os
import sqlite3
from contextlib import closing

import pytest

from sampler.messages import Heartbeat
from sampler.queue import QueueUnavailable, open_queue
from sampler.queue.settings import QueueSettings
from tests.sampler.consumers import consuming, emptied
from tests.sampler.rig import heartbeat, sample, until


def run_sql(folder, statement):
    with closing(sqlite3.connect(folder / "queue.sqlite")) as db:
        return db.execute(statement).fetchall()


async def test_idle_heartbeats_do_not_pile_up(tmp_path):
    async with open_queue(QueueSettings(), tmp_path) as queue:
        for _ in range(20):
            await queue.send([heartbeat("a"), heartbeat("b")])
    assert run_sql(tmp_path, "SELECT count(*) FROM messages") == [(2,)]


async def test_a_full_queue_still_takes_heartbeats_and_recovers_once_read(tmp_path):
    async with open_queue(QueueSettings(max_size="300kB"), tmp_path) as queue:
        refused = await queue.send([*(sample(os.urandom(100_000)) for _ in range(5)), heartbeat()])
        assert refused == ["queue_full"] * 3
        async with consuming(queue) as consumer:
            await until(lambda: consumer.beats)
            await emptied(queue)
        assert await queue.send([sample(os.urandom(200_000))]) == []


async def test_a_sample_past_the_retention_leaves_the_disk_and_is_still_counted(tmp_path):
    private = os.urandom(2000)
    async with open_queue(QueueSettings(retention=0.1), tmp_path) as queue:
        await queue.send([sample(private)])
        assert private[500:600] in (tmp_path / "queue.sqlite").read_bytes()
        await asyncio.sleep(0.15)
        await queue.send([heartbeat()])
        assert all(private[500:600] not in path.read_bytes() for path in tmp_path.iterdir())
        async with consuming(queue) as consumer:
            assert (await until(lambda: consumer.letters))[0].reason.startswith("expired")
        await asyncio.sleep(0.15)
        assert await queue.dead_letters() == []
    assert (tmp_path / "queue.sqlite").stat().st_mode & 0o077 == 0


async def test_a_second_consumer_stands_by_until_the_first_is_gone(tmp_path):
    async with open_queue(QueueSettings(), tmp_path) as one, open_queue(QueueSettings(), tmp_path) as other:
        await one.send([sample(b"slow")])
        leader = consuming(one)
        first = await leader.__aenter__()
        await until(lambda: first.started)
        async with consuming(other) as second:
            await asyncio.sleep(0.3)
            assert second.started == []
            await leader.__aexit__(None, None, None)
            assert await until(lambda: second.started) == first.started


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda folder: run_sql(folder, "PRAGMA user_version = 2"), "a newer Shadow"),
        (lambda folder: (folder / "queue.sqlite").write_text("prose" * 100), "not a database"),
        (lambda folder: (folder / "queue.sqlite").mkdir(), "unable to open"),
    ],
)
async def test_a_file_that_cannot_be_used_is_named_with_the_cause(tmp_path, spoil, cause):
    spoil(tmp_path)
    async with open_queue(QueueSettings(), tmp_path) as queue:
        with pytest.raises(QueueUnavailable, match=f"queue.sqlite.*{cause}"):
            await queue.send([sample()])


def idle_heartbeat(at, seen=0):
    return Heartbeat("proxy", "proxy", sent_at=at, watermark=at, seen=seen)


async def test_an_idle_process_is_heard_without_a_commit_and_never_ahead_of_a_sample(tmp_path):
    async with open_queue(QueueSettings(), tmp_path) as queue, open_queue(QueueSettings(), tmp_path) as other:
        async with consuming(queue) as consumer:
            await queue.send([idle_heartbeat(1)])
            await until(lambda: run_sql(tmp_path, "SELECT count(*) FROM messages") == [(0,)])
            committed = (tmp_path / "queue.sqlite").read_bytes()
            await queue.send([idle_heartbeat(2)])
            await until(lambda: len(consumer.beats) == 2)
            assert (tmp_path / "queue.sqlite").read_bytes() == committed

        # A heartbeat with news withdraws the idle one, which a new consumer would otherwise hear again.
        await queue.send([idle_heartbeat(3, seen=1)])
        assert not list(tmp_path.glob("queue.heartbeat-*"))
        await other.send([sample()])
        await queue.send([idle_heartbeat(4, seen=1)])
        assert run_sql(tmp_path, "SELECT boot_id FROM messages ORDER BY id") == [
            ("proxy",),
            (None,),
            ("proxy",),
        ]
