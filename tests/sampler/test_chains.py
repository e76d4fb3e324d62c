"""A chain of `previous_response_id` is sampled whole by proxies that share only the queue, or is counted."""

import asyncio
import uuid
from contextlib import AsyncExitStack, asynccontextmanager

import pytest

from sampler import Drop, Sample, links
from sampler.queue import QueueSettings, QueueUnavailable, open_link_feed
from shadow.core.skips import with_skips
from stats import Circumstances
from tests.sampler.protocols import converse, production, say, turn_of, whole_conversations
from tests.sampler.rig import proxied, until


class Troubled:
    """A real feed whose writes or reads can be made to fail."""

    def __init__(self, feed):
        self.feed, self.failing = feed, set()

    async def write(self, batch):
        return await self._unless_failing("write", batch)

    async def read(self):
        return await self._unless_failing("read")

    async def _unless_failing(self, name, *arguments):
        if name in self.failing:
            raise QueueUnavailable("told to fail")
        return await getattr(self.feed, name)(*arguments)


@asynccontextmanager
async def replicas(folder, count=2, queue=None, wait=0.2, proxy=None, **sampling):
    async with AsyncExitStack() as stack:
        fronts = []
        for _ in range(count):
            feed = Troubled(await stack.enter_async_context(open_link_feed(queue or QueueSettings(), folder)))
            limits = {"drain_timeout": 20} | (proxy or {})
            front = await stack.enter_async_context(
                proxied(production, link_feed=feed, proxy=limits, **sampling)
            )
            front.feed, front.links = feed, front.sidecar._links
            front.links.wait_seconds = wait or front.links.wait_seconds
            fronts.append(front)
        yield fronts


def samples_of(fronts):
    return [sample for front in fronts for sample in front.sent(Sample)]


def lost_by(fronts):
    return sum(front.counters["conversation_lost"] for front in fronts)


async def turn(front, number, last, conversation=0):
    return await say(front, *turn_of("chain", conversation, number, last))


def has_five_turns_for_each_first(samples):
    return samples and len(samples) == 5 * sum(sample.first_turn for sample in samples)


async def check_whole_across_replicas_and_a_restart(folder, queue):
    async with replicas(folder, 3, queue, wait=None, rate=0.5) as fronts:
        await asyncio.gather(*(converse(fronts, "chain", number, turns=5) for number in range(40)))
        await asyncio.sleep(0.3)
        await until(lambda: lost_by(fronts) or has_five_turns_for_each_first(samples_of(fronts)))
        for front in fronts:
            front.links.wait_seconds = 0.2
    assert lost_by(fronts) == 0
    assert 0 < len(whole_conversations(samples_of(fronts), turns=5)["chain"]) < 40

    async with replicas(folder, 1, queue) as before:
        last = await turn(before[0], 0, None)
    async with replicas(folder, 1, queue, wait=None, rate=1e-9) as after:
        await turn(after[0], 1, last)
        await after[0].samples()
    assert whole_conversations(samples_of(before + after), turns=2) == {"chain": {0}}


async def test_chains_are_whole_across_workers_and_a_restart_on_the_embedded_queue(tmp_path):
    await check_whole_across_replicas_and_a_restart(tmp_path, QueueSettings())


async def test_chains_are_whole_across_replicas_and_a_restart_on_kafka(tmp_path, broker):
    queue = QueueSettings(kafka=broker.address, topic=f"test-{uuid.uuid4().hex}")
    await check_whole_across_replicas_and_a_restart(tmp_path, queue)


async def test_a_link_that_comes_too_late_is_counted(tmp_path):
    async with replicas(tmp_path) as (one, other):
        one.feed.failing = {"write"}
        await turn(other, 1, await turn(one, 0, None))
        await until(lambda: not other.links._waiting)
        assert lost_by([other]) == 0
        one.feed.failing = set()
        await until(lambda: lost_by([other]))
    assert (len(samples_of([one, other])), lost_by([one, other])) == (1, 1)


async def test_a_proxy_that_cannot_hear_the_others_follows_its_own_chains_and_counts_the_rest(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(links, "_OUTAGE_SECONDS", 0.1)
    async with replicas(tmp_path) as (one, other):
        other.feed.failing = {"read"}
        await turn(other, 1, await turn(one, 0, None), conversation=1)
        await converse([other], "chain", 2)
    assert (whole_conversations(other.sent(Sample)), lost_by([other])) == ({"chain": {2}}, 1)


async def test_a_proxy_that_may_read_the_feed_and_not_write_it_counts_its_chains(tmp_path, monkeypatch):
    monkeypatch.setattr(links, "_OUTAGE_SECONDS", 1)
    async with replicas(tmp_path, 1) as (front,):
        front.feed.failing = {"write"}
        await turn(front, 0, None)
        assert lost_by([front]) == 0
        await asyncio.sleep(1.2)
        await turn(front, 0, None)
        front.feed.failing = set()
    assert lost_by([front]) == 1


async def test_a_chain_that_was_forgotten_for_lack_of_room_is_counted(monkeypatch):
    monkeypatch.setattr(links, "_MAX_LINKS", 2)
    async with proxied(production) as front:
        first, *_ = [await turn(front, 0, None) for _ in range(3)]
        await turn(front, 1, first)
        await turn(front, 1, "never sampled")
    assert (len(front.sent(Sample)), lost_by([front])) == (3, 1)


async def test_waiting_follow_ups_never_crowd_out_a_sample(tmp_path):
    async with replicas(tmp_path, 1, wait=60, proxy={"capture_size": 20_000, "drain_timeout": 0.3}) as (
        front,
    ):
        await turn(front, 1, "unsampled")
        await until(lambda: front.links._read_until)
        for number in range(30):
            await turn(front, 1, f"unsampled {number}")
            front.sidecar.publish_gauges()
            assert front.totals["capture_bytes"] <= 20_000
        await converse([front], "chain", 1)
    assert (whole_conversations(front.sent(Sample)), front.counters.dropped()) == ({"chain": {1}}, {})


async def test_the_ceiling_lets_a_chain_finish_on_any_replica(tmp_path):
    async with replicas(tmp_path, wait=None, max_per_minute=1) as fronts:
        await converse(fronts, "chain", 0, turns=6)
        await until(lambda: len(samples_of(fronts)) == 6)
        await converse(fronts, "chain", 1, turns=1)
    assert whole_conversations(samples_of(fronts), turns=6) == {"chain": {0}}


@pytest.mark.parametrize("target", ["/v1/chat/completions", "/threads/1/runs/wait"])
async def test_traffic_without_chains_never_touches_the_feed(tmp_path, target):
    async with replicas(tmp_path, 1) as (front,):
        await say(front, target, {})
    assert (len(front.sent(Sample)), list(tmp_path.iterdir())) == (1, [])


def test_lost_chains_count_against_a_promotion():
    assert with_skips(Circumstances(), {Drop.CONVERSATION_LOST: 9}).lost == {"conversation_lost": 9}
