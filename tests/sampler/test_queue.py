"""One contract, on both queues."""

import asyncio
import os
import uuid
from contextlib import AsyncExitStack

import pytest

from sampler import codec
from sampler.queue import open_queue
from sampler.queue.dispatcher import Dispatcher
from sampler.queue.settings import QueueSettings
from tests.sampler.consumers import consuming, emptied
from tests.sampler.rig import heartbeat, sample, until


@pytest.fixture(params=["embedded", "kafka"])
def address(request):
    return request.getfixturevalue("kafka") if request.param == "kafka" else None


@pytest.fixture
async def opened(address, tmp_path):
    name = f"test-{uuid.uuid4().hex}"
    async with AsyncExitStack() as stack:

        async def open_with(**changes):
            settings = QueueSettings(kafka=address, topic=name, group=name, partitions=3, **changes)
            return await stack.enter_async_context(open_queue(settings, tmp_path))

        yield open_with


@pytest.fixture
async def queue(opened):
    return await opened()


async def test_everything_sent_arrives_and_a_sessions_turns_start_in_order(opened, queue):
    samples = [sample(session=f"user-{number % 7}") for number in range(600)]
    assert await (await opened()).send(samples) == []
    assert await queue.backlog() == 600
    async with consuming(queue) as consumer:
        await until(lambda: len(consumer.finished) == 600)
        await emptied(queue)
    assert sorted(consumer.started, key=lambda each: each.session) == sorted(
        samples, key=lambda each: each.session
    )


async def test_a_sample_of_8_mb_arrives_whole(queue):
    large = sample(os.urandom(8_000_000))
    assert await queue.send([large]) == []
    async with consuming(queue) as consumer:
        assert await until(lambda: consumer.finished) == [large]


async def test_what_the_queue_cannot_hold_is_refused_with_a_reason_and_the_rest_is_sent(opened, address):
    queue, small = await opened(max_size="1MB", max_message_size="1MB"), sample()
    assert await queue.send([sample(os.urandom(2_000_000)), small]) == [
        "too_large" if address else "queue_full"
    ]
    async with consuming(queue) as consumer:
        assert await until(lambda: consumer.finished) == [small]


async def test_slow_work_holds_up_no_other_and_is_delivered_again_if_left_unfinished(queue):
    done, slow, rest = sample(session="s"), sample(b"slow", "s"), [sample(session="s") for _ in range(300)]
    await queue.send([done, slow, *rest])
    async with consuming(queue, concurrency=2) as first:
        await until(lambda: len(first.finished) == 301)
    assert first.cancelled == [slow]
    async with consuming(queue) as second:
        assert (await until(lambda: second.started))[0] == slow


@pytest.mark.parametrize(("concurrency", "in_flight_size"), [(3, "1GB"), (99, "350kB")])
async def test_work_in_flight_is_bounded_in_count_and_in_bytes(opened, concurrency, in_flight_size):
    queue = await opened(in_flight_size=in_flight_size)
    await queue.send([*(sample(b"slow" * 25_000, "s") for _ in range(10)), sample(b"large" * 100_000, "s")])
    async with consuming(queue, concurrency) as consumer:
        await until(lambda: len(consumer.started) >= 3)
        await asyncio.sleep(0.3)
        assert len(consumer.started) == 3
        consumer.release.set()
        await until(lambda: len(consumer.finished) == 11)


async def test_no_partition_is_fetched_from_while_many_bytes_wait_on_any():
    release = asyncio.Event()
    data = codec.encode(sample(os.urandom(100_000)))
    dispatcher = Dispatcher(lambda _: release.wait(), None, None, concurrency=1, max_bytes=10 * len(data))
    for partition in range(4):
        assert not dispatcher.is_backed_up(partition)
        dispatcher.add(partition, 0, data)
    assert dispatcher.is_backed_up(9)
    release.set()
    await until(lambda: dispatcher.committable() == dict.fromkeys(range(4), 1))
    assert not dispatcher.is_backed_up(9)


async def test_heartbeats_reach_every_partition_wait_for_earlier_work_and_delay_none(queue):
    await queue.send([sample(b"slow", "s")])
    for seen in range(1, 21):
        await queue.send([heartbeat("a", seen), heartbeat("b", seen), sample(session="s")])
    async with consuming(queue, concurrency=2) as consumer:

        def newest():
            return {
                (each.partition, each.message.boot_id) for each in consumer.beats if each.message.seen == 20
            }

        await until(lambda: len(consumer.finished) == 20)
        free = {each.partition for each in consumer.beats}
        await asyncio.sleep(0.3)
        before = len(consumer.beats)
        free |= {each.partition for each in consumer.beats}
        consumer.release.set()
        await emptied(queue)
        await until(lambda: consumer.beats and len(newest()) == 2 * consumer.beats[0].partitions)
    held = [each for each in consumer.beats[before:] if each.partition not in free]
    assert [(each.message.boot_id, each.message.seen) for each in held] == [("a", 20), ("b", 20)]


async def test_poison_becomes_a_dead_letter_that_can_be_sent_again(queue):
    one, other, sound = sample(b"poison", "s"), sample(b"poison", "s"), sample(session="s")
    await queue.send([one, other, sound])
    async with consuming(queue) as consumer:
        await emptied(queue)
        assert consumer.finished == [sound]
        assert set(await queue.dead_letters()) == set(consumer.letters)
        letter = next(letter for letter in consumer.letters if letter.sample_id == one.id)
        assert (letter.reason, letter.captured_at) == ("KeyError: 'no such thing'", one.captured_at)

        assert await queue.resend([letter.id]) == [letter]
        await until(lambda: len(consumer.letters) == 3)
        assert consumer.letters[2].id == letter.id
        assert len(await queue.dead_letters()) == 2

        consumer.release.set()
        assert len(await queue.resend()) == 2
        await until(lambda: len(consumer.finished) == 3)
    assert await queue.dead_letters() == []


async def test_an_unreadable_message_is_set_aside_and_the_next_is_handled(queue, monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr(codec, "_frame", lambda *_: b"\x01\x02 not zstd")
        await queue.send([sample(session="s")])
    await queue.send([sample(session="s")])
    async with consuming(queue) as consumer:
        await until(lambda: consumer.finished and consumer.letters)
    assert "damaged" in consumer.letters[0].reason
    assert consumer.letters[0].sample_id is None


async def test_check_says_what_it_reached(queue, address):
    assert (address or "queue.sqlite") in await queue.check()
