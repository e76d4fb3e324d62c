"""Whose step a sealed candidate's call is."""

import asyncio

import pytest

from judges import Step, ToolCall
from sampler import Ending, Response
from shadow.tools import recording
from shadow.tools.replays import Replay
from shadow.tools.sealed import ties

SHOP = {"name": "shop", "url": "http://shop.test", "record_listen": "127.0.0.1:7001"}


def refund_of(order):
    return recording.from_steps([Step(ToolCall("POST /refunds", {"order": order}), "{}")])


def summary(steps):
    return [(step.call.arguments.get("order"), step.origin) for step in steps]


async def refund(rig, order, replay_id=None):
    headers = {"baggage": f"shadow.replay={replay_id}"} if replay_id else {}
    await rig.call("POST", "http://shop.test/refunds", json={"order": order}, headers=headers)


@pytest.mark.parametrize("habit", ["tied", "untied", "untied from the tenth", "stale", "after answering"])
async def test_each_of_many_replays_at_once_gets_its_own_calls_and_no_others(rig, habit):
    await rig.open([SHOP])
    ids, running, at_once, later = [], set(), [], []

    async def play(order):
        async def act(replay_id):
            ids.append(replay_id)
            running.add(order)
            await asyncio.sleep(0.01)
            at_once.append(len(running))
            if habit == "after answering":
                later.append(asyncio.create_task(refund(rig, order)))
            else:
                is_tied = habit == "tied" or (habit == "untied from the tenth" and order < 10)
                await refund(rig, order, replay_id if is_tied else ids[0] if habit == "stale" else None)
            running.discard(order)

        return summary(await rig.steps(act, refund_of(order)))

    assert await asyncio.gather(*map(play, range(20))) == [[(order, "reused")] for order in range(20)]
    assert (max(at_once) > 1) == (habit in ("tied", "untied from the tenth"))
    await asyncio.gather(*later)


async def test_start_up_calls_and_a_background_loop_are_listed_and_are_no_steps(rig):
    await rig.open([SHOP])
    await rig.call("GET", "https://flags.test/config")

    async def background():
        while True:
            await rig.call("POST", "https://metrics.test/events")
            await rig.call("GET", "http://shop.test/health")
            await asyncio.sleep(0.01)

    async def act(_):
        await refund(rig, 1)
        await asyncio.sleep(0.05)

    loop = asyncio.create_task(background())
    played = await asyncio.gather(*(rig.steps(act, refund_of(1)) for _ in range(6)))
    loop.cancel()
    assert list(map(summary, played)) == [[(1, "reused")]] * 6
    assert {(tried.host, tried.in_replays) for tried in rig.gateway.tried()} == {
        ("flags.test", 0),
        ("metrics.test", 0),
    }


async def test_a_call_at_start_up_or_in_the_background_hides_no_write_and_no_tied_call(rig):
    await rig.open([SHOP])
    await rig.call("POST", "https://chat.test/post")
    await rig.steps(lambda _: asyncio.sleep(0))
    await refund(rig, 9)
    await rig.call("POST", "https://mail.test/send")

    async def act(replay_id):
        await refund(rig, 9)
        await rig.call("POST", "https://chat.test/post")
        await rig.call("POST", "https://mail.test/send", headers={"baggage": f"shadow.replay={replay_id}"})

    assert [step.origin for step in await rig.steps(act)] == ["diverged", "refused", "refused"]


async def test_the_calls_of_a_request_that_timed_out_are_not_the_next_ones(rig, monkeypatch):
    monkeypatch.setattr(ties, "_QUIET_SECONDS", 0.5)
    await rig.open([SHOP])

    async def carries_on():
        await asyncio.sleep(0.15)
        await refund(rig, 1)

    async def times_out(_):
        work.append(asyncio.create_task(carries_on()))
        return Response(0, (), b"", 1, Ending.TIMEOUT)

    work = []
    await rig.gateway.replays.play(Replay("slow", ()), times_out)
    assert await rig.steps(lambda _: work[0]) == ()


async def test_the_list_is_bounded_and_has_no_ids(rig):
    await rig.open()
    for number in range(130):
        await rig.call("GET", f"http://a1b2c3d4e5f6a7b8c9d0e1f{number}.shop.test/users/alice{number}?key=k")
        await rig.call("GET", f"http://host{number}.test/")
    tried = rig.gateway.tried()
    assert len(tried) == 50
    assert (tried[0].host, tried[0].route, tried[0].calls) == ("*.shop.test", "GET /users/*", 130)


@pytest.mark.parametrize(("took", "charged"), [(0.05, 0.05), (0.115, 0.1), (0.5, 0.48)])
async def test_the_detour_is_not_charged_to_the_candidate_and_never_puts_it_ahead(rig, took, charged):
    await rig.open(allow=[rig.upstream])

    async def send(_):
        await rig.call("GET", f"https://{rig.upstream}/x")
        return Response(200, (), b"", took)

    response, _ = await rig.gateway.replays.play(Replay("sample", (), production_latency=0.1), send)
    assert response.latency == pytest.approx(charged)
